"""Two clones that share a project with the ready tasks T001 to T003. They are made once, and copied for each test."""

import functools
from typing import NamedTuple

from support.hub import Hub, Machine
from support.shell import copy_repositories

_FOLDER = "team"  # a home is known by the last two parts of its path, which must stay the same in a copy


class Team(NamedTuple):
    hub: Hub
    alice: Machine
    bob: Machine


@functools.cache
def _template(base):
    folder = base / "team-template" / _FOLDER
    folder.mkdir(parents=True)
    hub = Hub(folder / "hub.git", "--template=")
    (hub.path / "hooks").mkdir()
    hub.founder().share()
    hub.member("bob")
    return folder


def fresh_team(tmp_path):
    copy_repositories(_template(tmp_path.parent), folder := tmp_path / _FOLDER)
    return Team(Hub(folder / "hub.git", "--template="), Machine(folder / "alice"), Machine(folder / "bob"))
