"""Patch ids of a long history, which several git processes work out together."""

from anvil_merge.git import patch_ids
from anvil_merge.git.repo import Repo

from support.shell import Clone


def test_batches_give_the_patch_ids_of_one_run_in_its_order(tmp_path, monkeypatch):
    clone = Clone.init(tmp_path / "code")
    clone("for n in 1 2 3 4 5; do echo $n >file && git add file && git commit -qm $n; done")
    repo = Repo(str(clone.path))
    commits = repo.ask("rev-list", "-4", "HEAD").split()
    at_once = patch_ids.patch_ids(repo, commits)
    monkeypatch.setattr(patch_ids, "_DIFFS_AT_ONCE", 1)
    assert list(at_once) == commits and list(patch_ids.patch_ids(repo, commits).items()) == list(at_once.items())
