"""The reference agrees with the code, and every link leads somewhere. test_guides.py runs the guides."""

import inspect
import json
import re
import runpy
import shlex
import sqlite3
from contextlib import closing

import click
import pytest

from anvil_merge import __version__
from anvil_merge.api import Project
from anvil_merge.cli.group import cli
from anvil_merge.log.ids import hash_id
from anvil_merge.mcp import tools

from support.shell import CHECKOUT, run

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]


def page(name):
    return (CHECKOUT / name).read_text()


def page_name(path):
    return str(path.relative_to(CHECKOUT))


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def commands(group, prefix=""):
    """Yield every command by its full name, groups too."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield prefix + name, command
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")


COMMANDS = dict(commands(cli))
LEAVES = [name for name, command in COMMANDS.items() if not isinstance(command, click.Group)]


def long_options(command):
    options = (param for param in command.params if isinstance(param, click.Option))
    return {name for option in options for name in (*option.opts, *option.secondary_opts) if name.startswith("--")}


def test_the_page_of_commands_is_current():
    script = runpy.run_path(str(CHECKOUT / "scripts/generate_commands.py"))
    text = page("docs/reference/commands.md")
    assert text == script["page"](), "run scripts/generate_commands.py"
    assert sorted(re.findall(r"(?m)^### (.*)", text)) == sorted(LEAVES)


@pytest.mark.parametrize("path", PAGES, ids=page_name)
def test_commands_in_prose_have_real_options(path):
    for words in map(str.split, re.findall(r"`anvil-merge ([a-z][^`&|]*)", path.read_text())):
        name = " ".join(words[:2]) if " ".join(words[:2]) in COMMANDS else words[0]
        assert {word for word in words if word.startswith("--")} <= long_options(COMMANDS[name]), words


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example_with_real_options(name):
    examples = re.findall(rf"anvil-merge {name}\b([^&|\n]*)", COMMANDS[name].epilog or "")
    assert examples
    if name in LEAVES:
        used = {word for example in examples for word in shlex.split(example, comments=True) if word.startswith("--")}
        assert used <= long_options(COMMANDS[name])


def test_every_variable_is_documented():
    sources = [*CHECKOUT.glob("anvil_merge/**/*.py"), *CHECKOUT.glob("anvil_merge/hooks/*")]
    used = {name for path in sources for name in re.findall(r"\bANVIL_MERGE_[A-Z_]+", path.read_text())}
    between_our_own_processes = {"ANVIL_MERGE_FROM_FILE", "ANVIL_MERGE_PROBE"}
    assert (
        set(re.findall(r"\bANVIL_MERGE_[A-Z_]+", page("docs/reference/conventions.md")))
        == used - between_our_own_processes
    )


def test_the_line_for_bash_completes_commands_and_options():
    line = re.search(r"(?m)^\| bash .*`(eval .*)`", page("docs/reference/conventions.md"))[1]
    press_tab = """
        tab() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
            "$(complete -p anvil-merge | sed 's/.*-F //; s/ .*//')" anvil-merge
            echo "${COMPREPLY[@]}"
        }
        tab anvil-merge cl
        tab anvil-merge task edit --no-f
    """
    assert run("bash", stdin=line + press_tab).stdout.splitlines() == ["claim", "--no-files"]


def test_the_python_example_runs():
    assert "needs_review" in run("python -", stdin=blocks(page("docs/reference/api.md"), "python")[0]).stdout


def test_every_method_is_documented_with_its_arguments():
    shown = dict(re.findall(r"`(?:Project\.)?(\w+)\(([^`]*)\)`", page("docs/reference/api.md"))[::-1])
    for name, method in inspect.getmembers(Project, inspect.isroutine):
        if not name.startswith("_") and name != "config":
            arguments = [argument for argument in inspect.signature(method).parameters if argument != "self"]
            assert re.findall(r"(?:^|, )(\w+)", shown[name]) == arguments, name


def test_every_tool_and_documented_column_exists(alice):
    text = page("docs/reference/api.md")
    names = [tool.name for tool in tools.TOOLS]
    assert [name for name in names if f"`{name}(" not in text or f"`{name}`" not in page("docs/reference/mcp.md")] == []
    tables = re.findall(r"(?m)^\| `(\w+)` \| (`.*)", text.partition("## The projection")[2])
    assert tables
    with closing(sqlite3.connect(alice.root / ".anvil/state.db")) as db:
        for table, columns in tables:
            names = re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", columns))
            assert db.execute(f"SELECT {', '.join(names)} FROM {table}").description


def test_the_example_line_has_its_true_id():
    line = json.loads(blocks(page("docs/reference/formats.md"), "json")[0])
    assert hash_id(line) == line["id"]


def anchors(path):
    """Return the headings' anchors, as GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PAGES, ids=page_name)
def test_a_page_is_listed_and_its_links_lead_somewhere(path):
    assert path.name == "README.md" or f"]({page_name(path)})" in page("README.md").partition("## Docs")[2]
    for name, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_source_names_only_pages_that_exist():
    sources = [*CHECKOUT.glob("anvil_merge/**/*.py"), *CHECKOUT.glob("scripts/*.py"), CHECKOUT / "install.sh"]
    named = {name for path in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert {name for name in named if not (CHECKOUT / name).exists()} == {"docs/prd.md"}  # a user's, in an example


def test_the_readme_is_short():
    assert len(page("README.md").split()) < 1000


def test_the_changelog_opens_with_this_version():
    assert re.search(r"(?m)^## (.*)", page("CHANGELOG.md"))[1] == __version__
