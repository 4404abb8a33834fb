"""A project that alice has shared and bob has joined. It is made once, and each test gets a copy."""

import functools
from typing import NamedTuple

from anvil_merge.sync.remote import Remote

from support.hub import Hub, Machine
from support.shell import copy_repositories, copy_repository, copy_tree, tree

FOLDER = "team"  # a project's home is the last two parts of its hub's path, so each copy's folder has this name


class Team(NamedTuple):
    hub: Hub
    alice: Machine
    bob: Machine


class Template:
    def __init__(self, parent):
        (parent / FOLDER).mkdir(parents=True)
        self.hub = Hub(parent / FOLDER / "hub.git")
        self.empty_hub = tree(self.hub.path)
        self.hub.founder().share()
        self.shared_hub = tree(self.hub.path)
        self.hub.member("bob")
        assert tree(self.hub.path) == self.shared_hub, "joining changed the hub, so bob cannot be copied alone"

    def alice(self, hub):
        """Return the clone that shared a project with the ready tasks T001 to T003, through a hub that was empty."""
        assert tree(hub.path) == self.empty_hub
        copy_tree(self.hub.path, hub.path)
        return self._copy("alice", hub)

    def bob(self, hub):
        """Return a clone that has joined. If the hub has changed since it was shared, that must be a new one."""
        return self._copy("bob", hub) if tree(hub.path) == self.shared_hub else hub.member("bob")

    def _copy(self, name, hub):
        copy_repository(self.hub.path.with_name(name), hub.path.parent)
        machine = Machine(hub.path.with_name(name))
        machine.refresh_index()
        Remote.of(machine.store)  # which records the hub's new address
        return machine


@functools.cache
def _template(base):
    return Template(base / "team-template")


def template_for(tmp_path):
    return _template(tmp_path.parents[1])


def fresh_team(tmp_path):
    copy_repositories(template_for(tmp_path).hub.path.parent, folder := tmp_path / FOLDER)
    return Team(Hub(folder / "hub.git"), Machine(folder / "alice"), Machine(folder / "bob"))
