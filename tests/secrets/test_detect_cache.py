"""The cache of rules saves an import and can never cost a rule."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
from detect_cases import token

import anvil_merge
from anvil_merge.secrets import patterns

PROBE = """
import sys
def refuse(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo", "socket.sendto"), event
sys.addaudithook(refuse)
from anvil_merge.secrets.payload import find
print(len(find(sys.argv[1])), "detect_secrets" in sys.modules)
"""


@pytest.fixture
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "anvil-merge"


@pytest.mark.usefixtures("cache")
def test_detect_secrets_is_imported_only_when_the_rules_change(tmp_path: Path) -> None:
    package = tmp_path / "anvil_merge"
    shutil.copytree(Path(anvil_merge.__file__).parent, package)

    def probe() -> list[str]:
        environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", PROBE, f"{token()} zzz_{token()[4:]}"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert probe() == ["1", "True"]
    assert probe() == ["1", "False"]
    with (package / "secrets/rules/vendors.py").open("a") as file:
        file.write('DETECTORS += (prefixed("new", "zzz_", alnum(30)),)\n')
    assert probe() == ["2", "True"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"ghp_", b"ghq_"),
        lambda data: b"x" + data,
    ],
    ids=["empty", "truncated", "altered", "shifted"],
)
def test_a_damaged_cache_is_rebuilt(cache: Path, damage: Callable[[bytes], bytes]) -> None:
    patterns.load()
    [file] = cache.iterdir()
    size = file.stat().st_size
    file.write_bytes(damage(file.read_bytes()))
    assert patterns.load() == patterns.build()
    assert file.stat().st_size == size


def test_a_cache_that_cannot_be_written_is_skipped(cache: Path) -> None:
    cache.parent.write_text("not a directory")
    assert patterns.load() == patterns.build()


def test_a_failed_write_leaves_no_file_behind(cache: Path) -> None:
    patterns.load()
    [file] = cache.iterdir()
    file.unlink()
    file.mkdir()
    assert patterns.load() == patterns.build()
    assert list(cache.iterdir()) == [file]


def test_a_relative_cache_home_is_ignored(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert patterns.cache_directory() == str(tmp_path / ".cache/anvil-merge")
