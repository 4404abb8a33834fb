#!/bin/sh
# Makes .venv in the checkout, with the project editable and all that tests, linters and benchmarks need.
set -eu
cd -- "$(dirname -- "$0")/.."

scripts/make-venv.sh .venv
if ! cmp -s pyproject.toml .venv/pyproject.toml; then
    # Most of what is installed is never imported, so Python compiles each module when it first needs it.
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --editable '.[test,lint]'
    cp pyproject.toml .venv/
fi
