# A parallel, recursive build, and then only what is out of date.
set -e
mkdir below
printf '%b\n' 'parts := $(addsuffix .out,a b c d)' 'all: $(parts)' '\t@$(MAKE) -s -C below' \
    '\t@cat $^ below/made > $@; echo $(shell busybox expr 6 \* 7) from $(sort $?)' \
    '%.out: %.in' '\t@busybox tr a-z A-Z < $< > $@' 'fails:' '\t@exit 3' > Makefile
printf '%b\n' 'made:' '\techo below > $@' > below/Makefile
for name in a b c d; do echo "part $name" > $name.in; done
make -j3; cat all; make
sleep 0.1; echo changed > c.in; make -j3; cat all
make fails 2>&1 || echo status $?
