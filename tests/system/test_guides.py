"""The README's and the guides' own code blocks run, in order, in scratch repositories.

Each command of an `sh` block must succeed. A `console` block must print what it shows, apart from ids and times, and
with any text for `...`. An id that it shows stands for the real one in the blocks after it.
"""

import json
import re

import pytest

from support.shell import CHECKOUT, Clone, run

ID = r"\b(?:[TCE]-[0-9a-f]{6,12}|[0-9a-f]{16})\b"
TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
PROJECT = "anvil-merge init\nanvil-merge install\n"
TASKS = "anvil-merge task add 'Write the lexer'\nanvil-merge task add 'Write the parser' {}\n"
PUSH = "git add .anvil\ngit commit -qm plan\ngit push -q\n"
PLANNED = PROJECT + TASKS.format("") + PUSH


def pattern_of(shown):
    """Return a pattern for the output that a page shows, with a group for each id."""
    pattern = re.sub(ID, lambda _: f"({ID})", re.escape(shown).replace("\\-", "-").replace("\\ ", " "))
    return re.sub(r" ?\\\.\\\.\\\. ?", ".*?", re.sub(TIME, lambda _: TIME, pattern))


class Reader:
    """Follows a page in one shell, which keeps its folder and variables from block to block."""

    def __init__(self, folder):
        run("git init -q --bare hub.git && git clone -q hub.git app")
        self.app, self.saved_shell, self.real_ids = Clone(folder / "app"), folder / "shell", {}
        self.saved_shell.touch()
        self.type("git commit -q --allow-empty -m start\ngit push -q -u origin HEAD:main")

    def type(self, commands, code=0):
        commands = re.sub(ID, lambda shown: self.real_ids[shown[0]], commands)
        script = f"""
            . '{self.saved_shell}'
            trap '{{ export -p; printf "cd %q" "$PWD"; }} >"{self.saved_shell}"' EXIT
            {{\n{commands}\n}} </dev/null
        """
        # -e would let the left of an `&&` fail.
        done = run("bash -e -o pipefail 2>&1", self.app.path, code, stdin=script.replace(" && ", "\n"))
        assert "Traceback" not in done.stdout
        return done.stdout

    def compare(self, block):
        commands = re.findall(r"(?m)^\$ (.*)", block)
        shown = re.sub(r"(?m)^\$ .*\n", "", block).strip()
        printed = self.type("\n".join(commands), code=None)
        found = re.search(pattern_of(shown), printed, re.DOTALL)
        assert found, f"{commands} printed:\n{printed}"
        self.real_ids.update(zip(re.findall(ID, shown), found.groups(), strict=True))

    def follow(self, text):
        """Run a page's blocks, and return what the last `sh` block printed."""
        for language, block in re.findall(r"(?ms)^```(sh|console)\n(.*?)^```", text):
            if language == "sh":
                printed = self.type(block)
            else:
                self.compare(block)
        return printed

    def tasks(self):
        """Return each task's status and holder, as the clone that the reader is in has them."""
        tasks = json.loads(self.type("anvil-merge status --all --json 2>/dev/null"))["tasks"]
        return [f"{task['status']} {task['holder']}".strip() for task in tasks]


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".gitconfig").write_text(
        "[user]\nname = test\nemail = test@example.com\n"
    )  # anvil's git reads only this
    return Reader(tmp_path)


# What each guide says that it starts from, and its first tasks at the end.
GUIDES = {
    "start": ("", ["done", "ready", "ready", "ready"]),
    "agents": (PROJECT, ["done", "ready", "claimed agent-2"]),
    "share": (PLANNED, ["claimed agent-2", "claimed agent-1", "ready"]),
    "review": ("anvil-merge share\n" + TASKS.format("--depends-on T001"), ["done", "ready"]),
    "anvil": ("anvil init --with-sample", ["claimed agent-1"]),
    "collisions": (
        PLANNED + "git clone -q ../hub.git ../bob\n(cd ../bob; anvil-merge install)",
        ["claimed bob", "ready"],
    ),
    "secrets": (PLANNED, ["ready", "ready"]),
    "repair": (PLANNED, ["ready", "ready", "ready"]),
}
# A command to run afterwards, with text that it must print and text that it must not.
AFTERWARDS = {
    "review": ("anvil-merge next", "Write the parser", "no task is free"),
    "anvil": ("anvil list --status claimed", "T001", "T002"),
    "secrets": ("git -C ../hub.git log -p --all", "LIC-20481234", "tangerine-walrus"),
    "repair": ("anvil-merge status", "Retry on timeout", "Added by mistake"),
}


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("docs/guides/*.md")), ids=lambda path: path.stem)
def test_a_guide_can_be_followed(reader, path):
    start, tasks = GUIDES[path.stem]
    reader.type(start or ":")
    reader.follow(path.read_text())
    assert reader.tasks()[: len(tasks)] == tasks
    if path.stem in AFTERWARDS:
        command, present, absent = AFTERWARDS[path.stem]
        printed = reader.type(command)
        assert present in printed and absent not in printed


def readme_section(heading):
    return re.search(rf"(?ms)^{heading}\n(.*?)^## ", (CHECKOUT / "README.md").read_text())[1]


def test_the_readme_shows_a_real_merge(reader):
    reader.type(PROJECT + "anvil-merge task add 'Write the parser'\n" + PUSH + "git clone -q ../hub.git ../bob")
    reader.type("anvil-merge claim T001 --actor alice\n" + PUSH)
    reader.type("cd ../bob\nanvil-merge install\nanvil-merge claim T001 --actor bob\ngit commit -qam claim")
    reader.compare(re.search(r"(?ms)^```console\n(.*?)^```", readme_section("# anvil-merge"))[1])


@pytest.mark.real_start
def test_the_readmes_path(reader):
    reader.follow(readme_section("## Use it"))
    assert reader.tasks() == ["done"] and reader.app.is_clean
    reader.type("git clone -q ../hub.git ../teammate\ncd ../teammate\nanvil-merge install")
    assert reader.tasks() == ["done"] and "anvil-state" in reader.type("anvil-merge sync")


def test_the_readme_with_anvil(reader):
    reader.type("anvil init --with-sample")
    reader.follow(readme_section("## With anvil"))
    assert reader.tasks()[0].startswith("claimed") and "anvil claim" in (reader.app.path / "AGENTS.md").read_text()
