"""This device: the id that tells `agent-1` here from `agent-1` on another machine.

It is random, and is made on first use. All of a user's clones on one machine share it.
"""

import hashlib
import os
from contextlib import suppress

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.log.actors import DEVICE_ID, DEVICE_KEY, Device
from anvil_merge.log.event import Payload

VARIABLE = "ANVIL_MERGE_DEVICE"
MACHINE_ID = "/etc/machine-id"
_MAX_LABEL = 64  # every event repeats it


def current(root: str, name: str | None = None) -> Device:
    """Return the device that writes in a worktree. This runs git, unless it is given the `user_name`."""
    label = os.fsencode(user_name(root) if name is None else name).decode(errors="replace")
    return Device(current_id(root), label.strip()[:_MAX_LABEL])


def current_id(root: str) -> str:
    return _chosen_id() or _stored_id(Repo(root))


def user_name(root: str) -> str:
    return Repo(root).ask("config", "user.name")


def stamp(payload: Payload, device: Device) -> Payload:
    """Return a payload that records its device. anvil refuses the key, so this is not for anvil's own logs."""
    if DEVICE_KEY in payload:
        raise Refusal(f"the payload field `{DEVICE_KEY}` records where an event was written. Give yours another name.")
    return payload | {DEVICE_KEY: device._asdict()}


def _chosen_id() -> str:
    """Return the device id that the environment sets.

    The variable holds an id, or any text. Text is hashed, as it may well be a host name.
    """
    chosen = os.environ.get(VARIABLE, "").strip()
    if not chosen or DEVICE_ID.fullmatch(chosen):
        return chosen
    return f"D-{_short_hash(os.fsencode(chosen))}"


def _stored_id(repo: Repo) -> str:
    # XDG_STATE_HOME is not followed: MCP clients start servers without it, and one user would be two devices.
    # Machines may share a home folder, so each has a file of its own.
    name = f"device-{_short_hash(system.contents(MACHINE_ID))}"
    home = os.path.expanduser("~")
    if os.path.isabs(home):  # for a container's user who has no home, it is still "~"
        with suppress(OSError):
            return _read_or_make(os.path.join(home, ".local", "state", "anvil-merge", name))
    # A sandbox may have no home folder that it can write to. The id is then the project's own.
    in_git = repo.ask("rev-parse", "--git-common-dir")
    folder = os.path.join(in_git, "anvil") if in_git else os.path.join(".anvil", ".local")
    return _read_or_make(os.path.join(repo.top, folder, name))


def _read_or_make(path: str) -> str:
    if not os.path.exists(path):
        system.make_folder(os.path.dirname(path))
        system.replace(draft := f"{path}.{os.urandom(6).hex()}", f"D-{os.urandom(6).hex()}\n".encode())
        try:
            with suppress(FileExistsError):  # of the agents that start at once, the first decides for all
                system.hard_link(draft, path)
        finally:
            system.remove(draft)
    stored = system.contents(path).decode("utf-8-sig", errors="replace").strip()
    if not DEVICE_ID.fullmatch(stored):
        raise Refusal(f"{path} does not hold a device id. Delete it, or put yours back from `anvil-merge actors`.")
    return stored


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
