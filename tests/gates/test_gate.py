"""The secret gate, and the rest of what pre-commit and pre-push refuse."""

import json
import re

import pytest

from anvil_merge.log import carriers
from anvil_merge.log.lines import join
from anvil_merge.secrets import scanner

from support.events import Branch, edited, state_of, token
from support.gate import leak
from support.shell import LOG, Clone, run


def history(clone):
    return clone("git log -p --all").stdout


def clean_up(refusal):
    return [f"{command} -m cleaned" for command in re.findall("unpushed commits .*`(.*)`", refusal)]


def fingerprints(text):
    return re.findall(r"fingerprint ([0-9a-f]{16})", text)


@pytest.mark.parametrize(
    "commit",
    [
        "git add -A && git commit -m x",
        "git commit -am x",
        f"git commit -m x {LOG}",
        "git commit -a --amend -m x",
        "git --literal-pathspecs commit -am x",
    ],
)
def test_a_secret_stops_the_commit_and_the_next_one_passes(alice, commit):
    committed, event = alice.log.read_bytes(), leak(alice)
    alice.api.claim("T001")
    state = state_of(alice.log.read_bytes())
    refusal = alice(commit, code="fail").stderr
    assert all(part in refusal for part in (event.id, "payload_json.notes", "github-token")) and token() not in refusal
    assert "REDACTED" not in alice("git diff --cached").stdout
    alice(commit)
    assert token() not in history(alice) and event.id not in history(alice)
    assert alice.log.read_bytes().startswith(committed) and alice.is_clean
    assert state_of(alice.log.read_bytes()).tasks.all() == state.tasks.all()
    [saved] = alice.root.glob(".git/anvil/**/scrub-*.json")
    assert token() in saved.read_text() and saved.stat().st_mode & 0o077 == 0
    alice("anvil-merge verify --strict")


def test_only_what_is_staged_is_judged(alice):
    alice.api.add_task("clean")
    alice("git add -A")
    leak(alice)
    alice("git commit -m partial")
    assert token() in alice.log.read_text()
    alice("git add -A && git show HEAD:./.anvil/events.jsonl >.anvil/events.jsonl")
    assert "1 secret" in alice("git commit -m staged", code="fail").stderr


def test_what_is_already_committed_is_neither_flagged_nor_rewritten(alice, bob):
    event = leak(alice)
    for clone in (alice, bob):
        clone.write("file", clone.name)
        clone.add(clone.name)
    bob("git pull", code="fail")
    assert bob.json("scrub")["findings"] == []
    leak(bob, token(1))
    assert "1 secret" in bob("git commit -am merged", code="fail").stderr
    bob("git commit -am merged")
    assert event.line in bob.log.read_bytes() and token(1) not in history(bob)


def test_the_buffer_is_ignored_whatever_the_rules(alice):
    alice("anvil-merge uninstall && rm .anvil/.gitignore .anvil/state.db")
    leak(alice)
    alice("anvil-merge scrub")
    alice.commit()
    assert token() not in history(alice)


def test_a_false_alarm_is_undone_with_one_command(alice):
    real, alarm = token(1), token(2)
    leak(alice, f"{real} and {alarm}")
    second = fingerprints(alice("git commit -am x", code="fail").stderr)[1]
    alice.api.add_task("written since")
    alice(f"anvil-merge allow {second}")
    assert alice.events[-2]["payload_json"]["notes"] == f"[REDACTED:github-token] and {alarm}"
    alice.commit(verify=True)
    alice("anvil-merge verify --strict && anvil-merge scan --range HEAD~..HEAD")
    alice.clone("other")("anvil-merge scan")
    leak(alice, alarm)
    alice("git commit -am 'allowed wherever it recurs'")
    leak(alice, real)
    alice("git commit -am x", code="fail")


def test_a_false_alarm_in_our_own_write_is_undone(alice):
    [finding] = alice.json(f"task add 'about {token()}'")["redacted"]
    alice(f"anvil-merge claim T004 && anvil-merge allow {finding['fingerprint']} && anvil-merge verify --strict")
    assert [alice.api.show("T004")[key] for key in ("title", "status")] == [f"about {token()}", "claimed"]


def test_a_fingerprint_holds_nothing_of_the_secret():
    base = Branch()
    lines = [base.fork("x").note(f"DB_PASSWORD={password}").line for password in ("hunter2" * 2, "letmein" + "12345")]
    for cut in (None, -80):
        [one], [other] = (scanner.in_line(line[:cut].split(b',"id"')[0] if cut else line) for line in lines)
        assert one.fingerprint == other.fingerprint


