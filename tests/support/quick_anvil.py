"""Released anvil's command line, without the overhead that has no bearing on its answers. It also runs as a script."""

import functools
import sys
from types import ModuleType, SimpleNamespace

import yaml
from anvil import config
from anvil.cli import _helpers, app
from anvil.git_ops import worktree
from anvil.planning import template
from anvil.state.sqlite import read_db_schema_version

# anvil starts a second interpreter to read its schema version, which is three quarters of every call, and fails with
# schema_probe_failed if the machine is busy. Read it here.
_helpers.BoundedSchemaProbe._call_worker = lambda _, path: read_db_schema_version(path)

# Its planner imports a model's client, which takes a second. No test asks a model.
sys.modules["anthropic"] = ModuleType("anthropic")
sys.modules["anthropic.types"] = SimpleNamespace(TextBlockParam=dict)

# Much of the rest goes on YAML's Python parser, on pauses while it waits for git, and on asking the same again.
if yaml.__with_libyaml__:
    config.yaml = SimpleNamespace(**vars(yaml) | {"safe_load": functools.partial(yaml.load, Loader=yaml.CSafeLoader)})
worktree._GIT_OBSERVATION_POLL_SECONDS = 0.001
_headings = functools.cache(template._root_atx_heading_lines)
template._root_atx_heading_lines = lambda markdown: dict(_headings(markdown))
_root, _root_of_clone = worktree.canonical_git_root, functools.cache(worktree.canonical_git_root)
_helpers.canonical_git_root = lambda cwd: _root_of_clone(cwd.resolve()) if (cwd / ".git").is_dir() else _root(cwd)

if __name__ == "__main__":
    app()
