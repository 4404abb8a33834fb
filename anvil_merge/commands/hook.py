"""`hook`, as the scripts in hooks/ call it. Each hook imports only what it uses."""

import os
import sys
from contextlib import suppress

from anvil_merge.commands.text import count, finding_lines, say, say_conflicts
from anvil_merge.errors import Busy, Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.store.layout import Folder, shown

HOOKS = ("pre-commit", "pre-push", "post-merge", "post-checkout", "post-rewrite")
ALLOW_DROP = "ANVIL_MERGE_ALLOW_DROP"
FALSE_ALARM = "If one is a false alarm, run `anvil-merge allow FINGERPRINT`."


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
        say_conflicts(f"{log}: reconciled a merge that no driver saw. Commit the log.", result.conflicts)
    elif result.unsettled:
        say_conflicts(f"{log} holds a merge that no driver saw. Run `anvil-merge reconcile`.", result.conflicts)
    if result.survivor:
        remedy = f"Run `anvil-merge migrate --git-events --from {shown(result.survivor)}` to bring its events in."
        say(f"git replaced this clone's own {log} with the tracked one. Yours is kept.", [remedy])


def _pre_commit(repo: Repo) -> int:
    from anvil_merge.git.gate import check_staged

    code = 0
    for folder, findings, damage, vanished in check_staged(repo):
        log = shown(folder.log)
        if damage:
            lines = [f"{path}: line {found.number} {found.reason}." for path, found in damage[:20]]
            code = say("the log is broken.", [*lines, f"Run `anvil-merge repair`, then `git add {log}`."])
        if vanished and not os.environ.get(ALLOW_DROP):
            lines = [f"{event.id} {event.action} by {event.actor}" for event in vanished[:20]]
            lines.append("To bring them back, run `anvil-merge repair --since HEAD` and stage the log.")
            lines.append(f"If you mean to drop them, commit with {ALLOW_DROP}=1 in the environment.")
            code = say(f"this commit would drop {count(len(vanished), 'event')} from {log}.", lines)
        if findings:
            code = say(f"this commit would put {count(len(findings), 'secret')} in git.", finding_lines(findings))
            if not damage:
                _scrub(folder)
    return code


def _scrub(folder: Folder) -> None:
    from anvil_merge.upkeep.scrub import scrub

    try:
        scrub(folder, wait=0)
    except Busy:
        say("the log is in use, so it was not scrubbed. Run `anvil-merge scrub`.")
    except Refusal as refusal:
        say(str(refusal), [FALSE_ALARM])
    else:
        say(f"the working log is scrubbed. Run `git add {shown(folder.path)}` and commit again.", [FALSE_ALARM])


def _pre_push(repo: Repo, remote: str) -> int:
    from anvil_merge.git.gate import check_commits, outgoing

    updates = sys.stdin.read()
    if sent := os.environ.get("PRE_COMMIT_TO_REF") or os.environ.get("PRE_COMMIT_LOCAL_BRANCH"):
        updates += f"\n- {sent} - 0"  # the pre-commit framework reads stdin itself, and passes this on instead
    revisions = outgoing(repo, remote, updates)
    findings = check_commits(repo, revisions) if revisions else []
    if not findings:
        return 0
    oldest = repo.ask("merge-base", "--octopus", *{found.where.partition(":")[0] for found in findings})[:12]
    undo = f"git reset --soft {oldest}~" if repo.commit(f"{oldest}~") else "git update-ref -d HEAD"
    steps = [
        "Rotate each secret: it is in this clone's history.",
        f"Then, on that branch, clean the unpushed commits: {undo}; anvil-merge scrub; git add -u; git commit",
        FALSE_ALARM,
    ]
    return say(f"this push would publish {count(len(findings), 'secret')}.", [*finding_lines(findings), *steps])
