"""`hook`, as the scripts in hooks/ call it. Each hook imports only what it uses."""

import os
import shlex
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from anvil_merge.cli.safe_printing import count, finding_lines, repair_advice, say
from anvil_merge.errors import Busy, Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.install.hook_repair import mend
from anvil_merge.log.log import Log
from anvil_merge.log.paths import is_log, shown
from anvil_merge.state.fields import BATCH
from anvil_merge.storage.layout import Folder

if TYPE_CHECKING:
    from anvil_merge.gates.commit_gate import Inspection
    from anvil_merge.log.event import Event
    from anvil_merge.secrets.scanner import Finding
    from anvil_merge.state.conflicts import Conflict

HOOKS = (
    "pre-commit",
    "pre-push",
    "post-merge",
    "post-checkout",
    "post-rewrite",
    "publish",
    "take-in",
    "clean",
    "smudge",
)
ALLOW_DROP = "ANVIL_MERGE_ALLOW_DROP"
ALLOW_STATE = "ANVIL_MERGE_ALLOW_STATE_PUSH"
FALSE_ALARM = "if one is a false alarm, run `anvil-merge allow FINGERPRINT`."
SET_ASIDE = "work of yours was set aside."
_MOST_LISTED = 20


def run(name: str, arguments: list[str]) -> int:
    repo = Repo(".") if os.path.exists(".git") else Repo.require(".")
    if name == "pre-commit":
        return _check_files(repo) if _is_run_by_hand() else _pre_commit(repo)
    if name == "pre-push":
        return _pre_push(repo, *arguments[:2])
    if name == "clean" and arguments:
        return _stand_in_for_hooks(repo, arguments[0])
    if name == "smudge" and arguments:
        from anvil_merge.storage import unmigrated_log

        unmigrated_log.protect(Folder(os.path.dirname(arguments[0])))
        return 0
    if name in ("publish", "take-in"):
        from anvil_merge.sync import push_and_fetch_hooks

        _say_each(
            push_and_fetch_hooks.on_push(repo.top) if name == "publish" else push_and_fetch_hooks.on_fetch(repo.top)
        )
        if name == "publish" and (line := mend(repo.top)):  # beside anvil, this may be the only code of ours that runs
            say(line)
        return 0
    if name == "post-merge":
        _report_drops(repo)
    for log in repo.logs("--cached"):
        try:
            with suppress(Busy):
                _refresh(Folder(os.path.dirname(log)), name)
        except (Refusal, OSError) as problem:
            say(str(problem))
    return 0


def _say_each(lines: list[str]) -> None:
    for line in lines:
        say(line)


def _event_lines(events: "list[Event]") -> list[str]:
    return [f"{event.id} {event.action} by {event.actor}" for event in events[:_MOST_LISTED]]


def _report_drops(repo: Repo) -> None:
    from anvil_merge.gates import dropped_events

    if gone := dropped_events.by_last_merge(repo):
        remedy = f"To bring them back, run `anvil-merge repair --since {repo.commit('HEAD^')[:12]}` and commit the log."
        say(f"this merge left out {count(len(gone), 'event')} of the other side.", [*_event_lines(gone), remedy])


def _refresh(folder: Folder, name: str) -> None:
    from anvil_merge.storage import store_lookup, unmigrated_log
    from anvil_merge.storage.tracked_store import TrackedStore
    from anvil_merge.upkeep.post_merge import LogCondition, refresh

    # Beside shared state a tracked log stays as it is, and the next sync takes in what it has gained.
    if not isinstance(store := store_lookup.find(folder.root), TrackedStore):
        return
    (outcome, conflicts), log = refresh(store, name), shown(folder.log)
    if outcome is LogCondition.RECONCILED:
        _say_conflicts(f"{log}: settled what the merge had left open. Commit the log.", conflicts)
        _say_each(store.reporter.take())
    elif outcome is LogCondition.UNSETTLED:
        _say_conflicts(f"{log} holds a merge that is not settled. Run `anvil-merge reconcile`.", conflicts)
    elif conflicts:
        _say_conflicts(SET_ASIDE, conflicts)
    if outcome is LogCondition.REPAIR_DUE:
        say(f"{log}: a plan undid an `anvil deps` edit or deleted a task. Run `anvil-merge reconcile`, and commit.")
    _say_each(unmigrated_log.notices(folder))


