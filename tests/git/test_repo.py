"""The git runner: one reader for blobs, time-outs, and git's own reasons."""

import os
import time

import pytest

from anvil_merge.errors import Refusal
from anvil_merge.git.repo import GitRefuses, Repo, TimedOut, _BlobReader

from support.probes import before, refusal
from support.shell import Clone


@pytest.fixture
def source(tmp_path):
    clone = Clone.init(tmp_path / "source")
    for name, text in {"a": "one\n", "empty": "", "odd\nname": "two", "folder/b c": "three"}.items():
        clone.write(name, text)
    clone.commit()
    return clone


def test_one_process_reads_every_blob(source, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    repo = Repo(source.path)
    names = ["HEAD:a", "HEAD:gone 1", "HEAD:empty", "HEAD:folder", "HEAD:folder/b c"]
    assert [repo.blob(name) for name in names] == [b"one\n", None, b"", None, b"three"]
    assert (tmp_path / "trace").read_text().count("cat-file") == 1
    assert repo.blob("HEAD:odd\nname") == b"two"


def test_a_partial_clone_fetches_only_when_asked(source):
    source("git config uploadpack.allowFilter true")
    repo = Repo(source.clone("partial", "--filter=blob:none --no-checkout", installed=False).path)
    assert repo.blob("HEAD:a") is None
    assert repo.fetched_blob("HEAD:a") == b"one\n"
    assert repo.blob("HEAD:a") == b"one\n"


def test_a_time_out_stops_what_git_started(source):
    source("git config alias.slow '!sleep 1; touch finished'")
    with pytest.raises(TimedOut, match="git slow did not finish"):
        Repo(source.path).run("slow", timeout=0.2)
    time.sleep(1.2)
    assert not os.path.exists(source.path / "finished")


def test_gits_reason_is_passed_on(source, tmp_path):
    assert Repo.find(tmp_path) is None
    source.write(".git/config", "[broken")
    with pytest.raises(GitRefuses, match="bad config line"):
        Repo.find(source.path)


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("git sparse-checkout init --cone", "outside the sparse checkout"),
        ("rm -r .anvil", "deleted from the worktree"),
        ("git rm -rq .anvil", "not checked out"),
    ],
)
def test_a_log_that_git_left_out_is_explained(source, command, why):
    repo = Repo(source.path)
    assert repo.why_absent(source.path) == ""
    log = source.write(".anvil/events.jsonl", "")
    source.commit()
    source(command)
    said = repo.why_absent(source.path / "folder")
    assert why in said and repo.why_absent(source.path / "folder", above=False) == ""
    source(said.split("`")[1])
    assert log.exists()


def test_the_opening_of_a_blob_leaves_the_next_one_whole(alice):
    alice.write("large", "x" * 200_000)
    alice.write("small", "y")
    alice.commit("two files")
    repo = Repo(str(alice.root))
    assert [repo.blob("HEAD:large", 3), repo.blob("HEAD:small", 3)] == [b"xxx", b"y"]
    assert len(repo.blob("HEAD:large")) == 200_000


def test_a_git_that_is_killed_has_not_said_no(source):
    source("git config alias.doomed '!kill -9 $PPID'")
    with pytest.raises(Refusal, match="git doomed was stopped by signal 9"):
        Repo(source.path).ask("doomed")


def test_a_reader_that_is_killed_has_not_said_that_a_blob_is_missing(source):
    with before(_BlobReader, "read", lambda reader, *_: reader.process.kill()):
        assert "stopped by signal 9" in str(refusal(Repo(source.path).blob, "HEAD:a"))


@pytest.mark.parametrize("mode", ["LITERAL", "GLOB", "NOGLOB", "ICASE"])
def test_an_editors_way_of_reading_patterns_does_not_reach_git(source, monkeypatch, mode):
    monkeypatch.setenv(f"GIT_{mode}_PATHSPECS", "1")
    assert Repo(source.path).names("ls-files", "-z", "--", "A", "f*c") == ["folder/b c"]
