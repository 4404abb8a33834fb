import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support import shell

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the simulations and races at their full size")
    parser.addoption(
        "--all-merges", action="store_true", help="merge every pair of anvil's histories, and print counts"
    )


@pytest.fixture(scope="session", autouse=True)
def scratch_environment(tmp_path_factory):
    """No test sees the user's HOME or git settings, and no program that a test runs goes on the network."""
    with pytest.MonkeyPatch.context() as patch:
        shell.isolate(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, tmp_path_factory, monkeypatch):
    config = shell.global_config(tmp_path_factory.mktemp("config"))
    if shell.git_version() < (2, 32):  # which knows no such variable
        monkeypatch.setenv("HOME", str(config.parent))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def alice(tmp_path):
    """An installed clone whose project has the ready tasks T001 to T003, committed."""
    clone = shell.Clone.init(tmp_path / "alice")
    clone.start_project()
    return clone


@pytest.fixture
def plain(alice):
    """A clone of alice's that has not installed."""
    return alice.clone("plain", installed=False)


@pytest.fixture
def bob(alice):
    return alice.clone("bob")


@pytest.fixture
def machine(monkeypatch):
    """A workspace and a shared log, in memory where the system allows."""
    from support.gitless import Machine  # which imports anvil

    monkeypatch.setattr("anvil_merge.sync.workspace.workspace_lock.LONGEST_RETRY_SECONDS", 0)
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as folder:
        yield Machine(Path(folder) / "machine")
