"""Three machines write a real program of twelve dependent modules, and the lead squashes each into main."""

import json

import pytest

from support.anvil import PRD, Anvil, task_text
from support.bridged import Laptop
from support.hub import Hub
from support.sizes import LONG_FORM

# Module N's value is N plus the values of the modules that it imports.
IMPORTS = {1: [], 2: [], 3: [1], 4: [1, 2], 5: [2], 6: [3, 4], 7: [4, 5], 8: [5], 9: [6, 7], 10: [7, 8], 11: [9]}
IMPORTS[12] = [10, 11]
WRONG_AT_FIRST, AGENT_DIES = 4, 7


def value(number):
    return number + sum(map(value, IMPORTS[number]))


def name(number):
    return f"T{number:03}"


class Alone:
    """The loop with anvil-merge alone."""

    def __init__(self, hub, modules):
        self.lead = hub.founder(tasks=[])
        self.lead.share()
        for number, imports in modules.items():
            self.lead.api.add_task(f"Module {number}", dependencies=list(map(name, imports)))
        self.lead.sync()
        self.agents = [hub.member("ben"), hub.member("cat")]

    def claim(self, agent):
        """Start a free task. Return its number, its worktree, and what the agent was told."""
        done = agent("git checkout -q main && anvil-merge claim --next --json", code=None)
        if done.returncode:
            return None
        receipt = json.loads(done.stdout)
        task = receipt["task"]
        agent(f"{receipt['update_command'] or ':'} && git checkout -qb {receipt['id']}/{task['id']}")
        return int(task["alias"][1:]), agent.path, done.stderr

    def submit(self, agent, number, worktree):
        agent(f"anvil-merge submit {name(number)}")


class BesideAnvil:
    """The loop of docs/guides/anvil.md."""

    def __init__(self, hub, modules):
        tasks = (
            task_text(name(number), f"Module {number}", files=f"m{number}.py").replace(
                "\n\nModule",
                f"\n**Dependencies:** {', '.join(map(name, imports))}\n\nModule" if imports else "\n\nModule",
            )
            for number, imports in modules.items()
        )
        self.lead = Laptop.found(hub, prd=PRD.partition("### T001")[0] + "".join(tasks))
        self.lead.share()
        self.agents = [Laptop.cloned(hub, "ben"), Laptop.cloned(hub, "cat")]

    def claim(self, agent):
        agent("anvil-merge sync && git pull -q --ff-only")
        if not (free := agent.json("next")["tasks"]):
            return None
        task = free[0]["id"]
        agent.anvil(f"claim {task} --worktree --actor {agent.name}")
        told = agent(f"anvil-merge sync {task}").stderr
        return int(task[1:]), agent.home / f"wt-{task.lower()}", told

    def submit(self, agent, number, worktree):
        agent.anvil(f"submit {name(number)} --commands pytest --files-changed m{number}.py --actor {agent.name}")
        agent(
            f"anvil-merge sync && b=$(git -C {worktree} branch --show-current) && git worktree remove {worktree}"
            " && git branch -qD $b"
        )


@pytest.mark.parametrize("team", [Alone, pytest.param(BesideAnvil, marks=LONG_FORM)])
def test_no_agent_starts_without_the_code_that_it_builds_on(tmp_path, team):
    team = team(Hub(tmp_path / "hub.git"), IMPORTS)
    lead, started, approved = team.lead, [], []
    while not (lead.path / "m12.py").exists():
        submitted = [number for agent in list(team.agents) if (number := work(team, agent, started))]
        assert submitted or approved or started[-1] == AGENT_DIES, "the fleet has stalled"
        lead("anvil-merge sync && git fetch -q")
        for number in approved:  # a round late, so that the agents meet tasks that are done and not merged
            branch = lead.json(f"show {name(number)}")["branch"]
            lead(
                f"git merge -q --squash origin/{branch} && git commit -qm squashed && git push -q origin main :{branch}"
            )
        approved = [number for number in submitted if review(lead, number)]
        if started.count(AGENT_DIES) == 1 and len(team.agents) == 1:
            lead(f"anvil-merge release {name(AGENT_DIES)} --force --reason 'it died'")
        lead("anvil-merge sync")

    assert lead("python -Bc 'import m12; print(m12.VALUE)'").stdout == f"{value(12)}\n"
    assert sorted(started) == sorted([*IMPORTS, WRONG_AT_FIRST, AGENT_DIES])
    assert [(task["status"], task["landed"]) for task in lead.json("status")["tasks"]] == [("done", True)] * 12


