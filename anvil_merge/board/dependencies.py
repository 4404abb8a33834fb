"""The open tasks' dependencies: the longest chain, the tasks that hold up the most, and a layout for the picture."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import count, pairwise
from typing import NamedTuple

from anvil_merge.results import TaskRow

MOST_NODES = 50
MOST_BOTTLENECKS = 5
NODE_WIDTH, NODE_HEIGHT, COLUMN_GAP, ROW_GAP = 164, 46, 36, 14  # in pixels


class Node(NamedTuple):
    task: TaskRow
    x: int
    y: int
    on_chain: bool


class Edge(NamedTuple):
    path: str  # in SVG's syntax
    on_chain: bool


class Graph(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]
    width: int
    height: int
    chain: list[TaskRow]  # the longest, from the task that can be done first
    bottlenecks: list[tuple[TaskRow, int]]  # with the number of tasks that wait for each, directly or not
    cyclic: list[TaskRow]  # in a cycle, or waiting for one. They are not drawn.
    left_out: int


def graph(open_tasks: list[TaskRow]) -> Graph:
    tasks = {task["id"]: task for task in open_tasks}
    needs = {key: [other for other in task["blocked_by"] if other in tasks] for key, task in tasks.items()}
    linked = {key: needed for key, needed in needs.items() if needed}
    order = _in_order(linked)
    chain = _longest_chain(order, needs)
    waiting = _count_waiting(order, needs)
    by_weight = sorted(order, key=lambda key: -waiting[key])

    drawn = list(dict.fromkeys([*chain, *_heaviest_paths(by_weight, needs)]))[:MOST_NODES]
    places = _place(drawn, order, needs, chain)
    links = set(pairwise(chain))
    return Graph(
        nodes=[Node(tasks[key], x, y, key in chain) for key, (x, y) in places.items()],
        edges=[
            Edge(_path(places[needed], places[key]), (needed, key) in links)
            for key in places
            for needed in needs[key]
            if needed in places
        ],
        width=max((x for x, _ in places.values()), default=0) + NODE_WIDTH,
        height=max((y for _, y in places.values()), default=0) + NODE_HEIGHT + ROW_GAP,
        chain=[tasks[key] for key in chain],
        bottlenecks=[(tasks[key], waiting[key]) for key in by_weight[:MOST_BOTTLENECKS] if waiting[key]],
        cyclic=[tasks[key] for key in linked if key not in waiting],
        left_out=len(order) - len(drawn),
    )


def _in_order(needs: dict[str, list[str]]) -> list[str]:
    """Order tasks so that each follows what it needs. A merge can make a cycle: what waits for one is left out."""
    sorter = TopologicalSorter(needs)
    with suppress(CycleError):
        sorter.prepare()
    order: list[str] = []
    while ready := sorter.get_ready():
        order += ready
        sorter.done(*ready)
    return order


def _longest_chain(order: list[str], needs: dict[str, list[str]]) -> list[str]:
    depth: dict[str, int] = {}
    for key in order:
        depth[key] = 1 + max((depth[needed] for needed in needs[key]), default=0)
    chain, candidates = [], order
    while candidates:
        chain.append(max(candidates, key=depth.__getitem__))
        candidates = needs[chain[-1]]
    return chain[::-1]


def _count_waiting(order: list[str], needs: dict[str, list[str]]) -> dict[str, int]:
    """Count the tasks that wait for each. A set of tasks is the bits of an integer, which keeps thousands quick."""
    waiting = dict.fromkeys(order, 0)
    for bit, key in enumerate(reversed(order)):
        for needed in needs[key]:
            waiting[needed] |= waiting[key] | 1 << bit
    return {key: bits.bit_count() for key, bits in waiting.items()}


def _heaviest_paths(by_weight: list[str], needs: dict[str, list[str]]) -> Iterator[str]:
    """Yield each task, heaviest first, with a path of those that wait for it. So a part of a graph still has edges."""
    heaviest_dependent = {needed: key for key in reversed(by_weight) for needed in needs[key]}
    seen: set[str] = set()
    for key in by_weight:
        while key and key not in seen:
            yield key
            seen.add(key)
            key = heaviest_dependent.get(key, "")


def _place(
    drawn: list[str], order: list[str], needs: dict[str, list[str]], chain: list[str]
) -> dict[str, tuple[int, int]]:
    """Put each task to the right of what it needs, and in a free row near it. The chain has the top row."""
    columns: dict[str, int] = {}
    for key in filter(set(drawn).__contains__, order):
        columns[key] = max((columns[needed] + 1 for needed in needs[key] if needed in columns), default=0)
    rows: dict[str, int] = {}
    taken: dict[int, set[int]] = defaultdict(lambda: {0})
    for key in sorted(drawn, key=columns.__getitem__):
        near = min((rows[needed] for needed in needs[key] if needed in rows), default=0)
        rows[key] = 0 if key in chain else next(row for row in count(near) if row not in taken[columns[key]])
        taken[columns[key]].add(rows[key])
    return {key: (columns[key] * (NODE_WIDTH + COLUMN_GAP), rows[key] * (NODE_HEIGHT + ROW_GAP)) for key in rows}


def _path(source: tuple[int, int], target: tuple[int, int]) -> str:
    """Join two nodes. An edge that skips a column runs between two rows, so that it passes behind no node."""
    start_x, start_y = source[0] + NODE_WIDTH, source[1] + NODE_HEIGHT // 2
    end_x, end_y = target[0], target[1] + NODE_HEIGHT // 2

    def bend(x: int, y: int, to_y: int) -> str:
        return f"C{x + COLUMN_GAP // 2} {y} {x + COLUMN_GAP // 3} {to_y} {x + COLUMN_GAP - 6} {to_y}h6"

    if end_x - start_x == COLUMN_GAP:
        return f"M{start_x} {start_y}{bend(start_x, start_y, end_y)}"
    gutter, last_gap = source[1] + NODE_HEIGHT + ROW_GAP // 2, end_x - COLUMN_GAP
    return f"M{start_x} {start_y}{bend(start_x, start_y, gutter)}H{last_gap}{bend(last_gap, gutter, end_y)}"