def _say_conflicts(heading: str, conflicts: "list[Conflict]") -> None:
    from anvil_merge.state import conflict_text

    say(heading, conflict_text.brief(conflicts))


def _watch_claims(folder: Folder, events: "list[Event]") -> None:
    """Warn of a claim that is taken elsewhere. Asking for news also makes sure that its loss will be news."""
    from anvil_merge.storage import store_lookup
    from anvil_merge.storage.elsewhere.taken_claim_warning import taken_claims
    from anvil_merge.upkeep.post_merge import news

    if not (store := store_lookup.in_worktree(folder)).has_other_versions:
        return
    _say_each(taken_claims(store, events))
    with suppress(Refusal, OSError):  # neither may fail a commit that the gate has passed
        if conflicts := news(store):
            _say_conflicts(SET_ASIDE, conflicts)


def _under_framework() -> bool:
    """Tell whether a hook manager runs us. The pre-commit framework and prek set this for the hooks in their config."""
    return bool(os.environ.get("PRE_COMMIT"))


def _is_run_by_hand() -> bool:
    """Tell whether a person ran the hook.

    `pre-commit run` makes no commit, and git names the index to the hooks of one.
    """
    return _under_framework() and "GIT_INDEX_FILE" not in os.environ


def _check_files(repo: Repo) -> int:
    """Judge a range of commits under `pre-commit run --from-ref`, and else all that is tracked."""
    from anvil_merge.gates import push_gate
    from anvil_merge.install import installer
    from anvil_merge.storage.secret_policy import policy_of
    from anvil_merge.upkeep.scan import scan_project

    if start := os.environ.get("PRE_COMMIT_FROM_REF"):
        end = os.environ.get("PRE_COMMIT_TO_REF") or "HEAD"
        found = push_gate.check_commits(repo, ["--end-of-options", f"{start}..{end}"], [end])
    elif code := _pre_commit(repo):
        return code
    else:
        projects = installer.projects(repo, "--cached")
        found = [finding for folder in projects for finding in scan_project(folder, policy_of(folder))]
    if not found:
        return 0
    say(f"found {count(len(found), 'secret')}.", finding_lines(found))
    say("`anvil-merge scrub` takes a secret out of events that are not committed. Rotate one that is.")
    return say(FALSE_ALARM)


def _pre_commit(repo: Repo) -> int:
    from anvil_merge.gates.commit_gate import check

    inspection = check(repo)
    codes = [_refuse_damage(inspection), _refuse_drops(inspection), _refuse_secrets(repo, inspection)]
    if any(codes):
        return 1
    for folder, events in inspection.added:
        if any(event.action == BATCH for event in events) and _refuse_losses_to_a_plan(folder):
            return 1
        # Our own `claim` has looked at the clone's other worktrees and branches already, and anvil's has not.
        if any(event.action == "claim.created" for event in events) and Log.opening_of(folder.log).is_anvils:
            _watch_claims(folder, events)
    if line := mend(repo.top):  # `git lfs update --force`, for one, replaces pre-push and leaves this hook
        say(line)
    return 0


def _refuse_losses_to_a_plan(folder: Folder) -> int:
    from anvil_merge.storage import anvil_plan_repairs, store_lookup

    store = store_lookup.in_worktree(folder)
    if folder.is_frozen or not store.exists or not store.query(anvil_plan_repairs.due):
        return 0
    remedy = f"Run `anvil-merge reconcile && git add {shlex.quote(shown(folder.log))}`, and commit again."
    return say("this plan undoes an `anvil deps` edit, or deletes a task that it never knew.", [remedy])


def _stand_in_for_hooks(repo: Repo, path: str) -> int:
    """Put undone hooks back. The git command that is reading the log has missed them, so it must get no secret."""
    from anvil_merge.gates.commit_gate import in_working_files
    from anvil_merge.upkeep.scan import documents_of

    if line := mend(repo.top):
        say(line)
    documents = list(map(repo.relative, documents_of(Folder.of(repo.top, path))))
    if not (found := in_working_files(repo, path, documents)):
        return 0
    say(f"git started without our hooks, and the project has {count(len(found), 'new secret')}.", finding_lines(found))
    say("run `anvil-merge scrub`, take any secret that it leaves out of its file, and run your git command again.")
    return say(FALSE_ALARM)


