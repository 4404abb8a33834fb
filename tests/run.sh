#!/bin/sh
# Makes its own environment, then runs the tests. Arguments go to pytest.
set -eu
cd -- "$(dirname -- "$0")/.."

scripts/dev-venv.sh
unset PYTHONDONTWRITEBYTECODE # or every worker compiles every module
exec .venv/bin/python -m pytest -n auto --dist loadfile --no-loadscope-reorder "$@"
