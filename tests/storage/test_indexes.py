"""The queries that every claim makes use an index, so that a claim costs no more as finished tasks pile up."""

import sqlite3
from contextlib import closing

import pytest

from anvil_merge.queries import rework_notices
from anvil_merge.state.statuses import OPEN_IN_SQL
from anvil_merge.storage import projection_schema


@pytest.mark.parametrize(
    "query, indexes",
    [
        (f"SELECT * FROM tasks WHERE {OPEN_IN_SQL}", ["open_tasks"]),
        (rework_notices._ENDINGS, ["rejected_evidence", "claims_given_up"]),
    ],
    ids=["open tasks", "endings"],
)
def test_a_query_uses_its_partial_indexes(query, indexes):
    with closing(sqlite3.connect(":memory:")) as db:
        projection_schema.create(db)
        db.executescript(projection_schema.INDEXES)
        plan = str(db.execute(f"EXPLAIN QUERY PLAN {query}", [""] * query.count("?")).fetchall())
    assert [name for name in indexes if name in plan] == indexes
