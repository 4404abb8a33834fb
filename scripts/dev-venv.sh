#!/bin/sh
# Makes .venv in the checkout, with the project editable and all that tests, linters and benchmarks need.
set -eu
cd -- "$(dirname -- "$0")/.."

# Most of what is installed is never imported, so Python compiles each module when it first needs it.
pip_install() {
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

# uv takes a fifth of pip's time. It does not read pip's settings, so pip remains for a machine that needs those.
uv_install() {
    pip_install uv && .venv/bin/uv pip install --quiet --python .venv/bin/python "$@"
}

scripts/make-venv.sh .venv
if ! cmp -s pyproject.toml .venv/pyproject.toml; then
    uv_install --editable '.[test,lint]' || pip_install --editable '.[test,lint]'
    cp pyproject.toml .venv/
fi
cp tests/support/_fork_client.pth .venv/lib/python*/site-packages/
