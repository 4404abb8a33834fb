#!/bin/sh
# Installs anvil-merge for this user, in an environment of its own, and registers the clone that you are in.
set -eu

usage() {
    echo "usage: install.sh [--demo] [--mcp]"
    echo "  --demo  run the demo afterwards, and register no clone"
    echo "  --mcp   also install the MCP server"
}

demo='' extras=''
for option; do
    case $option in
        --demo) demo=yes ;;
        --mcp) extras='[mcp]' ;;
        -h | --help) usage && exit 0 ;;
        *) usage >&2 && exit 2 ;;
    esac
done

source=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
environment=${XDG_DATA_HOME:-$HOME/.local/share}/anvil-merge/venv
bin=$HOME/.local/bin

echo "Installing anvil-merge in $environment"
"$source/scripts/make-venv.sh" "$environment"
"$environment/bin/python" -m pip install --quiet --disable-pip-version-check "$source$extras"
mkdir -p "$bin"
ln -sf "$environment/bin/anvil-merge" "$bin/anvil-merge"

top=$(git rev-parse --show-toplevel 2>/dev/null) || top=''
if [ -n "$demo" ]; then
    "$bin/anvil-merge" demo
elif [ -n "$top" ] && [ "$top" != "$source" ]; then
    "$bin/anvil-merge" install
else
    echo "Now run \`anvil-merge install\` in each clone of your project."
fi

case :$PATH: in
    *:"$bin":*) ;;
    *) printf '\n%s\n  %s\n' "$bin is not on your PATH. Add this line to your shell's profile:" \
        "export PATH=\"\$HOME/.local/bin:\$PATH\"" ;;
esac
