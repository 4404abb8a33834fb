#!/bin/sh
# Makes a virtual environment at $1 with Python 3.11 or later, unless a working one is there. PYTHON picks the interpreter.
set -eu

"$1/bin/python" -m pip --version >/dev/null 2>&1 && exit 0
for python in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        "$python" -m venv --clear "$1" && exit 0
        echo "$python cannot make a virtual environment. On Debian or Ubuntu, install python3-venv." >&2
        exit 1
    fi
done
echo "anvil-merge needs Python 3.11 or later. Install it, or name it with PYTHON=/path/to/python." >&2
exit 1