def _refuse_damage(inspection: "Inspection") -> int:
    if not inspection.damage:
        return 0
    lines = [f"{path}: line {found.number} {found.reason}." for path, found in inspection.damage[:_MOST_LISTED]]
    return say("the log is broken.", [*lines, repair_advice(inspection.damage[0][0])])


def _refuse_drops(inspection: "Inspection") -> int:
    if inspection.unstaged:
        paths = shlex.join(map(shown, inspection.unstaged))
        return say(f"not all of the log is staged. Run `git add {paths}` and commit again.")
    if not inspection.vanished or os.environ.get(ALLOW_DROP):
        return 0
    lines = _event_lines(inspection.vanished)
    lines.append("To bring them back, run `anvil-merge repair --since HEAD` and stage the log.")
    lines.append(f"If you mean to drop them, commit with {ALLOW_DROP}=1 in the environment.")
    return say(f"this commit would drop {count(len(inspection.vanished), 'event')} from the log.", lines)


def _refuse_secrets(repo: Repo, inspection: "Inspection") -> int:
    found = [finding for _, finding in inspection.findings]
    if not found:
        return 0
    say(f"this commit would put {count(len(found), 'secret')} in git.", finding_lines(found))
    for path in {folder.path for folder, finding in inspection.findings if finding.event_id and not inspection.damage}:
        _scrub(Folder(path))
    _name_other_copies(repo, found)
    if not all(finding.event_id for finding in found):
        say("take each secret that is not in an event out of its file, and stage it again. For a PRD, `scrub` does so.")
    return say(FALSE_ALARM)


def _name_other_copies(repo: Repo, found: "list[Finding]") -> None:
    from anvil_merge.gates import document_secrets

    in_events = [finding for finding in found if finding.event_id]
    for path in document_secrets.still_staged(repo, in_events):
        if not is_log(path):
            say(f"the staged {path} still holds such a secret. See that the file is clean, and stage it again.")


def _scrub(folder: Folder) -> None:
    if not os.path.exists(folder.log):
        say(f"{shown(folder.log)} is not checked out. Check it out, and commit again.")
        return
    if _under_framework():  # it stashes unstaged changes while we run, and rolls back ours if they collide
        say(f"run `anvil-merge scrub && git add {shlex.quote(shown(folder.path))}`, and commit again.")
        return
    from anvil_merge.cli.scrub_text import rewritten_lines
    from anvil_merge.storage import store_lookup
    from anvil_merge.upkeep.scrub import scrub

    try:
        result = scrub(store_lookup.in_worktree(folder), wait=0)
    except Busy:
        say("the log is in use, so it was not scrubbed. Run `anvil-merge scrub`.")
    except Refusal as refusal:
        say(str(refusal))
    else:
        outside = [path for path in result.files if not path.startswith(folder.path + os.sep)]
        stage = shlex.join(["git", "add", *map(shown, [folder.path, *outside])])
        say(f"the working log is scrubbed. Run `{stage}` and commit again.", rewritten_lines(result))


def _pre_push(repo: Repo, remote: str = "", url: str = "") -> int:
    from anvil_merge.gates import state_push_guard
    from anvil_merge.gates.commits_on_remote import Destination
    from anvil_merge.gates.push_gate import check_push, updates_in, way_out

    updates, environment = sys.stdin.read(), os.environ
    if remote and not environment.get(ALLOW_STATE) and (why := state_push_guard.objection(repo, remote, url, updates)):
        return say(why, [f"If you mean to do that, push with {ALLOW_STATE}=1 in the environment."])
    if not remote:  # the pre-commit framework reads stdin itself, and passes this on instead
        remote, url = environment.get("PRE_COMMIT_REMOTE_NAME", "origin"), environment.get("PRE_COMMIT_REMOTE_URL", "")
        if sent := environment.get("PRE_COMMIT_TO_REF") or environment.get("PRE_COMMIT_LOCAL_BRANCH"):
            updates += f"\n{environment.get('PRE_COMMIT_LOCAL_BRANCH', 'HEAD')} {sent} - 0"
    leaks = check_push(repo, Destination(repo, remote, url), updates_in(updates))
    for update, found in leaks.items():
        steps = ["Rotate each secret: it is in this clone's history.", way_out(repo, update, found)]
        say(f"this push would publish {count(len(found), 'secret')}.", [*finding_lines(found), *steps])
    return say(FALSE_ALARM) if leaks else 0
