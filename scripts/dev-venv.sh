#!/bin/sh
# Makes .venv in the checkout, with the project editable and all that tests, linters and benchmarks need.
set -eu
cd -- "$(dirname -- "$0")/.."

scripts/make-venv.sh .venv
if ! cmp -s pyproject.toml .venv/pyproject.toml; then
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[test,lint]'
    cp pyproject.toml .venv/
fi