def work(team, agent, started):
    """Do a free task, and return its number if it was submitted."""
    if not (claimed := team.claim(agent)):
        return None
    number, worktree, told = claimed
    is_first = number not in started
    started.append(number)
    imports = [f"m{other}" for other in IMPORTS[number]]
    assert all((worktree / f"{module}.py").exists() for module in imports)
    if not is_first:
        assert {WRONG_AT_FIRST: "rejected by", AGENT_DIES: "it died"}[number] in told
    if not is_first and number == AGENT_DIES:
        [branch] = [
            one["branch"] for one in agent.json(f"show {name(number)}")["attempts"] if one["outcome"] == "forced"
        ]
        agent(f"cd {worktree} && git pull -q --no-edit origin {branch}")
    else:
        own = 0 if is_first and number == WRONG_AT_FIRST else number
        total = " + ".join([str(own), *(f"{module}.VALUE" for module in imports)])
        text = "".join(f"import {module}\n" for module in imports) + f"VALUE = {total}\n"
        (worktree / f"m{number}.py").write_text(text)
        agent(f"cd {worktree} && git add m{number}.py && git commit -qm 'Module {number}'")
    agent(f"cd {worktree} && git push -qf --no-verify origin HEAD")
    if is_first and number == AGENT_DIES:
        team.agents.remove(agent)
        team.agents[0]("git fetch -q")
        return None
    team.submit(agent, number, worktree)
    return number


def review(lead, number):
    """Read the submitted change, and approve it if the module's own number is right."""
    is_right = f"+VALUE = {number}" in lead(lead.json(f"show {name(number)}")["diff_command"]).stdout
    lead(f"anvil-merge review {name(number)} {'--approve' if is_right else '--reject --reason wrong'}")
    return is_right


def test_beside_anvil_sync_holds_back_an_agent_that_lacks_the_code(tmp_path):
    team = BesideAnvil(Hub(tmp_path / "hub.git"), {1: [], 3: [1]})
    lead, (ben, cat) = team.lead, team.agents
    work(team, ben, [])
    lead("anvil-merge sync && git fetch -q && anvil-merge review T001 --approve")
    cat("anvil-merge sync")
    cat.anvil("claim T003 --worktree")
    assert "not merged into origin/main. Do not start." in cat("anvil-merge sync T003", code=1).stderr
    lead(f"git merge -q --squash origin/{lead.json('show T001')['branch']} && git commit -qm squashed && git push -q")
    cat(cat("anvil-merge sync T003").stderr.split("`")[1])
    assert (cat.home / "wt-t003/m1.py").exists()


def test_a_commit_that_anvil_recorded_alone_counts_only_where_it_can_be_checked(tmp_path):
    clone = Anvil.create(tmp_path / "solo")
    clone("git checkout -qb side")
    clone.write("x.py", "x\n")
    commit = clone.commit().head
    clone("git checkout -q main")
    for task, sha in (("T001", commit[:8]), ("T005", "abcdef12")):
        clone.claim(task)
        clone.submit(task, f"--commit-sha {sha}")
    assert [clone.json(f"show {task}")["landed"] for task in ("T001", "T005")] == [False, None]
    clone.commit()
    clone("git merge -q --squash side && git commit -qm squashed")
    assert clone.json("show T001")["landed"] is True
