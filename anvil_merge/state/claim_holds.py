"""Starting and ending a claim, and the files and conflict groups that it holds meanwhile.

The `holds` table lists the active claims on each file or group. One actor may have thousands on one file, so those
form a stack: the list has only the newest, and each points to the one below it.
"""

from collections.abc import Iterator

from anvil_merge.log.actors import Actor
from anvil_merge.state.model import Bundle, Claim, Index, Names, State, Task
from anvil_merge.state.statuses import CLOSED_BUNDLE, HELD, BundleStatus, ClaimStatus, TaskStatus

_FILE, _GROUP = "file ", "conflict group "


def start(state: State, claim: Claim, task: Task) -> None:
    state.claims.put(claim)
    state.tasks.put(task._replace(status=TaskStatus.CLAIMED, claim_id=claim.id))
    for key in _keys(claim.files, task.conflict_groups):
        _take(state, key, claim)


def end(state: State, claim: Claim, status: ClaimStatus, event_id: str) -> None:
    """End an active claim, and make its task ready again."""
    task = state.tasks[claim.task_id]
    assert task, "a claimed task cannot be deleted"
    let_go(state, claim, task)
    state.claims.put(claim._replace(status=status, ended_by=event_id))
    if task.status in HELD:
        state.tasks.put(task._replace(status=TaskStatus.READY))


def let_go(state: State, claim: Claim, task: Task) -> None:
    for key in _keys(claim.files, task.conflict_groups):
        _drop(state, key, claim)


def regroup(state: State, claim: Claim, old: Task, new: Task) -> None:
    """Move an active claim from its task's old conflict groups to the new ones.

    A claim's files are its own, but its conflict groups are its task's, which a plan can change.
    """
    for key in _keys((), old.conflict_groups):
        _drop(state, key, claim)
    for key in _keys((), new.conflict_groups):
        _take(state, key, claim)


def overlaps(state: State, files: Names, task: Task) -> Iterator[tuple[str, Claim]]:
    """Yield what a claim on this task would share with active claims on other tasks."""
    for key, top in _tops(state, files, task):
        yield from ((key, other) for other in _stack(state, key, top) if other.task_id != task.id)


def clashing(state: State, files: Names, task: Task, actor: Actor, force: bool) -> Iterator[tuple[str, Claim]]:
    """Yield the overlaps that stand in this actor's way."""
    for key, top in _tops(state, files, task):
        if clashes(key, top, actor, force):
            yield from ((key, other) for other in _stack(state, key, top) if other.task_id != task.id)


def clashes(key: str, other: Claim, actor: Actor, force: bool) -> bool:
    """Tell whether another claim on a file or group stands in an actor's way.

    One actor may hold a file twice, and force overrides any overlap, except with a bundle.
    """
    if other.bundle_claim_id:
        return True
    return not force and not (key.startswith(_FILE) and other.holder.same_as(actor))


def _keys(files: Names, groups: Names) -> dict[str, None]:
    return dict.fromkeys([*(_FILE + path for path in files), *(_GROUP + name for name in groups)])


def _tops(state: State, files: Names, task: Task) -> Iterator[tuple[str, Claim]]:
    for key in _keys(files, task.conflict_groups):
        if entry := state.holds[key]:
            yield from ((key, top) for claim_id in entry.members if (top := state.claims[claim_id]))


def _link(key: str, claim_id: str) -> str:
    return f"below {claim_id} on {key}"


def _stack(state: State, key: str, top: Claim) -> Iterator[Claim]:
    claim: Claim | None = top
    while claim:
        if claim.status == ClaimStatus.ACTIVE:
            yield claim
        link = state.holds[_link(key, claim.id)]
        claim = state.claims[link.members[0]] if link else None


def _take(state: State, key: str, claim: Claim) -> None:
    entry = state.holds[key]
    members = entry.members if entry else ()
    if members and key.startswith(_FILE) and (top := _own_top(state, members, claim)):
        state.holds.put(Index(_link(key, claim.id), (top,)))
        members = tuple(member for member in members if member != top)
    state.holds.put(Index(key, (*members, claim.id)))


def _own_top(state: State, members: Names, claim: Claim) -> str:
    def owner(one: Claim) -> tuple[str, str, str]:
        return one.claimed_by, one.device, one.bundle_claim_id

    return next((key for key in members if (other := state.claims[key]) and owner(other) == owner(claim)), "")


def _drop(state: State, key: str, claim: Claim) -> None:
    """Take a claim off a file or group.

    A claim that ends inside a stack stays there until those above it have ended.
    """
    entry = state.holds[key]
    if not entry or claim.id not in entry.members:
        return
    members, below = [member for member in entry.members if member != claim.id], claim.id
    while link := state.holds[_link(key, below)]:
        state.holds.remove(link.id)
        below = link.members[0]
        if (other := state.claims[below]) and other.status == ClaimStatus.ACTIVE:
            members.append(below)
            break
    if members:
        state.holds.put(Index(key, tuple(members)))
    else:
        state.holds.remove(key)


def open_bundle(state: State, task: Task, *also_closed: BundleStatus) -> Bundle | None:
    for bundle_id in task.bundles:
        if (bundle := state.bundles[bundle_id]) and bundle.status not in (*CLOSED_BUNDLE, *also_closed):
            return bundle
    return None
