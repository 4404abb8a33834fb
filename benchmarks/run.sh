#!/bin/sh
# Installs the checkout as a user would get it, beside anvil, and times both. Arguments go to the benchmark.
set -eu
cd -- "$(dirname -- "$0")/.."

scripts/make-venv.sh .venv-benchmark
.venv-benchmark/bin/python -m pip install --quiet --disable-pip-version-check '.[mcp]' anvil-state==0.6.16 playwright
exec .venv-benchmark/bin/python -m benchmarks.main "$@"
