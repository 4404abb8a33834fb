"""How much of a seeded simulation runs without `--full`."""

import pytest


def seeds(count, by_default):
    """Return seeds to parametrize a test with. Only the first few run without `--full`."""
    long_form = pytest.mark.skipif("not config.getoption('--full')", reason="runs with --full")
    return [pytest.param(seed, marks=[long_form] if seed >= by_default else []) for seed in range(count)]
