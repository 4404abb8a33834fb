"""The docs are true: their examples run, and they name every command."""

import ast
import json
import re
import sqlite3
from contextlib import closing

import click
import pytest
import yaml

from anvil_merge.api import mcp_server
from anvil_merge.commands.cli import cli
from anvil_merge.log.ids import hash_id
from anvil_merge.log.lines import join

from support.events import Branch, token
from support.shell import CHECKOUT, LOG, Clone, run


def page(name):
    return (CHECKOUT / name).read_text()


def examples(name, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page(name))


def commands(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from commands(command, f"{name} ") if isinstance(command, click.Group) else [(prefix + name, command)]


@pytest.mark.parametrize(
    ("name", "command"), list(commands(cli)), ids=lambda value: value if isinstance(value, str) else ""
)
def test_every_command_and_option_is_documented(name, command):
    [row] = re.findall(rf"(?m)^\| `{name}[ `].*", page("docs/commands.md"))
    options = {param.opts[-1] for param in command.params if isinstance(param, click.Option)}
    assert [option for option in options - {"--json", "--actor"} if option not in row] == []


def test_the_walk_through_runs():
    done = run("set -e\n" + "".join(examples("README.md", "sh")))
    assert "is superseded" in done.stderr and "done\tWrite the parser" in done.stdout


def test_the_python_example_runs():
    assert "needs_review" in run("python -", stdin=examples("docs/api.md", "python")[0]).stdout


def test_every_method_and_documented_column_exists(alice):
    text = page("docs/api.md")
    assert all(f"`{name}(" in text for name in mcp_server.READS + mcp_server.WRITES)
    with closing(sqlite3.connect(alice.root / ".anvil/state.db")) as db:
        for table, columns in re.findall(r"(?m)^\| `(\w+)` \| (`.*)", text):
            names = re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", columns))
            assert db.execute(f"SELECT {', '.join(names)} FROM {table}").description


def test_the_example_line_has_its_true_id():
    line = json.loads(examples("docs/log-format.md", "json")[0])
    assert hash_id(line) == line["id"]


def test_links_lead_somewhere():
    for path in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]:
        assert path.name == "README.md" or f"docs/{path.name}" in page("README.md")
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", path.read_text()):
            assert (path.parent / target).exists()
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in (path.parent / target).read_text().lower()


def test_imports_point_one_way():
    layers = re.findall(r"(?m)^\| `(\w+)/`", page("docs/architecture.md"))
    for rank, layer in enumerate(layers):
        for path in CHECKOUT.glob(f"anvil_merge/{layer}/**/*.py"):
            modules = {
                node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)
            }
            assert not [
                module for module in modules for later in layers[rank + 1 :] if f"anvil_merge.{later}" in module
            ]
    assert sorted(layers) == sorted(path.parent.name for path in CHECKOUT.glob("anvil_merge/*/__init__.py"))


@pytest.mark.parametrize("leaky", [False, True])
def test_the_workflow_merges_checks_and_pushes(alice, bob, tmp_path, leaky):
    run("git init -q --bare remote.git")
    for clone, branch in ((alice, "main"), (bob, "feature")):
        clone.api.claim("T001")
        clone.append(join([Branch.after(clone.log.read_bytes()).note(token())] * (leaky and clone is bob)))
        clone.commit()
        clone(f"git push -q --no-verify ../remote.git HEAD:refs/heads/{branch}")
    run("git clone -q --branch feature remote.git runner")
    script = yaml.safe_load(page("docs/github-workflow.yml"))["jobs"]["merge"]["steps"][-1]["run"]
    Clone(tmp_path / "runner")("bash -e", code=int(leaky), stdin=script, GITHUB_STEP_SUMMARY=str(tmp_path / "summary"))
    assert ("claim.superseded" in run(f"git -C remote.git show feature:{LOG}").stdout) != leaky
    assert leaky or "```mermaid" in (tmp_path / "summary").read_text()
