"""`Config`: git's settings, as one worktree has them at one moment."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from anvil_merge.git.repo import Repo

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


class Setting(NamedTuple):
    scope: str  # system, global, local, worktree or command
    origin: str  # such as file:.git/config
    key: str  # in lower case, but for a subsection
    value: str


class Config:
    """All settings are read at once, as each question would start a git. Give keys as `Setting` spells them."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.settings = self._read("--list")

    def _read(self, *options: str) -> list[Setting]:
        fields = iter(self.repo.ask("config", "-z", "--show-scope", "--show-origin", *options).split("\0")[:-1])
        return [
            Setting(scope, origin, *entry.partition("\n")[::2])
            for scope, origin, entry in zip(fields, fields, fields, strict=True)
        ]

    def values(self, key: str) -> list[str]:
        """Return each value of a key in git's order, so the last one holds."""
        return [setting.value for setting in self.settings if setting.key == key]

    def is_true(self, key: str) -> bool:
        return bool(self.values(key)) and self.repo.ask("config", "--type=bool", key) == "true"

    def paths(self, key: str) -> list[Setting]:
        """Return each setting of a key, with its value as an absolute path."""
        found = self._read("--type=path", "--get-regexp", f"^{re.escape(key)}$") if self.values(key) else []
        return [setting._replace(value=os.path.join(self.repo.top, setting.value)) for setting in found]

    @property
    def files(self) -> dict[str, str]:
        """The path of each file that the settings came from, by origin."""
        origins = {setting.origin for setting in self.settings if setting.origin.startswith("file:")}
        return {origin: os.path.join(self.repo.top, origin.removeprefix("file:")) for origin in sorted(origins)}

    @cached_property
    def local(self) -> dict[str, str]:
        """The settings in the clone's own config file. Those that it includes are not ours to change."""
        own = os.path.realpath(os.path.join(self.repo.common_dir, "config"))
        origins = [origin for origin, path in self.files.items() if os.path.realpath(path) == own]
        return {setting.key: setting.value for setting in self.settings if setting.origin in origins}

    def set(self, key: str, value: str) -> None:
        """Change one of the clone's own settings, unless it was right when it was read."""
        if self.local.get(key) != value:
            self.repo.run("config", "--local", "--replace-all", key, value)

    def add(self, key: str, value: str) -> None:
        """Give a key of the clone's one more value, unless it has that one."""
        if value not in self.values(key):
            self.repo.run("config", "--local", "--add", key, value)

    def remove(self, key: str, value: str) -> None:
        """Undo `add`."""
        self.repo.ask("config", "--local", "--fixed-value", "--unset-all", key, value)

    def remove_section(self, section: str) -> None:
        """Remove a section of the clone's own settings, if it has one."""
        if any(key.rpartition(".")[0] == section for key in self.local):
            self.repo.ask("config", "--local", "--remove-section", section)


def file_text(settings: Mapping[str, str]) -> bytes:
    """Return the text of a config file that holds some settings."""
    lines = []
    for key, value in settings.items():
        place, _, name = key.rpartition(".")
        section, _, subsection = place.partition(".")
        header = f'{section} "{subsection.translate(_ESCAPES)}"' if subsection else section
        lines.append(f'[{header}]\n\t{name} = "{value.translate(_ESCAPES)}"\n')
    return os.fsencode("".join(lines))
