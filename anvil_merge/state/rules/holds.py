"""Starting and ending a claim, and the files and conflict groups that it holds meanwhile."""

from collections.abc import Iterator

from anvil_merge.state.model import HELD, Claim, Names, Roster, State, Task


def start(state: State, claim: Claim, task: Task) -> None:
    state.claims.put(claim)
    state.tasks.put(task._replace(status="claimed", claim_id=claim.id))
    take(state, claim, task)


def end(state: State, claim: Claim, status: str) -> None:
    """End an active claim, and make its task ready again."""
    task = state.tasks[claim.task_id]
    assert task, "a claimed task cannot be deleted"
    let_go(state, claim, task)
    state.claims.put(claim._replace(status=status))
    if task.status in HELD:
        state.tasks.put(task._replace(status="ready"))


def take(state: State, claim: Claim, task: Task) -> None:
    for key in _keys(claim.files, task):
        held = state.holds[key]
        state.holds.put(Roster(key, (*held.members, claim.id) if held else (claim.id,)))


def let_go(state: State, claim: Claim, task: Task) -> None:
    for key in _keys(claim.files, task):
        held = state.holds[key]
        if held and len(held.members) > 1:
            state.holds.put(Roster(key, tuple(member for member in held.members if member != claim.id)))
        else:
            state.holds.remove(key)


def overlaps(state: State, files: Names, task: Task) -> Iterator[tuple[str, Claim]]:
    """Yield what a claim on this task would share with active claims on other tasks."""
    for key in _keys(files, task):
        if held := state.holds[key]:
            for claim_id in held.members:
                if (other := state.claims[claim_id]) and other.task_id != task.id:
                    yield key, other


def clashes(key: str, other: Claim, actor: str, force: bool) -> bool:
    """One actor may hold a file twice, and force overrides any overlap, except with a bundle."""
    return bool(other.bundle_claim_id) or not (force or (key.startswith("file") and other.claimed_by == actor))


def _keys(files: Names, task: Task) -> dict[str, None]:
    keys = {f"file {path}": None for path in files}
    return keys | {f"conflict group {name}": None for name in task.conflict_groups} if task.conflict_groups else keys
