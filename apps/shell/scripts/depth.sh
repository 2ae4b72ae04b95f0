# Does the hungriest things that a line can do at every depth of calls, until the shell refuses.
# A stack overflow would end the script early.
repeat() { text=; for n in 1 2 3 4 5 6 7 8 9 10; do text=$text$1$1$1; done; }
nest() { repeat "$1"; nested=$text$2; repeat "$3"; nested=$nested$text; }

nest 'if :; then ' : '; fi'; eval "carried() { $nested; }"
parsed=$nested
nest '(' 1 ')'; sum=$nested
nest '${a:-' '$(($sum))' '}'; expanded=$nested

work() {
    (eval "$parsed") && (eval "echo $expanded" >/file) && on 0 carried && /bin/echo 2 >>/file
}
work && cat /file

descend() {
    (eval "$parsed")
    (eval ": $expanded")
    on 0 carried
    /bin/true >>/file
    descend
}
(descend) 2>/dev/null; echo "descend: $?"

forever='eval "$forever"'; (eval "$forever") 2>/dev/null; echo "eval: $?"
echo '. /itself' >/itself; (. /itself) 2>/dev/null; echo "source: $?"
