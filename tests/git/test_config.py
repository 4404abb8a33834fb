"""Reading git's settings at once, and writing a file of them, as git itself reads and writes them."""

import pytest

from anvil_merge.git.config import Config, file_text
from anvil_merge.git.repo import Repo

from support.shell import Clone


@pytest.fixture
def clone(tmp_path):
    return Clone.init(tmp_path / "clone")


def config_of(clone):
    return Config(Repo(clone.path))


@pytest.mark.parametrize("value", ["plain", ' a "b" # c; d ', "back\\slash", "two\nlines", "\ttab", "", "é"])
def test_git_reads_back_what_a_file_of_ours_holds(clone, value):
    settings = {"a.plain": value, 'b.Sub.with "odd\\" parts.name': value}
    (clone.path / ".git/ours").write_bytes(file_text(settings))
    clone("git config include.path ours")
    config = config_of(clone)
    assert {key: config.values(key) for key in settings} == {key: [value] for key in settings}
    assert str(clone.path / ".git/ours") in config.files.values()


def test_the_users_settings_come_first_and_are_not_the_clones(clone):
    clone("git config --global a.b theirs && git config a.b ours && git config --global a.c theirs")
    config = config_of(clone)
    assert config.values("a.b") == ["theirs", "ours"]
    assert config.local["a.b"] == "ours" and "a.c" not in config.local


@pytest.mark.parametrize(("line", "is_true"), [("", False), ("on", True), ("on = YES", True), ("on = 0", False)])
def test_a_switch_means_what_it_means_to_git(clone, line, is_true):
    with (clone.path / ".git/config").open("a") as file:
        file.write(f"[a]\n{line}\n")
    assert config_of(clone).is_true("a.on") is is_true


def test_paths_are_expanded(clone, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    clone("git config --global a.path '~/one' && git config a.path two")
    found = [(setting.scope, setting.value) for setting in config_of(clone).paths("a.path")]
    assert found == [("global", "/home/someone/one"), ("local", str(clone.path / "two"))]


def test_what_is_included_is_not_the_clones_own(clone):
    clone.write("team.config", "[a]\nb = theirs\n")
    clone("git config include.path ../team.config")
    assert config_of(clone).values("a.b") == ["theirs"] and "a.b" not in config_of(clone).local


def test_a_value_is_added_and_removed_beside_the_users(clone):
    clone("git config a.b o.rs")
    config_of(clone).add("a.b", "ours"), config_of(clone).add("a.b", "ours")
    assert config_of(clone).values("a.b") == ["o.rs", "ours"]
    config_of(clone).remove("a.b", "o.rs")
    assert config_of(clone).values("a.b") == ["ours"]


def test_only_a_change_is_written(clone):
    clone("git config a.b one && git config --add a.c one && git config --add a.c two")
    config, file = config_of(clone), clone.path / ".git/config"
    before = file.stat().st_ino
    config.set("a.b", "one")
    config.remove_section("absent")
    assert file.stat().st_ino == before
    config.set("a.c", "three")
    assert config_of(clone).values("a.c") == ["three"]
    config.remove_section("a")
    assert config_of(clone).values("a.b") == []
