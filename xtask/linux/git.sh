# A history with a merge, packed, cloned and checked. Hashes depend on nothing but this script.
set -e
export HOME=$PWD GIT_CONFIG_NOSYSTEM=1 GIT_TEMPLATE_DIR=
export GIT_AUTHOR_NAME=test GIT_AUTHOR_EMAIL=test@localhost GIT_AUTHOR_DATE='2020-01-01 00:00 +0000'
export GIT_COMMITTER_NAME=test GIT_COMMITTER_EMAIL=test@localhost GIT_COMMITTER_DATE="$GIT_AUTHOR_DATE"

git init -q -b main first; cd first
mkdir src; for n in 1 2 3 4 5 6; do echo "line $n" >> src/lines; echo $n > "file $n"; done
ln -s src/lines link; git add .; git commit -qm 'Start'
git checkout -qb side; echo more >> src/lines; git mv 'file 1' moved; git commit -qam 'Go aside'
git checkout -q main; echo changed > 'file 2'; git stash -q; git stash pop -q; git commit -qam 'Change'
git merge -q --no-edit side
git log --graph --stat --format='%H %s'
git gc -q; git fsck --strict; git grep -n line
cd ..; git clone -q --no-local --upload-pack='git upload-pack' first second; cd second
echo new >> moved; git status --short; git diff; git rev-parse HEAD
