"""How a golden project is kept in this repository, and what is observed of it.

A leading dot is spelled `dot-`, so that neither git nor our own gate obeys the project's `.gitignore` or takes it for a
live project. A made-up token is spelled `@TOKEN@`. Unpacking gives back the bytes that the release wrote.
"""

import hashlib
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from anvil_merge.api import Project

PLACEHOLDER = b"@TOKEN@"
TOKEN = "gh" + "p_" + "".join(chr(ord("Aa"[byte % 2]) + byte % 26) for byte in hashlib.sha512(b"golden").digest()[:36])
MECHANICAL = ("meta", "events", "blocks", "undo")  # tables that are not state


def pack(root, target):
    """Copy all of `.anvil` but the databases, which are disposable, and anvil's own by-products."""
    for path in (root / ".anvil").rglob("*"):
        name = path.relative_to(root)
        if path.is_file() and not name.parts[1].startswith(("state.db", "merge.db", "packets", "proofs", "audit")):
            packed = target.joinpath(*(f"dot-{part[1:]}" if part[0] == "." else part for part in name.parts))
            packed.parent.mkdir(parents=True, exist_ok=True)
            data = path.read_bytes().replace(TOKEN.encode(), PLACEHOLDER)
            packed.write_bytes(without_comments(data) if path.name == "config.yaml" else data)


def without_comments(config):
    """anvil fills its config with its own prose."""
    return re.sub(rb"(?m)^ *(#.*)?\n", b"", config)


def unpack(source, root):
    for packed in (source / "dot-anvil").rglob("*"):
        if packed.is_file():
            path = root / str(packed.relative_to(source)).replace("dot-", ".")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(packed.read_bytes().replace(PLACEHOLDER, TOKEN.encode()))


def observe(root):
    """Return what the API says of a project. The words of a reason are left out, as a release may change them."""
    project = Project(root, "reader")
    conflicts = [
        {key: found[key] for key in ("event_id", "action", "actor", "task_id", "claim_id", "winner")}
        for found in project.conflicts()
    ]
    events = [
        {
            "id": event["id"],
            "action": event["action"],
            "counts": not event["suppressed"],
            "carrier": event["carrier_id"],
        }
        for event in project.log()
    ]
    return json.loads(json.dumps({"status": project.status(), "conflicts": conflicts, "events": events}))


def tables(root):
    """Return the rows of the projection's tables, by table and id."""
    Project(root, "reader").status()
    folder = Path(root, ".anvil")
    path = folder / "merge.db" if (folder / "merge.db").exists() else folder / "state.db"
    with closing(sqlite3.connect(path)) as db:
        db.row_factory = sqlite3.Row
        names = [row["name"] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1")]
        return {
            name: {row[0]: dict(row) for row in db.execute(f"SELECT * FROM {name} ORDER BY 1")}
            for name in names
            if name not in MECHANICAL
        }
