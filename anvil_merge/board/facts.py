"""What the board shows, read from one view of the whole clone. Its limits keep the page small and quick."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from itertools import chain, groupby, islice, zip_longest
from typing import NamedTuple, TypeVar

from anvil_merge.board import dependencies, timeline
from anvil_merge.board.dependencies import Graph
from anvil_merge.board.timeline import Stint, Timeline
from anvil_merge.log.actors import Names, machine_names
from anvil_merge.queries import attempts, details, status_everywhere
from anvil_merge.queries.availability import Availability, Hindrance
from anvil_merge.results import Need, NeedKind, Note, Standing, Status, TaskRow, Waiting
from anvil_merge.state.statuses import ENDED, TaskStatus, rank_of
from anvil_merge.storage.elsewhere import merged_view
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.store import LogStore
from anvil_merge.wording import count

T = TypeVar("T")

MOST_NEEDS = 50  # of one kind
MOST_CARDS = 400  # in one column
MOST_SHEETS = 150
MOST_ENTRIES = 5  # of a sheet's notes, and of its attempts


class Column(StrEnum):
    BLOCKED = "blocked"
    READY = "ready"
    IN_PROGRESS = "in progress"
    IN_REVIEW = "in review"
    NOT_MERGED = "not merged"
    DONE = "done"


class Sheet(NamedTuple):
    """What a task opens to, besides its card and attempts."""

    description: str
    notes: list[Note]


class Board(NamedTuple):
    project: str
    now: datetime
    shared: Standing | None
    notices: list[str]
    needs: dict[str, list[Need]]  # by kind
    need_count: int
    tasks: dict[str, TaskRow]
    features: dict[str, str]  # their titles
    column_of: dict[str, Column]
    cards: dict[Column, list[TaskRow]]
    totals: dict[Column, int]  # with the tasks that have no card
    obstacles: dict[str, str]  # why each blocked task cannot be started
    stints: dict[str, list[Stint]]  # by task
    sheets: dict[str, Sheet]
    names: Names
    machines: dict[str, str]  # by device
    timeline: Timeline
    graph: Graph
    left_out: list[str]


def gather(store: LogStore, view: Projection, now: datetime) -> Board:
    with merged_view.look(store) as elsewhere:
        status = status_everywhere.with_places(store, view, elsewhere, False, now)
        waiting = Availability(store, view, view.state, elsewhere, now).survey()["waiting"]
        return _board(elsewhere.view or view, status, waiting, now)


def _board(view: Projection, status: Status, waiting: list[Waiting], now: datetime) -> Board:
    tasks = {task["id"]: task for task in status["tasks"]}
    obstacles = {row["id"]: _obstacle(row, tasks) for row in waiting if row["id"] in tasks}
    all_needs = {kind: list(group) for kind, group in groupby(status["needs_you"], key=lambda need: need["kind"])}
    needs = {kind: group[:MOST_NEEDS] for kind, group in all_needs.items()}
    unmerged = {need["task_id"] for need in all_needs.get(NeedKind.NOT_MERGED, ())}
    column_of = {key: _column(task, key in unmerged, key in obstacles) for key, task in tasks.items()}
    graph = dependencies.graph([task for key, task in tasks.items() if column_of[key] != Column.DONE])

    columns: dict[Column, list[TaskRow]] = {column: [] for column in Column}
    for task in _in_order(view, tasks):
        columns[column_of[task["id"]]].append(task)
    # What another part of the page names keeps its card, as the filters go by cards.
    named = [need["task_id"] for need in _in_turn(needs.values()) if need["task_id"]]
    pinned = {*named, *(node.task["id"] for node in graph.nodes)}
    cards = {
        column: [task for rank, task in enumerate(rows) if rank < MOST_CARDS or task["id"] in pinned]
        for column, rows in columns.items()
    }
    by_interest = chain(
        cards[Column.IN_PROGRESS][: MOST_SHEETS // 2], _in_turn([map(tasks.get, named), *cards.values()])
    )
    with_sheets = list(islice(dict.fromkeys(task["id"] for task in by_interest if task), MOST_SHEETS))

    under_way = [task["id"] for column in (Column.IN_REVIEW, Column.NOT_MERGED) for task in cards[column]]
    tried = attempts.of_tasks(view, {*timeline.recent_tasks(view), *with_sheets, *under_way}, with_notes=False)
    stints = timeline.stints_of(view, {key: own for key, own in tried.items() if key in tasks}, now)
    stints_by_task = defaultdict(list)
    for stint in stints:
        stints_by_task[stint.task_id].append(stint)
    agents = [stint.agent for stint in sorted(stints, key=lambda stint: stint.start)]
    board = Board(
        project=view.value("SELECT name FROM projects") or "Tasks",
        now=now,
        shared=status.get("shared"),
        notices=status["notices"],
        needs=needs,
        need_count=len(status["needs_you"]),
        tasks=tasks,
        features={feature["id"]: feature["title"] for feature in status["features"]},
        column_of=column_of,
        cards=cards,
        totals={column: len(rows) for column, rows in columns.items()},
        obstacles=obstacles,
        stints=dict(stints_by_task),
        sheets={key: _sheet(view, key) for key in with_sheets},
        names=Names(agents),
        machines=machine_names(agents),
        timeline=timeline.timeline(stints, view.value("SELECT count(*) FROM claims"), now),
        graph=graph,
        left_out=[],
    )
    return board._replace(left_out=_left_out(board, bool(view.meta["compacted"])))


def _obstacle(row: Waiting, tasks: dict[str, TaskRow]) -> str:
    if row["cause"] == Hindrance.DEPENDENCY and (needed := tasks[row["id"]]["blocked_by"]):
        return f"Waits for {', '.join(tasks[key]['alias'] for key in needed)}"
    return f"It {row['reason']}"


def _column(task: TaskRow, is_unmerged: bool, has_obstacle: bool) -> Column:
    if task["status"] in ENDED:
        return Column.NOT_MERGED if is_unmerged else Column.DONE
    if task["status"] == TaskStatus.NEEDS_REVIEW:
        return Column.IN_REVIEW
    if task["holder"] and task["status"] != TaskStatus.BLOCKED:
        return Column.IN_PROGRESS
    return Column.BLOCKED if has_obstacle or task["blocked_by"] else Column.READY


def _in_order(view: Projection, tasks: dict[str, TaskRow]) -> list[TaskRow]:
    """Put the most urgent open tasks first, and then the done ones from the latest back."""
    query = "SELECT task_id, max(seq) FROM events INDEXED BY events_by_task GROUP BY task_id"
    last_event = dict(view.db.execute(query))

    def rank(task: TaskRow) -> tuple[bool, int]:
        if task["status"] in ENDED:
            return True, -last_event.get(task["id"], 0)
        return False, rank_of(task["priority"])

    return sorted(tasks.values(), key=rank)


def _in_turn(groups: Iterable[Iterable[T | None]]) -> Iterable[T]:
    """Take the first of each group, then the second of each, and so on."""
    return filter(None, chain.from_iterable(zip_longest(*groups)))


def _sheet(view: Projection, task_id: str) -> Sheet:
    task = view.state.tasks[task_id]
    assert task
    found = details.of_task(view, task)
    return Sheet(found["description"], found["notes"])


def _left_out(board: Board, is_compacted: bool) -> list[str]:
    cards = sum(map(len, board.cards.values()))
    numbers = [
        (board.need_count - sum(map(len, board.needs.values())), "later item", "under “Needs you”"),
        *(
            (board.totals[column] - len(shown), "card", f"under “{column.capitalize()}”, which no filter finds")
            for column, shown in board.cards.items()
        ),
        (cards - len(board.sheets), "task", "whose cards open without their description, attempts and notes"),
        (board.timeline.left_out, "earlier claim", "on the timeline"),
        (board.graph.left_out, "task", "in the picture of dependencies"),
    ]
    said = [f"{count(number, noun)} {where}" for number, noun, where in numbers if number]
    if is_compacted:
        said.append("the descriptions, notes and ends of claims that compaction has archived")
    return said
