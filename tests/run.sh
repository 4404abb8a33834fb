#!/bin/sh
# Makes its own environment, then runs the tests. Arguments go to pytest.
set -eu
cd -- "$(dirname -- "$0")/.."

scripts/dev-venv.sh
exec .venv/bin/python -m pytest -n auto --dist loadfile "$@"
