"""The cache of triggers saves an import and can never cost a rule."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

import anvil_merge
from anvil_merge.secrets import triggers

from support.secret_samples import token

PROBE = """
import sys
from anvil_merge.secrets.payload import find
find({"commands_run": ["pytest -q tests/test_cart.py"], "output_excerpt": "3 passed in 0.12s, for TASK-7"})
print(any(".rules" in name for name in sys.modules), len(find(sys.argv[1])))
"""


@pytest.fixture
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "anvil-merge"


@pytest.mark.usefixtures("cache")
def test_an_ordinary_event_imports_no_rule_until_the_rules_change(tmp_path: Path) -> None:
    package = tmp_path / "anvil_merge"
    shutil.copytree(Path(anvil_merge.__file__).parent, package)

    def probe() -> list[str]:
        environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", PROBE, f"{token()} zzz_{token()[4:]}"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert probe() == ["True", "1"]
    assert probe() == ["False", "1"]
    with (package / "secrets/rules/cloud_tokens.py").open("a") as file:
        file.write('RULES += (prefixed("new", "zzz_", alnum(30), leaks=[]),)\n')
    assert probe() == ["True", "2"]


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
    triggers.load()
    [file] = cache.iterdir()
    size = file.stat().st_size
    file.write_bytes(damage(file.read_bytes()))
    assert triggers.load() == triggers.build()
    assert file.stat().st_size == size


def test_a_cache_that_cannot_be_written_is_skipped(cache: Path) -> None:
    cache.parent.write_text("not a directory")
    assert triggers.load() == triggers.build()


def test_a_failed_write_leaves_no_file_behind(cache: Path) -> None:
    triggers.load()
    [file] = cache.iterdir()
    file.unlink()
    file.mkdir()
    assert triggers.load() == triggers.build()
    assert list(cache.iterdir()) == [file]


def test_a_relative_cache_home_is_ignored(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert triggers.cache_directory() == str(tmp_path / ".cache/anvil-merge")
