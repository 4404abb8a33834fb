"""Record the golden machines with a released version, real git and real anvil.

`release-0.2` was recorded once, in a checkout of bb681f6, and is never recorded again:

    PYTHONPATH=tests .venv/bin/python tests/golden/record_machines.py tests/golden/release-0.2

So `anvil_merge` and `support` are that checkout's. Each scene returns the worktrees whose state is to be recorded.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest
from golden.machines import DEVICE, MADE_UP_SECRET, observe_with_evidence, pack
from golden.record import SCRATCH, carriers, snapshot, verdict

from support import shell
from support.bridged import Laptop
from support.hub import Hub
from support.shell import Clone


def shared(folder):
    """Ann and Ben share through the remote `team`, though both have an `origin`. Ben has published all that he has.

    Ann lost T001 to Ben, and was told. She has two unpublished events. Her task is her T004, and Ben's is her T005.
    """
    hub, team = Hub(folder / "hub.git"), Hub(folder / "team.git")
    ann = hub.founder("ann")
    ann("git push -q -u origin HEAD:main")
    ben = hub.clone("ben")
    for clone in (ann, ben):
        clone(f"git remote add team {team.url} && anvil-merge share --remote team")
    ben.api.add_task("from ben"), ann.api.add_task("from ann")
    ben.api.claim("T001")
    ann(f"git remote set-url team {folder}/missing.git && anvil-merge claim T001 && git remote set-url team {team.url}")
    assert "superseded" in ann("anvil-merge sync").output
    ann.api.claim("T002"), ann.api.submit("T002", ["pytest"], output="2 passed\r\n")
    ann.api.add_task("unpublished"), ann.note("unpublished too")
    ben("anvil-merge sync")
    return ann, ben


def bridged(folder):
    """Ann's submission of T001 has a proof that binds a secret, so it is withheld. Her claim of T005 is unsent."""
    ann = Laptop.found(Hub(folder / "hub.git"))
    ann("anvil-merge share")
    with (ann.path / ".git/anvil/project/shared/config.yaml").open("a") as config:
        config.write("secrets:\n  rules:\n    demo-key: 'demo-key-[0-9]{6}'\n")
    ann.claim("T001")
    with ann.at_home():
        ann.submit_imported_proof(f"using {MADE_UP_SECRET}\n", signed=True)
    shutil.rmtree(ann.home / ".anvil/keys")  # no private key is kept
    assert "stays on this machine" in ann("anvil-merge sync").output
    ann.claim("T005")
    return [ann]


def pending(folder):
    """Ben was told that he lost T001. He also lost T003, in a merge of Ann's, and has not been told.

    His main worktree and a linked one each have a task that no commit holds.
    """
    ben = verdict(folder)
    ann = Clone(folder / "ann")
    ann("git pull -q ben main")
    ann.api.claim("T003"), ann.commit()
    ben("anvil-merge status && anvil-merge claim T003"), ben.commit()
    ann("git pull -q ben main")
    ben("git worktree add -q ../linked -b linked")
    linked = Clone(folder / "linked")
    linked.api.add_task("pending in the linked worktree")
    ben.api.add_task("pending in the main worktree")
    # The next merge reaches Ben as it would in a client that runs no hook, and leaves his task in the journal alone.
    ben("git -c core.hooksPath=none fetch -q && git -c core.hooksPath=none reset -q --hard origin/main")
    return ben, linked


def left(folder):
    """Ann shared, claimed T001, and went back to branches. She has fetched the state branch."""
    ann = Hub(folder / "hub.git").founder("ann")
    ann("anvil-merge share && anvil-merge claim T001 && anvil-merge share --off && git fetch -q")
    return [ann]


def compacted(folder):
    """A snapshot of format 2, with its archive."""
    ben = snapshot(folder)
    shutil.rmtree(folder / "ann")
    return [ben]


def chosen(folder):
    """Beside anvil, Ben keeps his claim on T001, and his T003, which a derived event brings back as T006."""
    ben = carriers(folder)
    ben("anvil-merge keep T001 && anvil-merge keep T003")
    shutil.rmtree(folder / "ann")
    return [ben]


def main(target):
    target.mkdir(exist_ok=True)
    root = SCRATCH / "machine"
    for scene in (shared, bridged, pending, left, compacted, chosen):
        root.mkdir(parents=True)
        with pytest.MonkeyPatch.context() as patch:
            shell.isolate(patch, SCRATCH)
            patch.setenv("ANVIL_MERGE_DEVICE", DEVICE)
            clones = scene(root)
            pack(root, target / f"{scene.__name__}.json")  # first, as even a read changes what is stored
            if scene is bridged:
                patch.setenv("HOME", str(clones[0].home))
                patch.delenv("ANVIL_STATE_LAYOUT")
            expected = {str(clone.path.relative_to(root)): observe_with_evidence(clone.root) for clone in clones}
            (target / f"{scene.__name__}.expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