def test_a_carrier_is_scanned_and_scrubbed(alice):
    event = Branch.after(alice.log.read_bytes()).note(f"line\n{token()}")
    alice.append(join([carriers.carry(event, "", f"lost to {event.id}")]))
    assert event.id in alice("git commit -am x", code="fail").stderr
    alice("git commit -am x && anvil-merge verify --strict")
    assert token() not in history(alice) and event.id not in history(alice)


def test_an_archive_is_scanned_and_scrubbed(alice):
    leak(alice)
    assert "scrub" in alice("anvil-merge compact", code=1).stderr
    alice.commit()
    alice("anvil-merge compact && git reset -q HEAD~ && git add -A")
    assert "events-archive" in alice("git commit -m x", code="fail").stderr
    alice("git add -A && git commit -m x && anvil-merge verify --strict --since HEAD~")
    assert token() not in history(alice) and len(alice.events) == 5


def test_a_snapshot_that_quotes_a_committed_secret_passes(alice):
    branch = Branch.after(alice.log.read_bytes())
    alice.append(join([branch.task("T9", title=token())]))
    alice.commit()
    alice("anvil-merge compact")
    alice.commit(verify=True)
    assert len(alice.json("scan", code=1)["findings"]) == 1
    alice("anvil-merge scan --range HEAD~..HEAD")


def test_a_push_is_refused_although_a_later_commit_removed_the_secret(bob):
    bob.add("before")
    leak(bob)
    leaky = bob.commit().head
    bob.add("after")
    bob(f"git revert --no-edit {leaky}")
    refusal = bob("git push origin HEAD:refs/heads/new", code="fail").stderr
    assert leaky[:12] in refusal and "Rotate" in refusal and token() not in refusal
    bob(clean_up(refusal)[0])
    bob("git push origin HEAD:refs/heads/new && git push origin :new")
    assert token() not in history(bob) and {"before", "after"} < set(bob.titles)


def test_a_push_passes_what_the_remote_already_has(alice, bob):
    leak(alice)
    alice.commit()
    bob.add("mine")
    bob("git pull && git push origin HEAD:refs/heads/x")
    alice("git checkout -q x")
    alice.add("never fetched")
    alice("git checkout -q main")
    bob.add("more")
    bob("git push --force origin HEAD:x")
    assert alice("git rev-parse x").stdout.strip() == bob.head


def test_the_first_commit_and_the_first_push(tmp_path):
    clone = Clone.init(tmp_path / "new").install()
    clone("anvil-merge init && git init -q --bare ../remote")
    leak(clone)
    clone("git add -A && git commit -m x", code="fail")
    clone("git commit --no-verify -m x")
    assert "update-ref" in clone("git push ../remote main", code="fail").stderr


def test_scan_needs_no_repository_and_reads_unparsable_lines(tmp_path):
    event = Branch().note(f"# pragma: allowlist secret\n{token()}")
    (tmp_path / "log").write_bytes(event.line[:-90] + b"\n" + event.line)
    done = run("anvil-merge scan log --json", code=1)
    found = json.loads(done.stdout)["findings"]
    assert [(f["event_id"], f["where"]) for f in found] == [("", "log:1"), (event.id, "log:2")]
    assert token() not in done.output


def test_a_secret_outside_the_payload(alice):
    alice.append(join([edited(Branch.after(alice.log.read_bytes()).note(), actor=token(), extra={token(1): 1})]))
    assert token() not in alice("git add -A; anvil-merge scan --staged", code=1).output
    alice("anvil-merge scrub && anvil-merge scan")


@pytest.mark.parametrize("text", ["<<<<<<< HEAD\n", "||||||| base\n", "=======\n", '{"cut', "junk\n"])
def test_a_broken_line_is_refused_and_repair_lets_it_through(alice, text):
    alice.api.add_task("new")
    alice.append(text.encode())
    assert "line 6" in alice("git commit -am x", code="fail").stderr
    alice("anvil-merge repair && git commit -am x")


@pytest.mark.parametrize("drop", [f"sed -i.bak 2d {LOG}", f"git rm -q {LOG}"])
def test_dropping_events_is_refused_unless_it_is_meant(alice, drop):
    alice(drop)
    assert "ANVIL_MERGE_ALLOW_DROP=1" in alice("git commit -am x", code="fail").stderr
    alice("git commit -am x", ANVIL_MERGE_ALLOW_DROP="1")


