"""The guide's loop works when its commands are run as they are printed."""

import json
import re

import pytest

from support.anvil import Anvil
from support.shell import Clone, run


class Agent:
    """Runs the commands of a clone's guide, which it finds by their first words."""

    def __init__(self, clone, text):
        self.clone, self.commands, self.used = clone, re.findall(r"`((?:anvil-merge|anvil|git) [^`]*)`", text), set()

    def knows(self, start):
        return any(command.startswith(start) for command in self.commands)

    def __call__(self, start, task="", code=0, more=""):
        command = next(command for command in self.commands if command.startswith(start))
        self.used.add(command)
        done = self.clone(command.replace("TASK", task).replace("...", more), code)
        return json.loads(done.stdout) if "--json" in command else done.stdout

    def take(self):
        return self("anvil-merge claim")["task"]["id"]

    def do(self, task):
        """Do a task and hand it in. Return the next one, or None."""
        assert task in self("anvil-merge show", task)
        if self.knows("git push"):
            self.clone(f"git switch -q -c work-{task} main")
        self("anvil-merge note", task), self("anvil-merge renew", task)
        self.clone(f"echo done >{task} && git add {task} && git commit -qm Work -m 'Task: {task}'")
        if self.knows("git push"):
            self("git push")
        following = self("anvil-merge submit", task)["next"]
        if self.knows("git add"):
            self("git add", task)
        return following and following["task"]["id"]


def repository_with_a_remote():
    run("git init -q --bare hub.git && git clone -q hub.git lead")
    lead = Clone("lead")
    lead("git commit -q --allow-empty -m start && git push -q -u origin HEAD:main")
    return lead


def test_five_commands_take_a_beads_file_to_two_agents_on_two_clones():
    lead = repository_with_a_remote()
    records = [{"id": f"bd-{number}", "title": f"Title {number}", "status": "open"} for number in range(3)]
    lead.write(".beads/issues.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    lead.write("AGENTS.md", "Be brief.")
    lead("anvil-merge share")
    assert "anvil-merge guide" in lead("anvil-merge import .beads/issues.jsonl").stdout
    lead("anvil-merge guide >> AGENTS.md")
    run("git clone -q hub.git teammate")
    teammate = Clone("teammate")
    assert "anvil-merge guide" in teammate("anvil-merge install").stdout.splitlines()[-1]
    text = (lead.root / "AGENTS.md").read_text()
    assert text.startswith("Be brief.\n## Tasks\n")

    one, other = Agent(teammate, text), Agent(lead, text)
    other("anvil-merge release", other.take())
    first, second = one.take(), other.take()
    third = other.do(second)
    assert len({first, second, third}) == 3 and one.do(first) is None and other.do(third) is None
    other("anvil-merge sync")
    lead(f"anvil-merge review {first} {second} {third} --approve --actor reviewer")
    assert one("anvil-merge claim", code=1)["error"]["code"] == "all_done"
    assert other.used == set(other.commands)


@pytest.mark.parametrize("option", ["", "--local"])
def test_the_loop_on_branches_and_in_local_mode(option):
    clone = repository_with_a_remote()
    assert "anvil-merge share" in clone("anvil-merge install").stdout.splitlines()[-1]
    clone(f"anvil-merge init {option} && anvil-merge task add one && anvil-merge task add two")
    agent = Agent(clone, clone("anvil-merge guide").stdout)
    assert agent.do(agent.do(agent.take())) is None
    assert [task["status"] for task in clone.api.status()["tasks"]] == ["needs_review"] * 2 and clone.is_clean


def test_the_loop_beside_anvil(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.com\n")
    clone = repository_with_a_remote()
    clone("anvil init --with-sample && anvil-merge share")
    agent = Agent(clone, clone("anvil-merge guide").stdout)
    agent("anvil-merge sync")
    task = agent("anvil-merge next")["tasks"][0]["id"]
    agent("anvil claim", task)
    worktrees = re.findall(r"(?m)^worktree (.*)", clone("git worktree list --porcelain").stdout)
    clone.root = worktrees[-1]
    agent("anvil submit", task, more="--commands pytest --files-changed a.py")
    agent("anvil-merge sync")
    assert len(worktrees) == 2 and clone.json(f"show {task}")["status"] == "needs_review"
    for command in (f"task close {task} --reason no", f"task reopen {task}", f"task delete {task}", "import -"):
        assert "`anvil plan`" in clone(f"anvil-merge {command}", code=1, stdin="- [ ] more").stderr


def test_anvils_log_on_branches_gets_anvils_commands(tmp_path):
    text = Anvil.create(tmp_path / "app")("anvil-merge guide").stdout
    assert "`anvil claim TASK --worktree`" in text and "git add .anvil" in text and "sync" not in text
