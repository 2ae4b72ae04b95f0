# GNU tar, through xz with several threads.
set -e
mkdir -p tree/deep; echo text > tree/small; ln -s ../small tree/deep/link; ln tree/small tree/hard
echo 0123456789abcdef > big
for n in 1 2 3 4 5 6 7 8; do cat big big big big > bigger; mv bigger big; done; mv big tree
XZ_OPT='-1 -T3 --block-size=200000' tar --sort=name --owner=0 --group=0 --numeric-owner \
    --mtime=@1000000000 -cJf tree.txz tree
sha256sum tree.txz; tar -tvf tree.txz
mkdir copy; tar --no-same-owner -C copy -xf tree.txz; cat copy/tree/deep/link; sha256sum copy/tree/big
