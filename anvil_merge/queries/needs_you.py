"""What waits for a person: the list with which `status` and the board open."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from anvil_merge.results import Need, NeedKind, Status, TaskRow
from anvil_merge.state.fields import instant
from anvil_merge.state.model import Claim
from anvil_merge.state.statuses import ENDED, ClaimStatus, TaskStatus
from anvil_merge.storage.projection import Projection
from anvil_merge.wording import count, span

LEASE_WARNING = timedelta(minutes=15)
SILENCE = timedelta(hours=1)
MANY_ATTEMPTS = 3


def find(view: Projection, status: Status, now: datetime, branches: Mapping[str, str] | None = None) -> list[Need]:
    """List what waits for a person, by kind and then oldest first. `branches` gives the branch of each other place."""
    open_tasks = {task["id"]: task for task in status["tasks"] if task["status"] not in ENDED}
    needs = [
        *_submissions(view, open_tasks, now),
        *_unmerged(status["tasks"], branches or {}),
        *_claims(view, open_tasks, now),
        *_retried(view, open_tasks),
        *_set_aside(status, open_tasks),
        *_unpublished(status),
        *_paused(status),
    ]
    return sorted(needs, key=lambda need: (list(NeedKind).index(NeedKind(need["kind"])), instant(need["since"]) or now))


def command(verb: str, name: str, *options: str, program: str = "anvil-merge") -> str:
    """Spell a command about an id or branch, which any writer may have chosen, so that it is safe to paste."""
    return shlex.join(
        [program, verb, *options, "--", name] if name.startswith("-") else [program, verb, name, *options]
    )


def _need(kind: NeedKind, task: TaskRow | None, message: str, remedy: str, since: str = "") -> Need:
    key, alias, title = (task["id"], task["alias"], task["title"]) if task else ("", "", "")
    return Need(kind=kind.value, task_id=key, alias=alias, title=title, since=since, message=message, command=remedy)


def _age(timestamp: str, now: datetime) -> timedelta:
    return max(now - (instant(timestamp) or now), timedelta())


def _holder(task: TaskRow) -> str:
    return f"{task['holder']} on {task['machine']}" if task["machine"] else task["holder"] or "someone"


def _submissions(view: Projection, open_tasks: dict[str, TaskRow], now: datetime) -> Iterator[Need]:
    for task in open_tasks.values():
        if task["status"] == TaskStatus.NEEDS_REVIEW:
            query = "SELECT timestamp FROM events WHERE id = (SELECT event_id FROM evidence WHERE id = ?)"
            since = view.value(query, task["evidence_id"]) or ""  # compaction may have archived it
            when = f" {span(_age(since, now).total_seconds())} ago" if since else ""
            message = f"{_holder(task)} submitted it{when}"
            if task["landed"]:
                message += ", and it is merged, not reviewed"
            yield _need(NeedKind.REVIEW, task, message, command("review", task["id"], "--approve"), since)


def _unmerged(tasks: list[TaskRow], branches: Mapping[str, str]) -> Iterator[Need]:
    for task in tasks:
        if task["status"] == TaskStatus.DONE and task["place"] in branches:
            merge = command("merge", branches[task["place"]], program="git")
            yield _need(NeedKind.NOT_MERGED, task, f"approved in {task['place']}, and not merged here", merge)
        elif task["status"] == TaskStatus.DONE and task["landed"] is False:
            message = f"approved, not merged: {task['pr'] or task['branch'] or task['commit'][:12]}"
            yield _need(NeedKind.NOT_MERGED, task, message, command("show", task["id"]))


def _claims(view: Projection, open_tasks: dict[str, TaskRow], now: datetime) -> Iterator[Need]:
    """Yield at most one need for each active claim: its lease has ended, is about to, or its holder is silent."""
    active: list[Claim] = view.select(view.state.claims, f"status = '{ClaimStatus.ACTIVE}'")
    active = [claim for claim in active if claim.task_id in open_tasks]
    long_held = [claim for claim in active if not claim.has_expired(now) and _age(claim.created_at, now) >= SILENCE]
    last_writes = _last_writes(view, long_held)
    for claim in active:
        task = open_tasks[claim.task_id]
        # It names the claim, so that a command copied from an old page cannot release the next holder's.
        release, left = command("release", claim.id, "--force"), task["lease_seconds_left"]
        last_write = last_writes.get(claim.id, "")
        if left is not None and left <= 0:
            message = f"the lease of {_holder(task)} ended {span(-left)} ago"
            yield _need(NeedKind.LEASE_ENDED, task, message, release, claim.lease_expires_at)
        elif (silence := _age(last_write, now)) >= SILENCE:
            message = f"{_holder(task)} has written nothing for {span(silence.total_seconds())}"
            yield _need(NeedKind.SILENT, task, message, release, last_write)
        elif left is not None and left <= LEASE_WARNING.total_seconds():
            message = f"the lease of {_holder(task)} ends in {span(left)}, unless it is renewed there"
            renew = command("renew", claim.id, f"--actor={claim.claimed_by}")
            if view.state.dialect.anvil:  # which alone can renew its claims
                renew = command("renew", claim.id, f"--actor={claim.claimed_by}", program="anvil")
            yield _need(NeedKind.LEASE_ENDING, task, message, renew, claim.lease_expires_at)


def _last_writes(view: Projection, claims: list[Claim]) -> dict[str, str]:
    """Return when the holder of each claim last wrote anything, by claim.

    Events have no index by actor, so this walks back through them once, and no further than the oldest claim.
    """
    if not claims:
        return {}
    starts = [view.value("SELECT seq FROM events WHERE id = ?", claim.event_id) or 0 for claim in claims]
    query = """
        SELECT seq, actor || ' ' || device, timestamp FROM events WHERE seq BETWEEN ? AND ?
        AND actor || ' ' || device IN (SELECT value FROM json_each(?)) ORDER BY seq DESC LIMIT 1
    """
    holders = {claim.id: f"{claim.claimed_by} {claim.device}" for claim in claims}
    unseen, seen, seq = set(holders.values()), {}, view.value("SELECT max(seq) FROM events")
    while unseen and (row := view.db.execute(query, (min(starts), seq, json.dumps(list(unseen)))).fetchone()):
        seq, holder, seen[holder] = row
        unseen.remove(holder)
    # Of a claim that compaction has archived, all that is known is that its holder has not written since.
    compacted_at = view.value("SELECT timestamp FROM events ORDER BY seq LIMIT 1")
    return {
        claim.id: seen.get(holders[claim.id], claim.created_at if start else compacted_at)
        for claim, start in zip(claims, starts, strict=True)
    }


def _retried(view: Projection, open_tasks: dict[str, TaskRow]) -> Iterator[Need]:
    """Yield the tasks whose present or next attempt is at least the third. A claim that lost a race is no attempt."""
    query = "SELECT task_id FROM claims WHERE generation AND task_id IN (SELECT value FROM json_each(?))"
    for key, claims in Counter(key for (key,) in view.db.execute(query, [json.dumps(list(open_tasks))])).items():
        task = open_tasks[key]
        failed = claims - bool(task["holder"])
        if failed + 1 >= MANY_ATTEMPTS:
            message = f"{count(failed, 'attempt')} did not finish it"
            if task["holder"]:
                message += f"; {_holder(task)} has it now"
            yield _need(NeedKind.ATTEMPTS, task, message, command("show", key))


def _set_aside(status: Status, open_tasks: dict[str, TaskRow]) -> Iterator[Need]:
    """Yield one need for each claim with work that does not count. `conflicts` says what keeping it would undo."""
    for conflict in {conflict["claim_id"]: conflict for conflict in status["set_aside"]}.values():
        work = "submission" if conflict["action"] == "evidence.submitted" else "claim"
        message = f"a {work} of {conflict['actor']} does not count"
        if winner := conflict["winner"]:
            message += f", as the claim of {winner['claimed_by']} won"
        task = open_tasks.get(conflict["task_id"])
        yield _need(NeedKind.SET_ASIDE, task, message, "anvil-merge conflicts", conflict["timestamp"])


def _unpublished(status: Status) -> Iterator[Need]:
    if (shared := status.get("shared")) and shared["remote"] and shared["unpublished"]:
        message = f"{shared['remote']} lacks {count(shared['unpublished'], 'event')} of this clone"
        yield _need(NeedKind.UNPUBLISHED, None, message, "anvil-merge sync")


def _paused(status: Status) -> Iterator[Need]:
    if (shared := status.get("shared")) and shared["claims_paused"]:
        message = "the branch was restored. First run `sync --republish` in every other clone"
        yield _need(NeedKind.PAUSED, None, message, "anvil-merge sync --resume")
