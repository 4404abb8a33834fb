#!/bin/sh
# Builds the newest git from Debian's source, for the tests of hooks in config. It changes no system setting.
#   scripts/newest-git.sh /tmp/git && OTHER_GIT=/tmp/git/bin/git tests/run.sh
set -eu

prefix=${1:?usage: newest-git.sh FOLDER}
[ ! -x "$prefix/bin/git" ] || exit 0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache

# shellcheck disable=SC2016 # apt fills this in
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$')
echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >sources.list
apt() {
    apt-get -qq -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=- \
        -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work/cache" "$@"
}
apt update
apt source --download-only git
tar xf git_*.orig.tar.xz
make -s -j "$(nproc)" -C git-*/ install prefix="$prefix" CFLAGS=-O0 \
    NO_RUST=1 NO_CURL=1 NO_EXPAT=1 NO_GETTEXT=1 NO_TCLTK=1 NO_PERL=1 NO_OPENSSL=1 >/dev/null
