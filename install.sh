#!/bin/sh
# Installs anvil-merge for this user, in an environment of its own, and registers the clone that you are in.
set -eu

usage() {
    echo "usage: install.sh [--demo] [--mcp] | --uninstall"
    echo "  --demo       run the demo afterwards, and register no clone"
    echo "  --mcp        also install the MCP server"
    echo "  --uninstall  unregister the clone that you are in, and remove the program. Projects keep their data."
    echo "               First run \`anvil-merge uninstall\` in your other clones."
}

demo='' extras='' uninstall=''
for option; do
    case $option in
        --demo) demo=yes ;;
        --mcp) extras='[mcp]' ;;
        --uninstall) uninstall=yes ;;
        -h | --help) usage && exit 0 ;;
        *) usage >&2 && exit 2 ;;
    esac
done

source=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
environment=${XDG_DATA_HOME:-$HOME/.local/share}/anvil-merge/venv
bin=$HOME/.local/bin
top=$(git rev-parse --show-toplevel 2>/dev/null) || top=''

if [ -n "$uninstall" ]; then
    if [ -n "$top" ] && [ "$top" != "$source" ] && "$environment/bin/anvil-merge" --version >/dev/null 2>&1; then
        "$environment/bin/anvil-merge" uninstall
    fi
    # uv and pipx put their own command in the same place.
    if [ "$(readlink "$bin/anvil-merge")" = "$environment/bin/anvil-merge" ]; then
        rm "$bin/anvil-merge"
    fi
    rm -rf "$environment"
    rmdir "$(dirname -- "$environment")" 2>/dev/null || true
    echo "Removed $environment. Other clones keep their hooks, which only \`anvil-merge uninstall\` removes."
    exit 0
fi

echo "Installing anvil-merge in $environment"
"$source/scripts/make-venv.sh" "$environment"
# An older wheel is better than a newer release that needs a compiler.
"$environment/bin/python" -m pip install --quiet --disable-pip-version-check --prefer-binary "$source$extras"
mkdir -p "$bin"
ln -sf "$environment/bin/anvil-merge" "$bin/anvil-merge"

if [ -n "$demo" ]; then
    "$bin/anvil-merge" demo
elif [ -n "$top" ] && [ "$top" != "$source" ]; then
    "$bin/anvil-merge" install
else
    echo "Next, in your repository: \`anvil-merge share\` starts a project, and \`anvil-merge install\` joins one."
fi

case :$PATH: in
    *:"$bin":*) ;;
    *) printf '\n%s\n  %s\n' "$bin is not on your PATH. Add this line to your shell's profile:" \
        "export PATH=\"\$HOME/.local/bin:\$PATH\"" ;;
esac
