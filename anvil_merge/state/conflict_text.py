"""Conflicts in words, for the merge driver, the hooks and the commands alike."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from anvil_merge.log.actors import Actor, Names
from anvil_merge.log.event import readable_time
from anvil_merge.state.conflicts import Conflict

MOST = 40  # in a report that nobody asked for


def lines(conflicts: Iterable[Conflict]) -> Iterator[str]:
    """Yield a heading for each task, and under it a sentence for each conflict, and what can be done."""
    given: set[str] = set()
    for heading, group in groupby(conflicts, _heading):
        yield heading
        for conflict in group:
            yield f"  {sentence(conflict)}"
            advice = [line for line in _advice(conflict) if line not in given]
            given.update(advice)
            yield from (f"    {line}" for line in advice)


def brief(conflicts: list[Conflict]) -> list[str]:
    found = list(lines(conflicts[:MOST]))
    if len(conflicts) > MOST:
        found.append(f"and {len(conflicts) - MOST:,} more. `anvil-merge conflicts` lists them all.")
    return found


def notices(conflicts: list[Conflict]) -> list[str]:
    """Return a message for each conflict that can be read on its own."""
    found = [" ".join([f"{_heading(one)}: {sentence(one)}", *_advice(one)]) for one in conflicts[:MOST]]
    if len(conflicts) > MOST:
        found.append(f"{len(conflicts) - MOST:,} more events were set aside. `anvil-merge conflicts` lists them all.")
    return found


def sentence(conflict: Conflict) -> str:
    loser, when = Actor(conflict["actor"], conflict["device"], conflict["device_label"]), conflict["timestamp"]
    if winner := conflict["winner"]:
        name = Names([loser, Actor(winner["claimed_by"], winner["device"], winner["device_label"])]).of(loser)
        return f"{name}'s claim {conflict['claim_id']} ({readable_time(when)}) is superseded: {conflict['reason']}."
    what = f"{conflict['action']} {conflict['event_id']} ({readable_time(when)})"
    return f"{loser.name}'s {what} is set aside: {conflict['reason']}."


def what_keeping_undoes(conflict: Conflict) -> str:
    if conflict["undoes_accepted_work"]:
        return "undo that accepted work"
    if winner := conflict["winner"]:
        return f"set aside {winner['claimed_by']}'s claim and any work submitted under it"
    return "set aside whatever is in its way"


def _heading(conflict: Conflict) -> str:
    if conflict["task_title"]:
        return f'{conflict["task_id"]} "{conflict["task_title"]}"'
    return conflict["task_id"] or "The plan"


def _advice(conflict: Conflict) -> Iterator[str]:
    if conflict["keep"]:
        if conflict["winner"]:
            yield f"{conflict['actor']} should stop work on it, and take another task."
        yield f"A lead may overrule this with `{conflict['keep']}`, which would {what_keeping_undoes(conflict)}."
    if conflict["remedy"]:
        yield conflict["remedy"]
