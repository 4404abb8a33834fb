"""How much of a seeded simulation runs without `--full`."""

import pytest

LONG_FORM = pytest.mark.skipif("not config.getoption('--full')", reason="runs with --full")


def seeds(count, by_default):
    """Return seeds to parametrize a test with. Only the first few run without `--full`."""
    return [pytest.param(seed, marks=[LONG_FORM] if seed >= by_default else []) for seed in range(count)]
