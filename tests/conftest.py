import gc
import itertools
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support import fork_server, shell
from support.team import FOLDER, fresh_team, template_for

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

FOLDER_NUMBERS = itertools.count()
MEMORY = "/dev/shm"
SLOWEST = ("system", "anvil", "upkeep", "install", "golden", "regressions", "sync", "queries", "gates", "board")


def pytest_addoption(parser):
    parser.addoption("--real-start", action="store_true", help="start the real program for every command")
    parser.addoption("--full", action="store_true", help="run the simulations and races at their full size")
    parser.addoption(
        "--all-merges", action="store_true", help="merge every pair of anvil's histories, and print counts"
    )


def pytest_configure():
    """Keep scratch folders in memory, if there is room and hooks may run there. A container often allows neither."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or a background job's children ignore Ctrl-C
    if not os.access(MEMORY, os.W_OK) or os.statvfs(MEMORY).f_flag & os.ST_NOEXEC:
        return
    if shutil.disk_usage(MEMORY).free > 4 << 30:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", MEMORY)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Start a worker more than there are cores, as each often waits."""
    return (os.cpu_count() or 1) + 1


def pytest_collection_modifyitems(items):
    """Run the long files first, so that the workers end together."""
    rank = {name: number for number, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: rank.get(item.nodeid.split("/")[1], len(rank)))
    gc.freeze()  # what is imported stays, so no collection need look at it again
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def scratch_environment(tmp_path_factory):
    """No test sees the user's HOME or git settings, and no program that a test runs goes on the network."""
    with pytest.MonkeyPatch.context() as patch:
        shell.isolate(patch, tmp_path_factory.mktemp("home"))
        shell.put_programs_first(patch, tmp_path_factory.mktemp("programs"))
        shell.use_small_template(patch, tmp_path_factory.mktemp("git-template"))
        patch.setenv("LC_ALL", "C")  # loading a locale is a sixth of git's start. Python uses UTF-8 in this one too.
        yield


@pytest.fixture(scope="session")
def stand_in_folder(scratch_environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    with fork_server.serving(folder):
        yield folder


@pytest.fixture(autouse=True)
def forked_commands(stand_in_folder, request, monkeypatch):
    """Commands, hooks and the driver run in a fork of a loaded anvil-merge, unless `real_start` is asked for."""
    if request.config.getoption("--real-start") or request.node.get_closest_marker("real_start"):
        monkeypatch.setenv("LC_ALL", "C.UTF-8")
    else:
        monkeypatch.setenv("PATH", str(stand_in_folder), prepend=os.pathsep)
        if (stand_in := stand_in_folder / "anvil-merge").exists():
            monkeypatch.setenv("FORK_CLIENT", str(stand_in))


@pytest.fixture
def tmp_path(request, tmp_path_factory):
    """A scratch folder. pytest's own fixture lists all the earlier ones each time."""
    name = re.sub(r"\W", "_", request.node.name)[:30]
    folder = tmp_path_factory.getbasetemp() / f"{name}-{next(FOLDER_NUMBERS)}" / FOLDER
    folder.mkdir(parents=True)
    return folder


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    config = shell.global_config(Path(tempfile.mkdtemp(prefix="config-", dir=tmp_path.parent)))
    if shell.git_version() < (2, 32):  # which knows no such variable
        monkeypatch.setenv("HOME", str(config.parent))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def project_template(scratch_environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project-template")
    shell.Clone.init(folder / "alice").start_project()
    return folder


@pytest.fixture
def shared_template(tmp_path):
    return template_for(tmp_path)


@pytest.fixture
def alice(project_template, tmp_path):
    """An installed clone whose project has the ready tasks T001 to T003, committed."""
    shell.copy_repositories(project_template, tmp_path)
    return shell.Clone(tmp_path / "alice").refresh_index()


@pytest.fixture
def team(tmp_path):
    """A hub, and two clones that share a project through it."""
    return fresh_team(tmp_path)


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
    from support.bridged import expect_no_waiting_anvil  # these import anvil
    from support.gitless import Machine

    expect_no_waiting_anvil(monkeypatch)
    with tempfile.TemporaryDirectory(dir=MEMORY if os.path.isdir(MEMORY) else None) as folder:
        yield Machine(Path(folder) / "machine")
