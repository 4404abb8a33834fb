"""How a golden machine is kept: a folder of clones, remotes and home folders, with all that git and we stored there.

It is one JSON file, with an entry for each path. Whatever depends on the folder's place is a placeholder, such as
`@ROOT@`. Logs keep their bytes, as ids and checksums cover them. Databases are kept as SQL.
"""

import base64
import hashlib
import json
import os
import sqlite3
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

from golden.packing import observe, without_comments

from anvil_merge.api import Project

DEVICE = "golden"  # for ANVIL_MERGE_DEVICE, as the file that holds a device's id is named after the machine
LAPTOP = "ann-home/ann"  # the clone beside which anvil has a workspace
MADE_UP_SECRET = "demo-key-314159"  # only the golden project's own rule takes it for one
# By-products of git and anvil, and two caches that describe the recording machine.
LEFT_OUT = ("*.sample", "*.db-wal", "*.db-shm", "packets/*", "audit.jsonl", "checked/*", ".cache/anvil-merge/*")
PRAGMAS = ("application_id", "user_version")


def placeholders(root):
    """Return the text that each placeholder stands for. anvil's workspace and its id map are named after paths."""
    name = f"ann-{_digest(root / LAPTOP)[:8]}"
    workspace = root / "ann-home/.anvil/workspaces" / name / ".anvil"
    return {
        "@ROOT@": str(root),
        "@BIN@": str(Path(sys.executable).parent),
        "@WORKSPACE@": name,
        "@ID_MAP@": _digest(workspace)[:12],
    }


def pack(root, target):
    def portable(text):
        for placeholder, value in placeholders(root).items():
            text = text.replace(value, placeholder)
        return text

    paths = [path for path in sorted(root.rglob("*")) if not any(map(path.match, LEFT_OUT))]
    entries = {portable(str(path.relative_to(root))): _entry(path, portable) for path in paths}
    rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
    target.write_text(f"{{\n{rows}\n}}\n")


def unpack(source, root):
    text = source.read_text()
    for placeholder, value in placeholders(root).items():
        text = text.replace(placeholder, json.dumps(value)[1:-1])
    root.mkdir()
    for name, entry in json.loads(text).items():
        path = root / name
        if "link" in entry:
            path.symlink_to(entry["link"])
            continue
        if "sql" in entry:
            with closing(sqlite3.connect(path)) as db:
                db.executescript(f"PRAGMA synchronous = OFF; {entry['sql']}")
        elif "text" in entry:
            path.write_bytes(entry["text"].encode())
        elif "base64" in entry:
            path.write_bytes(base64.b64decode(entry["base64"]))
        else:
            path.mkdir()
        path.chmod(int(entry["mode"], 8))


def observe_with_evidence(root):
    """Return what `observe` does, and the output of each submission that has kept one."""
    observed = observe(root)
    project = Project(root, "reader")
    submissions = [event["payload_json"] for event in project.log(action="evidence.submitted")]
    kept = [submission["evidence_id"] for submission in submissions if submission.get("output_path")]
    outputs = {name: project.show(name)["output"] for name in kept}
    return observed | {"status": status_at_recording_time(root), "outputs": outputs}


def status_at_recording_time(root):
    """Return the status as of the last event. By the real clock the recorded leases have long ended."""
    moment = datetime.fromisoformat(Project(root, "reader").log()[-1]["timestamp"])
    return json.loads(json.dumps(Project(root, "reader", clock=lambda: moment).status()))


def _entry(path, portable):
    if path.is_symlink():
        return {"link": portable(os.readlink(path))}
    entry = {"mode": f"{path.stat().st_mode & 0o777:o}"}
    if path.is_dir():
        return entry
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as db:
            pragmas = [f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};" for name in PRAGMAS]
            return entry | {"sql": "\n".join([*pragmas, *db.iterdump()])}
    data = path.read_bytes()
    if b"\0" in data or "objects" in path.parts:
        return entry | {"base64": base64.b64encode(data).decode()}
    if path.name == "config.yaml" and "workspaces" in path.parts:
        data = without_comments(data)
    keeps_its_bytes = path.suffix == ".jsonl" or path.parent.name == "bridge"
    return entry | {"text": data.decode() if keeps_its_bytes else portable(data.decode())}


def _digest(path):
    return hashlib.sha256(os.fsencode(path)).hexdigest()
