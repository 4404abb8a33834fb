"""From local mode to git mode. The new log is a function of the old one alone."""

import os
from itertools import zip_longest
from typing import Any, NamedTuple

import orjson

from anvil_merge import system
from anvil_merge.anvil.dialect import dialect_of
from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.install import installer
from anvil_merge.log.event import Event
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.secrets import scanner
from anvil_merge.state.model import State
from anvil_merge.state.replay import replay
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage import archives, evidence_buffer, gitignore, log_mode, unmigrated_log
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.upkeep.id_conversion import convert
from anvil_merge.upkeep.scrub import scrub


class Migrated(NamedTuple):
    events: int  # 0 if the log was in git mode already
    backup: str = ""
    to_commit: list[str] = []  # noqa: RUF012


def migrate(store: LogStore, dry_run: bool = False) -> Migrated:
    """Migrate a log. Each step can be repeated, and the log becomes committable last, so a rerun finishes it."""
    folder = store.folder
    _check_is_ours(store)
    repo, backup, count = Repo.find(folder.root), "", 0
    with store.locked():
        log = store.load_file()
        log_mode.storage(folder)  # refuse a broken config before anything changes
        if log.local:
            lines, mapping = _checked(folder, log.lines)
            count = len(lines)
            if not dry_run:
                backup = store.back_up()
                system.replace(folder.id_mapping, orjson.dumps(mapping, option=orjson.OPT_INDENT_2), b"\n")
                unmigrated_log.release(folder)
                store.replace(log, join(lines))
    if dry_run:
        return Migrated(count)
    log_mode.set_storage(folder, "git")
    outside = gitignore.write(folder, repo)
    if repo:
        installer.install(repo)
        if rule := repo.ignoring(repo.relative(folder.log)):
            raise Refusal(
                f"the log is migrated, but {shown(rule[0])}:{rule[1]} ignores a folder above it. Remove that rule."
            )
        outside = [path for path in outside if not path.startswith(repo.common_dir)]
    return Migrated(count, backup, [folder.path, *outside])


def bring_in(store: LogStore, path: str, dry_run: bool = False) -> Migrated:
    """Merge a teammate's unmigrated copy into the migrated log. What it adds comes in as a branch, scrubbed."""
    with open(path, "rb") as file:
        data = file.read()
    folder, other = store.folder, Log.load(data, path)
    with store.locked():
        log = store.load_file()
        if log.local or not other.local:
            raise Refusal(f"--from adds a local-mode log to a migrated one, and {path} or this project is not so.")
        new = convert(other.lines, Log(*map(system.contents, folder.logs())).recoverable)[0]
        if dry_run:
            return Migrated(len(new))
        backup = evidence_buffer.back_up(folder, data)
        merged = Log.load(join(log.lines + new), shown(folder.log))
        store.replace(log, join(reconcile(merged.lines, archives.reader(folder)).lines))
        unmigrated_log.forget(folder, path)
    scrub(store)
    return Migrated(len(new), backup, [folder.log])


def _check_is_ours(store: LogStore) -> None:
    folder = store.folder
    if isinstance(store, SharedStore):
        raise Refusal("this project's state is shared, so it has hash ids already. `anvil-merge sync` exchanges it.")
    if os.path.dirname(os.path.realpath(folder.root)) == os.path.realpath(os.path.expanduser("~/.anvil/workspaces")):
        raise Refusal("anvil's own workspace stays in local mode. Run `anvil-merge share` in the repository.")


def _checked(folder: Folder, old: list[Event]) -> tuple[list[Event], dict[str, str]]:
    """Convert a log, or refuse. Scanning for secrets takes longer than the rest, so a second core starts on it."""
    policy = policy_of(folder)
    suspects = scanner.start_scanning([event.line for event in old], policy)
    try:
        converted = _converted(old)
    finally:
        found = next(suspects(), None)
    if found:
        _, [secret, *_] = found
        raise Refusal(
            f"nothing was migrated: {secret.event_id} holds a secret ({secret.kind}) in {secret.field}. "
            f"Run `anvil-merge scrub` first, or `anvil-merge allow {secret.fingerprint}` if it is a false alarm."
        )
    return converted


def _converted(old: list[Event]) -> tuple[list[Event], dict[str, str]]:
    """Return the new lines and the mapping of ids, if they give the same state."""
    lines, mapping = convert(old)
    # In git mode anvil refuses an event that it passes over in local mode, such as a second submission.
    reconciled = reconcile(lines, no_archives)
    before = replay(old, dialect_of(old, True)).state
    for was, becomes in zip_longest(_outcome(before, mapping), _outcome(reconciled.state, {})):
        if was != becomes:
            kind, name, _ = was or becomes
            raise Refusal(f"nothing was migrated: {kind} {name} would not keep its status. Please report this.")
    return reconciled.lines, mapping


def _outcome(state: State, mapping: dict[str, str]) -> list[tuple[str, str, str]]:
    kinds: dict[str, list[Any]] = {"task": state.tasks.all(), "claim": state.claims.all(), "PRD": state.prds.all()}
    return [(kind, mapping.get(one.id, one.id), one.status) for kind, records in kinds.items() for one in records]
