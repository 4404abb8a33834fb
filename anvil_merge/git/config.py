"""`Config`: git's settings, as one worktree has them at one moment."""

import os
from collections.abc import Mapping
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
        fields = iter(repo.ask("config", "-z", "--list", "--show-scope", "--show-origin").split("\0")[:-1])
        self.settings = [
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
        found = [setting for setting in self.settings if setting.key == key]
        expanded = self.repo.ask("config", "-z", "--type=path", "--get-all", key).split("\0") if found else []
        pairs = zip(found, expanded[:-1], strict=False)
        return [setting._replace(value=os.path.join(self.repo.top, path)) for setting, path in pairs]

    @property
    def files(self) -> list[str]:
        """The files that the settings came from."""
        origins = dict.fromkeys(setting.origin for setting in self.settings if setting.origin.startswith("file:"))
        return [os.path.join(self.repo.top, origin.removeprefix("file:")) for origin in origins]

    @property
    def local(self) -> dict[str, str]:
        """The clone's own settings."""
        return {setting.key: setting.value for setting in self.settings if setting.scope == "local"}

    def set(self, key: str, value: str) -> None:
        """Change one of the clone's own settings, unless it was right when it was read."""
        if self.local.get(key) != value:
            self.repo.run("config", "--local", "--replace-all", key, value)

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