def test_taking_one_side_of_a_merge_is_refused_and_the_remedy_works(alice, bob):
    alice.add("theirs")
    bob.add("ours")
    bob(f"git pull --no-commit && git checkout HEAD -- {LOG}")
    assert "would drop 1 event" in bob("git commit -m x", code="fail").stderr
    bob("anvil-merge repair --since HEAD && git commit -am x")
    assert {"ours", "theirs"} < set(bob.titles)


def test_a_merge_may_drop_what_one_side_reverted(alice, bob):
    alice.add("wrong")
    bob("git pull")
    alice("git revert --no-edit HEAD")
    bob.add("ours")
    bob("git pull --no-commit && git commit -m x")
    assert "wrong" not in bob.titles


def test_a_secret_is_also_taken_from_events_in_which_it_stands_bare(alice):
    password = token()[4:24]
    leak(alice, f"DB_PASSWORD={password}"), leak(alice, f"login failed with {password}")
    alice("git commit -am x", code="fail")
    alice("git commit -am x")
    assert password not in history(alice)


def test_several_false_alarms_from_several_scrubs_are_all_restored(alice):
    found = []
    for seed in (1, 2):
        leak(alice, token(seed))
        found += fingerprints(alice("anvil-merge scrub").stdout)
    alice(f"anvil-merge allow {' '.join(found)} && anvil-merge verify --strict")
    assert [event["payload_json"]["notes"] for event in alice.events[-2:]] == [token(1), token(2)]


def test_scrubbing_a_second_copy_of_an_event_leaves_no_duplicate(alice):
    event = leak(alice)
    alice("anvil-merge scrub && git commit -am x")
    alice.append(join([event]))
    alice("anvil-merge scrub && anvil-merge verify --strict")
    assert alice.is_clean


def test_each_branch_of_a_push_gets_a_remedy_that_keeps_what_is_published(alice, bob):
    for seed, branch in enumerate(("one", "two")):
        bob(f"git checkout -qb {branch} main")
        leak(bob, token(seed))
        bob.commit()
    alice.add("published")
    bob("git pull origin main")
    for command in reversed(clean_up(bob("git push origin one two", code="fail").stderr)):
        bob(command)
    bob("git push origin one two && git merge-base --is-ancestor origin/main two")


def test_a_push_honours_what_the_pushed_branch_allows(bob):
    bob("git checkout -qb side")
    leak(bob)
    bob(f"anvil-merge allow {bob.json('scan', code=1)['findings'][0]['fingerprint']}")
    bob.commit(verify=True)
    bob("git checkout -q main && git push origin side")


def test_history_that_another_remote_has_is_not_to_be_reset(alice, bob):
    leak(alice)
    alice.commit()
    refusal = bob("git pull -q && git init -q --bare ../fork && git push ../fork main", code="fail").stderr
    assert "Another remote" in refusal and "reset" not in refusal


def test_a_compaction_whose_archive_is_not_staged(alice):
    refusal = alice("anvil-merge compact && git commit -am x", code="fail", ANVIL_MERGE_ALLOW_DROP="1").stderr
    alice(re.search("`(.*)`", refusal)[1] + " && git commit -m x")


def test_a_project_can_move_and_its_committed_events_keep_their_ids(alice):
    old = leak(alice)
    alice.commit()
    leak(alice, token(1))
    assert "1 secret" in alice("mkdir app && git mv .anvil app && git commit -am x", code="fail").stderr
    assert old.id in alice(f"git commit -qam x && git show HEAD:app/{LOG}").stdout


def test_a_subfolder_project_in_a_linked_worktree(tmp_path):
    main = Clone.init(tmp_path / "main", project="app").start_project()
    old = leak(main)
    main.commit()
    main("git worktree add -q ../../linked")
    linked = Clone(tmp_path / "linked", "app")
    leak(linked, token(1))
    linked(re.search("`(git add.*)`", linked("git commit -am x", code="fail").stderr)[1] + " && git commit -m x")
    assert old.line in linked.log.read_bytes()


def test_a_revert_is_meant(alice):
    start, wrong = alice.head, alice.add("wrong").head
    alice.add("right")
    alice(f"git revert -n {wrong} && git commit --no-edit && anvil-merge verify --since {start}")


def test_a_secret_is_not_pushed_again_after_its_branch_was_deleted_to_remove_it(alice, bob):
    bob("git switch -q -c topic")
    bob.add("four")("git push -q origin topic")
    leak(bob)
    bob.commit()("git push -q --no-verify origin topic")
    alice("git branch -D topic")
    assert "1 secret" in bob("git push -q origin topic", code=1).stderr
