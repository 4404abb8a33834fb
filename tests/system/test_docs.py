"""The docs are true: their examples run, and they name every command."""

import json
import re
import shlex
import sqlite3
from contextlib import closing

import click
import pytest

from anvil_merge.cli.group import cli
from anvil_merge.log.ids import hash_id
from anvil_merge.mcp import tools

from support.shell import CHECKOUT, Clone, run

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def page(name):
    return (CHECKOUT / name).read_text()


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def way_in(heading):
    """Return the shell blocks of one section of the README, each of which stops at a command that fails."""
    section = re.search(rf"(?ms)^### {heading}\n(.*?)^##", page("README.md"))[1]
    return ["set -e\n" + block.replace(" && ", "\n") for block in blocks(section, "sh")]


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


@pytest.fixture
def app(tmp_path):
    """A reader's own repository: one commit, which is pushed."""
    run("git init -q --bare hub.git && git clone -q hub.git app")
    clone = Clone(tmp_path / "app")
    clone("git commit -q --allow-empty -m start && git push -q -u origin HEAD:main")
    return clone


def teammate_of(clone):
    run("git clone -q hub.git teammate")
    return Clone(clone.path.parent / "teammate")


@pytest.mark.parametrize("name", LEAVES)
def test_every_command_has_a_row_with_its_options(name):
    [usage] = re.findall(rf"(?m)^\| `{name}( [^`]*|)`", page("docs/commands.md"))
    everywhere = {"--json", "--actor"}
    assert set(re.findall(r"--[a-z-]+", usage)) - everywhere == long_options(COMMANDS[name]) - everywhere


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
    assert set(re.findall(r"\bANVIL_MERGE_[A-Z_]+", page("docs/commands.md"))) == used - between_our_own_processes


def test_the_line_for_bash_completes_commands_and_options():
    line = re.search(r"(?m)^\| bash .*`(eval .*)`", page("docs/commands.md"))[1]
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


def test_the_readme_shows_a_real_merge(alice):
    alice.add("Write the parser")
    bob = alice.clone("bob")
    for clone in (alice, bob):
        clone.api.claim("T004")
        clone.commit()

    def without_ids_and_times(text):
        return re.sub(r"\b[TC]-[0-9a-f]+|\d{4}-[\d: -]+", "_", text)

    shown = blocks(page("README.md"), "console")[0].removeprefix("$ git pull\n")
    assert without_ids_and_times(shown) in without_ids_and_times(bob("git pull 2>&1").stdout)


@pytest.mark.real_start
def test_the_ways_in_on_branches_and_shared(app):
    [on_branches] = way_in("On branches")
    app(on_branches)
    assert app.is_clean and [task["status"] for task in app.json("status")["tasks"]] == ["done"]

    start, join = way_in("Shared")
    app(start)
    app("git add -f .anvil/state-moved && git commit -qm moved")
    listed = teammate_of(app)(join).stdout
    assert "done\tWrite the parser" in listed and "claimed\tWrite the manual" in listed and app.is_clean


@pytest.mark.real_start
def test_the_way_in_with_anvil(app, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.com\n")
    app("anvil init --with-sample")
    start, join = way_in("With anvil")
    app(start)
    assert re.search(r"T001.*claimed", teammate_of(app)(join).stdout)


def test_the_python_example_runs():
    assert "needs_review" in run("python -", stdin=blocks(page("docs/api.md"), "python")[0]).stdout


def test_every_tool_and_documented_column_exists(alice):
    text = page("docs/api.md")
    names = [tool.name for tool in tools.TOOLS]
    assert [name for name in names if f"`{name}(" not in text or f"`{name}`" not in page("docs/mcp.md")] == []
    tables = re.findall(r"(?m)^\| `(\w+)` \| (`.*)", text.partition("## The projection")[2])
    assert tables
    with closing(sqlite3.connect(alice.root / ".anvil/state.db")) as db:
        for table, columns in tables:
            names = re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", columns))
            assert db.execute(f"SELECT {', '.join(names)} FROM {table}").description


def test_the_example_line_has_its_true_id():
    line = json.loads(blocks(page("docs/log-format.md"), "json")[0])
    assert hash_id(line) == line["id"]


def anchors(path):
    """Return the headings' anchors, as GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_page_is_listed_and_its_links_lead_somewhere(path):
    assert path.name == "README.md" or f"]({path.relative_to(CHECKOUT)}) |" in page("README.md")
    for name, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists()
        assert not anchor or anchor in anchors(target)
