# Files, children, signals and a large heap.
$| = 1;
my %squares = map { $_ => $_ * $_ } 1 .. 100_000;
print scalar(keys %squares), " $squares{999}\n";
open my $file, '+>', 'lines' or die $!;
print $file "line $_\n" for 1 .. 1000;
flock $file, 2 or die $!;
seek $file, -10, 2;
print scalar <$file>, -s $file, "\n";
print `echo from the shell`, system('exit 3') >> 8, "\n";
my $child = open my $pipe, '-|';
if (!$child) { print "child $_\n" for 1 .. 3; exit 5 }
print <$pipe>;
close $pipe;
print $? >> 8, "\n";
eval { local $SIG{ALRM} = sub { die "rang\n" }; alarm 1; 1 while 1 };
print $@, join(' ', glob '*'), "\n";
