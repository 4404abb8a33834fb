"""A secret in anvil's log stays on its machine, and anvil works on both."""

import re

from support.anvil import PRD
from support.bridged import Laptop, fresh_pair, pair, sync_all
from support.events import token


def in_git(hub, *laptops):
    """Return every object of every repository, reachable or not."""
    everything = "cat-file --batch-all-objects --batch"
    parts = [hub.git(*everything.split())]
    parts += [hub.git(f"--git-dir={laptop.root}/.git", *everything.split()) for laptop in laptops]
    return b"".join(parts).decode(errors="replace")


def test_output_is_redacted_and_a_rejection_still_binds_it(tmp_path):
    hub, ann, ben = fresh_pair(tmp_path)
    for task, rejecter in (("T001", ben), ("T005", ann)):
        ann.claim(task)
        output = ann.write("../out.txt", f"using {token()}\n1 passed\n")
        ann.submit(task, f"--output-file {output}")
        assert any("is redacted" in notice for notice in ann.sync()["notices"])
        ben.sync()
        rejecter.reject(task)
        sync_all(ann, ben)
        assert ann.statuses[task] == "drafted"
    assert token() in ann.log.read_text()
    assert "[REDACTED:" in ben.log.read_text() and token() not in in_git(hub, ann, ben)

    published = hub.log
    (ann.path / ".git/anvil/project/clone.db").unlink()
    assert ann.sync()["sent"] == 0 and hub.log == published


def test_a_prd_is_redacted_and_both_go_on_planning(hub):
    ann, ben = pair(hub, PRD.replace("Find broken links.", f"Find broken links with {token()}."))
    assert token() in ann.prd.read_text() and "[REDACTED:" in ben.prd.read_text()
    for laptop, task in ((ben, "T001"), (ann, "T005")):
        laptop.plan()
        laptop.finish(task)
        sync_all(ann, ben)
    ann.edit_prd("Report them", "Report them all")
    ann.replan()
    sync_all(ann, ben)
    assert token() in ann.prd.read_text()
    ben.edit_prd(": Links", ": Dead links")
    ben.anvil("prd parse")
    sync_all(ben, ann)
    assert ann.prd.read_text() == ben.prd.read_text().replace("[REDACTED:github-token]", token())
    ann.claim("T002")
    assert token() not in in_git(hub, ann, ben)


def test_a_prd_that_anvil_parsed_is_gated_before_any_sync(tmp_path):
    _, ann, _ = fresh_pair(tmp_path)
    ann.write("spec.md", PRD.replace(": Links", ": Dead links").replace("Find broken links", f"Find {token()}"))
    ann.anvil("prd parse --file spec.md")
    assert "spec.md" in ann("git add spec.md && git commit -m spec", code="fail").stderr


def test_allowing_a_false_alarm_before_it_is_published_keeps_what_cites_it(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    ann.edit_prd("Find broken links", f"Find {token()}")
    ann.anvil("prd parse")
    said = ann("anvil-merge status").stderr
    ann(re.search(r"`(anvil-merge allow \w+)`", said)[1])
    ann.approve_prd()
    written = ann.log.read_bytes()
    sync_all(ann, ben)
    assert ben.prd_status == "approved" and token() in ben.prd.read_text()
    assert ann.log.read_bytes() == written


def test_a_bundles_proof_for_a_redacted_task_does_not_stop_anvil(hub):
    ann, ben = pair(hub, PRD.replace("- It works.", f"- It works with {token()}."))
    for laptop, task, name in ((ann, "T001", "B1"), (ben, "T005", "B2")):
        laptop.anvil(f"bundle create {name} {task} --prd default --coordinator {laptop.name} --actor {laptop.name}")
        laptop.claim(name, "--bundle --shared-tree")
        laptop.capture()
        laptop.submit(task)
        laptop.reject(task)
    sync_all(ann, ben)
    assert ben.statuses["T001"] == ann.statuses["T005"] == "drafted"


def hold_back(ann, ben):
    """Return the command that allows the secret."""
    ann.claim()
    with ann.at_home():
        ann.submit_imported_proof(f"using {token()}\n", signed=True)
    ann.approve()
    ann.finish("T005")
    [notice] = [notice for notice in ann.sync()["notices"] if "stays on this machine" in notice]
    assert "(2 in all)" in notice and token() not in notice
    ben.sync()
    assert (ben.statuses["T001"], ben.statuses["T005"]) == ("claimed", "done")
    return re.search(r"`(anvil-merge allow \w+)`", notice)[1]


def test_a_signed_secret_holds_back_only_what_rests_on_it_until_it_is_allowed(tmp_path):
    hub, ann, ben = fresh_pair(tmp_path)
    allow = hold_back(ann, ben)
    ben.claim("T002")
    ben.sync()
    ann.claim("T002")
    assert not ann.sync("T002")["task"]["held"]
    assert ann.statuses["T001"] == "done", "the rewrite keeps what is held back"
    assert "claim_command" not in in_git(hub, ann, ben)
    ann(allow)
    sync_all(ann, ben)
    assert ben.statuses["T001"] == "done"


def test_what_is_held_back_can_be_dropped_and_done_again(tmp_path):
    _, ann, ben = fresh_pair(tmp_path)
    hold_back(ann, ben)
    ann("anvil-merge scrub --drop")
    ann.sync()
    assert ann.statuses["T001"] == "claimed"
    ann.submit()
    sync_all(ann, ben)
    assert ben.statuses["T001"] == "needs_review"


def test_an_author_keeps_a_false_alarm_and_allow_gives_it_to_everyone(hub):
    ann = Laptop.found(hub, prd=PRD.replace("Find broken links.", f"Find broken links with {token()}."))
    allow = re.search(r"`(anvil-merge allow \w+)`", " ".join(ann.share()["notices"]))[1]
    ben = Laptop.cloned(hub, "ben")
    ben.sync()
    ben.claim("T001")
    ben.sync()
    ann.claim("T001")  # she loses, so her workspace is written anew
    sync_all(ann, ben)
    assert token() in ann.prd.read_text() and token() not in in_git(hub, ann, ben)
    ann.claim("T005")
    ben.edit_prd("Report them", "Report them all")
    ben.replan()
    sync_all(ben, ann)
    assert token() in ann.prd.read_text()
    ann(allow)
    sync_all(ann, ben)
    assert ann.prd.read_text() == ben.prd.read_text() and token() in ben.prd.read_text()
    ben.claim("T002")


def test_a_rule_in_anvils_config_protects_every_clone(tmp_path):
    hub, ann, ben = fresh_pair(tmp_path)
    with (ann.workspace / "config.yaml").open("a") as config:
        config.write("secrets:\n  rules:\n    door: 'door[0-9]+'\n")
    sync_all(ann, ben)
    ben.edit_prd("Find broken links", "Find door4711")
    ben.anvil("prd parse")
    ben.sync()
    assert b"Find [REDACTED:door]" in hub.log and "door4711" not in in_git(hub, ann, ben)
