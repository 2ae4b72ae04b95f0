# Run by busybox's sh in an empty folder, on the host and in the guest. The outputs have to match.
busybox mkdir applets
busybox --install -s applets
PATH=$PWD/applets:$PATH

echo '-- pipelines and subshells'
seq 1 20000 | grep 7 | sed 's/7/seven/' | sort -r | uniq | awk '{ n += length($0) } END { print NR, n }'
x=outer; (x=inner; echo $x); echo $x
echo "$(echo a; (echo b | tr b B); exit 3) $?"
yes | head -n 2
(exit 7); echo status $?
cat <<END
here $x
END
{ echo one; (echo two); echo three; } > shared; echo four >> shared; cat shared
{ read -r first; head -n 1; } < shared; echo "$first"
echo lost > /dev/null; head -c 4 /dev/zero | od -An -tx1; head -c 100 /dev/urandom | wc -c
echo full 2> /dev/null > /dev/full || echo no room

echo '-- signals'
trap 'echo caught' USR1; busybox kill -USR1 $$; trap - USR1
sleep 60 & kill $!; wait $! 2> /dev/null; echo killed $?
(trap 'echo ending; exit 4' TERM; : > ready; while :; do sleep 0.05; done) &
until [ -e ready ]; do sleep 0.05; done; kill $!; wait $!; echo handled $?

echo '-- files'
mkdir -p tree/deep/er tree/empty
seq 1 50000 > tree/numbers; echo text > 'tree/deep/with space'; echo hidden > tree/.hidden
ln -s ../numbers tree/deep/link; ln tree/numbers tree/deep/er/hard
chmod 751 tree/numbers; touch -d '2001-02-03 04:05:06' tree/numbers
find tree | sort; find tree -type f -size +1k | sort | xargs wc -l
tar czf tree.tgz tree; mkdir copy; tar xzf tree.tgz -C copy; diff -r tree copy/tree && echo same
stat -c '%n %s %a %h %Y' copy/tree/numbers; readlink copy/tree/deep/link
gzip -c < tree/numbers | gzip -d | md5sum
cp tree/numbers twice; cat tree/numbers >> twice; tar cf plain.tar twice; tar xOf plain.tar > again; md5sum again
sed -i 's/text/changed/' tree/deep/with*; grep -r changed tree
dd if=tree/numbers of=part bs=1000 skip=3 seek=2 count=5 2> /dev/null; truncate -s 6500 part; md5sum part
(cd tree/deep/er && cd .. && ls); rmdir tree 2>&1; cat missing 2>&1; mv tree gone; rm -r gone copy; ls

echo '-- scripts'
printf '#!%s sh\necho "script $1"\n' "$(command -v busybox)" > script; chmod +x script; ./script runs
./shared 2> /dev/null; echo $?; ./missing 2> /dev/null; echo $?
