"""Who wrote an event. Two laptops may both run `agent-1`, so an actor is a name on a device.

The device is in the payload, where the event's id covers it: `"device": {"id": "D-4f2a9c01b7e3", "label": "Lena"}`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

DEVICE_KEY = "device"
DEVICE_ID = re.compile(r"D-[0-9a-f]{12}")


class Device(NamedTuple):
    """One user's account on one machine. Both fields are empty for an event that records none."""

    id: str = ""
    label: str = ""  # git's user.name. It is for people to read, and decides nothing.


NO_DEVICE = Device()


def device_of(payload: Mapping[str, Any]) -> Device:
    """Return the device that a payload records. A `device` field of any other shape is its writer's own data."""
    recorded = payload.get(DEVICE_KEY)
    if not isinstance(recorded, dict):
        return NO_DEVICE
    device_id, label = recorded.get("id"), recorded.get("label")
    if isinstance(device_id, str) and isinstance(label, str) and DEVICE_ID.fullmatch(device_id):
        return Device(device_id, label)
    return NO_DEVICE


class Actor(NamedTuple):
    name: str
    device: str = ""
    label: str = ""

    def same_as(self, other: "Actor") -> bool:
        """Tell whether two actors are one. Where either has no device, as in anvil's logs, the name alone decides."""
        if self.name != other.name:
            return False
        return not self.device or not other.device or self.device == other.device

    def with_label(self) -> str:
        return f"{self.name} ({self.label or self.device})"

    def with_device(self) -> str:
        return f"{self.name} ({self.device})"


class Names:
    """The shortest way to show each of some actors that still tells them apart.

    That is `agent-1` while one device uses the name, and `agent-1 (Lena)` once two do. If Lena runs it on two
    machines, it is `agent-1 (D-4f2a9c01b7e3)`.
    """

    def __init__(self, actors: Iterable[Actor]) -> None:
        self._devices: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for actor in actors:
            if actor.device:
                self._devices[actor.name].add((actor.device, actor.label))

    def of(self, actor: Actor) -> str:
        other_labels = {label for device, label in self._devices.get(actor.name, ()) if device != actor.device}
        if not actor.device or not other_labels:
            return actor.name
        if actor.label in other_labels:
            return actor.with_device()
        return actor.with_label()


def machine_names(actors: Iterable[Actor]) -> dict[str, str]:
    """Name each device of some actors: by its label, with its id if another device has that label too."""
    labels = {actor.device: actor.label for actor in actors}
    uses = Counter(labels.values())
    return {
        device: f"{label} ({device})" if label and uses[label] > 1 else label or device
        for device, label in labels.items()
    }
