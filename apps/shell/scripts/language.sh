# The language, in an empty directory. language.out is what dash prints.
show() { for field; do printf '<%s>' "$field"; done; echo; }

echo '== quoting and variables'
x='a  b' empty=
show $x "$x" '$x' \$x "${x}c" $empty "$empty" a\
b # a comment
show "${unset:-default}" "${x%b}" "${#x}" $((6 * 7))
set -- 'one two' '' three
show $# "$@" "$1"
shift 2; show "$*"

echo '== environment'
private=1; export public=2
sh -c 'echo "[$private] [$public]"'
private=3 sh -c 'echo "[$private] $0 $1"' name argument
echo $private
unset public; sh -c 'echo "[$public]"'

echo '== statuses'
true && echo and; false && echo no; false || echo or
! true; echo $?
false | true; echo $?
true | sh -c 'exit 7'; echo $?
x=$(exit 3); echo $?
no-such-command 2>/dev/null; echo $?
./no-such-file 2>/dev/null; echo $?
echo 'echo text' >plain; ./plain 2>/dev/null; echo $?
sh -c 'if true; then' 2>/dev/null; echo $?
sh -c 'echo before
echo )' 2>/dev/null; echo $?
sh -ec 'false || echo tested; if false; then :; fi; ! true; (false); echo no'; echo $?
sh -uc 'echo $missing; echo no' 2>/dev/null; echo $?

echo '== redirections'
echo one >f; echo two >>f; cat <f
{ echo out; echo err >&2; } >both 2>&1; cat both
{ echo err >&2; } 2>&1 >/dev/null | wc -l
{ echo a; sh -c 'echo b'; echo c; } >shared; cat shared
{ read first; cat; } <shared
{ echo never; } 2>/dev/null >no/such/file || echo refused
>empty; wc -c <empty
cat <<END | cat
$private and $(echo command) and \$escaped "quoted"
END
cat <<-'END'
	$literal
	END
long=$(printf '%070000d' 0)
wc -c <<END
$long
END
unset long

echo '== pipelines and subshells'
echo built-in | cat | cat
printf 'a b c\nd\n' | while read first rest; do show "$first" "$rest"; done
while :; do echo endless; done | head -n 2
x=outer; (x=inner; cd /; exit 4); echo $? $x; test -f shared && echo same directory
x=piped | true; echo $x
show "$(echo a; echo b)" $(echo "$(echo nested)") `echo back`
show piped function | cat

echo '== control'
for word in a b c d; do
    if [ $word = a ]; then continue; elif [ $word = d ]; then break; else echo $word; fi
done
i=0; until [ $i -ge 3 ]; do i=$((i + 1)); done; echo $i
for a in 1 2; do for b in 1 2; do echo $a$b; continue 2; done; done
for name in x.c 'y z' '*'; do
    case $name in *.c | *.h) echo source ;; '*') echo star ;; *) echo other ;; esac
done
factorial() {
    local n=$1
    [ $n -gt 1 ] || { echo 1; return; }
    echo $((n * $(factorial $((n - 1)))))
}
factorial 5; echo "[$n]"
three() { return 3; }; three; echo $?
eval 'y=evaluated;' echo '$y'

echo '== scripts'
printf 'sourced=yes\nreturn 5\necho no\n' >library; . ./library; echo $? $sourced
echo 'echo "$0: $# $1"; exit 9' >script; sh script 'a b' c; echo $?
chmod +x script; ./script direct
printf '#!/bin/sh -e\nfalse\necho no\n' >strict; chmod +x strict; ./strict; echo $?
echo 'echo from standard input; exit 6' | sh; echo $?

echo '== jobs'
sh -c 'exit 8' & wait $!; echo $?
{ sleep 0.1; echo late; } >job & echo early; wait; cat job
echo typed | { cat & wait; }
sleep 100 & kill -9 $!; wait $! 2>/dev/null; echo $?

echo '== patterns'
mkdir d; cd d; mkdir sub; touch b.txt 'a b.txt' é.txt Z.txt .hidden.txt sub/c.txt
show *.txt; show .h* */ */*; show [A-Z].txt '*'.txt *.none
