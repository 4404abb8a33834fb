"""`hook`, as the scripts in hooks/ call it. Each hook imports only what it uses."""

import os
import shlex
import sys
from contextlib import suppress

from anvil_merge.commands.text import count, finding_lines, repair_advice, say, say_conflicts
from anvil_merge.errors import Busy, Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.store.layout import Folder, shown

HOOKS = ("pre-commit", "pre-push", "post-merge", "post-checkout", "post-rewrite")
ALLOW_DROP = "ANVIL_MERGE_ALLOW_DROP"
FALSE_ALARM = "if one is a false alarm, run `anvil-merge allow FINGERPRINT`."


def run(name: str, arguments: list[str]) -> int:
    repo = Repo(".") if os.path.exists(".git") else Repo.require(".")
    if name == "pre-commit":
        return _pre_commit(repo)
    if name == "pre-push":
        return _pre_push(repo, arguments[0] if arguments else os.environ.get("PRE_COMMIT_REMOTE_NAME", "origin"))
    for log in repo.logs("--cached"):
        try:
            with suppress(Busy):
                _refresh(repo, Folder(os.path.dirname(log)), name)
        except (Refusal, OSError) as problem:
            say(str(problem))
    return 0


def _refresh(repo: Repo, folder: Folder, name: str) -> None:
    from anvil_merge.git.refresh import refresh

    result, log = refresh(repo, folder, name), shown(folder.log)
    if result.reconciled:
        say_conflicts(f"{log}: settled what the merge had left open. Commit the log.", result.conflicts)
    elif result.unsettled:
        say_conflicts(f"{log} holds competing work that is not settled. Run `anvil-merge reconcile`.", result.conflicts)
    if result.survivor:
        remedy = f"Run `anvil-merge migrate --git-events --from {shlex.quote(shown(result.survivor))}` to merge it."
        say(f"git replaced this clone's own {log} with the tracked one. Yours is kept.", [remedy])


def _pre_commit(repo: Repo) -> int:
    from anvil_merge.git.commit_gate import check

    findings, damage, vanished, unstaged = check(repo)
    code = 0
    if damage:
        lines = [f"{path}: line {found.number} {found.reason}." for path, found in damage[:20]]
        code = say("the log is broken.", [*lines, repair_advice(damage[0][0])])
    if unstaged:
        code = say(f"not all of the log is staged. Run `git add {shlex.join(map(shown, unstaged))}` and commit again.")
    elif vanished and not os.environ.get(ALLOW_DROP):
        lines = [f"{event.id} {event.action} by {event.actor}" for event in vanished[:20]]
        lines.append("To bring them back, run `anvil-merge repair --since HEAD` and stage the log.")
        lines.append(f"If you mean to drop them, commit with {ALLOW_DROP}=1 in the environment.")
        code = say(f"this commit would drop {count(len(vanished), 'event')} from the log.", lines)
    if findings:
        found = [finding for _, finding in findings]
        code = say(f"this commit would put {count(len(found), 'secret')} in git.", finding_lines(found))
        for path in {folder.path for folder, finding in findings if finding.event_id and not damage}:
            _scrub(Folder(path))
        if not all(finding.event_id for finding in found):
            say("take each secret that is not in an event out of its file, and stage the file again.")
        say(FALSE_ALARM)
    return code


def _scrub(folder: Folder) -> None:
    from anvil_merge.upkeep.scrub import scrub

    if not os.path.exists(folder.log):
        say(f"{shown(folder.log)} is not checked out. Check it out, and commit again.")
        return
    try:
        scrub(folder, wait=0)
    except Busy:
        say("the log is in use, so it was not scrubbed. Run `anvil-merge scrub`.")
    except Refusal as refusal:
        say(str(refusal))
    else:
        say(f"the working log is scrubbed. Run `git add {shlex.quote(shown(folder.path))}` and commit again.")


def _pre_push(repo: Repo, remote: str) -> int:
    from anvil_merge.git.push_gate import check_push, updates_in, way_out

    updates = sys.stdin.read()
    branch = os.environ.get("PRE_COMMIT_LOCAL_BRANCH", "HEAD")
    if sent := os.environ.get("PRE_COMMIT_TO_REF") or os.environ.get("PRE_COMMIT_LOCAL_BRANCH"):
        updates += f"\n{branch} {sent} - 0"  # the pre-commit framework reads stdin itself, and passes this on instead
    leaks = check_push(repo, remote, updates_in(updates))
    for update, found in leaks.items():
        steps = ["Rotate each secret: it is in this clone's history.", way_out(repo, update, found)]
        say(f"this push would publish {count(len(found), 'secret')}.", [*finding_lines(found), *steps])
    return say(FALSE_ALARM) if leaks else 0
