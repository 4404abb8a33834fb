"""Offering the gate a token, under either kind of git."""

import os
import shutil
from pathlib import Path

import pytest

from anvil_merge.log.lines import join

from support.events import Branch, token
from support.shell import ORIGINAL_ENVIRONMENT, git_version

HOOKS_IN_CONFIG = (2, 54)


def leak(clone, text=None):
    event = Branch.after(clone.log.read_bytes()).note(text or f"used {token()} today")
    clone.append(join([event]))
    return event


def assert_gate_works(clone, **env):
    leak(clone)
    assert clone("git commit -am leak", code="fail", **env).output.count("would put 1 secret") == 1
    clone("git commit -am scrubbed", **env)


def path_with_git(kind):
    """Return a PATH whose git has hooks in "config", or only in "files". OTHER_GIT may name a second git."""
    for program in filter(None, [shutil.which("git"), ORIGINAL_ENVIRONMENT.get("OTHER_GIT")]):
        if (git_version(program) >= HOOKS_IN_CONFIG) == (kind == "config"):
            return f"{Path(program).parent}{os.pathsep}{os.environ['PATH']}"
    pytest.skip(f"needs a git with hooks in {kind}: set OTHER_GIT")
