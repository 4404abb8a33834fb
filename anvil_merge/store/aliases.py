"""Short local names, such as T001, for hash-suffixed ids.

They live in a file of their own, one "alias id" pair a line, as they must outlast the projection.
"""

import json
import os
from collections.abc import Iterable, Mapping

from anvil_merge.errors import Refusal
from anvil_merge.log import files
from anvil_merge.store.layout import Folder, shown


def path(folder: Folder) -> str:
    return folder.file(".local", "aliases")


def assign(
    folder: Folder, ids: Iterable[str], taken: Iterable[str] = (), migrated: Mapping[str, str] = {}
) -> dict[str, str]:
    """Give each id that has no alias the next number of its kind. Return every alias by id.

    An id that a migration made keeps its old name, where that is free.
    """
    pairs = (line.split() for line in files.contents(path(folder)).decode(errors="replace").splitlines())
    known = {pair[1]: pair[0] for pair in pairs if len(pair) == 2}
    new = [entity_id for entity_id in ids if entity_id not in known]
    if not new:
        return known
    old_names = {entity_id: old for old, entity_id in migrated.items()}
    used = {*known.values(), *taken}
    for entity_id in new:
        if entity_id in old_names and old_names[entity_id] not in used:
            used.add(known.setdefault(entity_id, old_names[entity_id]))
    counters = {kind: sum(alias[0] == kind for alias in known.values()) for kind in {entity_id[0] for entity_id in new}}
    for entity_id in new:
        while entity_id not in known:
            counters[entity_id[0]] += 1
            if (alias := f"{entity_id[0]}{counters[entity_id[0]]:03d}") not in used:
                known[entity_id] = alias
    if os.access(folder.path, os.W_OK):
        folder.private(".local")
        files.replace(path(folder), "".join(f"{alias} {entity_id}\n" for entity_id, alias in known.items()).encode())
    return known


def id_mapping(folder: Folder) -> dict[str, str]:
    """Return the new id of each id that a migration replaced."""
    try:
        return {str(old): str(new) for old, new in json.loads(files.contents(folder.id_mapping) or "{}").items()}
    except (ValueError, AttributeError):
        raise Refusal(f"{shown(folder.id_mapping)} is not a JSON object. Restore it from git, or delete it.") from None
