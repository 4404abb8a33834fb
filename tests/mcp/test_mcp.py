"""The MCP server, through the real client, which checks every result against its tool's output schema."""

import inspect
import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, StdioServerParameters, stdio_client

from anvil_merge.api import Project
from anvil_merge.mcp.paging import PAGE_CHARACTERS
from anvil_merge.mcp.server import Calls, described
from anvil_merge.mcp.tools import TOOLS

from support.hub import Hub
from support.laptops import two_laptops
from support.shell import CHECKOUT, Clone, run, tree

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
INITIALIZE = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}).encode() + b"\n"


class Agent:
    """Calls a tool by name. `answer` is the real client's `call_tool`, or the server's own handler."""

    def __init__(self, answer):
        self.answer = answer

    def __call__(self, tool, **arguments):
        result = self.answer(tool, arguments)
        assert not result.isError, result.content[0].text
        assert json.loads(result.content[0].text) == result.structuredContent
        return result.structuredContent

    def refusal(self, tool, **arguments):
        result = self.answer(tool, arguments)
        assert result.isError
        return result.content[0].text

    def pages(self, tool, **arguments):
        found = [self(tool, **arguments)]
        while cursor := found[-1]["next_cursor"]:
            found.append(self(tool, cursor=cursor, **arguments))
        assert max(len(json.dumps(page, separators=(",", ":"))) for page in found) < PAGE_CHARACTERS * 1.1
        return found


@contextmanager
def connected(clone, actor="agent-1", tools="all"):
    environment = os.environ | {"HOME": str(getattr(clone, "home", os.environ["HOME"]))}
    options = ["mcp", "--project", str(clone.root), "--actor", actor, "--tools", tools]
    server = StdioServerParameters(command="anvil-merge", args=options, env=environment)
    errors = clone.path.parent / f"{clone.name}.stderr"
    with (
        errors.open("w") as stderr,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(stdio_client(server, stderr)) as streams,
        portal.wrap_async_context_manager(ClientSession(*streams)) as client,
    ):
        agent = Agent(lambda tool, arguments: portal.call(client.call_tool, tool, arguments))
        agent.instructions = portal.call(client.initialize).instructions
        agent.list_tools = lambda: portal.call(client.list_tools)
        yield agent
    assert errors.read_text() == ""


def direct(clone):
    return Agent(Calls(str(clone.root), "agent-1").answer)


def test_an_agents_whole_loop_on_shared_state(tmp_path):
    hub = Hub(tmp_path / "hub.git")
    founder = hub.founder(tasks=())
    founder.share()
    founder.api.add_task("parser"), founder.api.add_task("urgent", priority="high"), founder.sync()
    with connected(hub.clone("fresh")) as agent:
        assert all(f"`{step}`" in agent.instructions for step in ("claim_next", "renew", "submit", "sync"))
        assert agent("sync")["remote"] == "origin"
        assert [task["title"] for task in agent("next")["tasks"]] == ["urgent", "parser"]
        task = agent("claim_next")["task"]["alias"]
        assert agent("sync", task=task)["task"]["held"]
        assert "agent-1" in agent.refusal("claim", task=task, actor="other")
        agent("renew", lease_minutes=5)
        agent("append", action="progress.noted", target=task, payload={"notes": "half done"})
        agent("submit", task=task, commands=["pytest"], files=["a.py"], output="1 passed")
        assert agent("show", id=agent("show", id=task)["evidence_id"])["output"] == "1 passed"
        Project(founder.path.parent / "fresh", "reviewer").review(task, approve=True)
        agent("claim", task=agent("next")["tasks"][0]["id"])
        agent("release", reason="out of time")
        assert agent("sync")["sent"] == 0  # each of those was published as it was made
    founder.sync()
    assert {task["title"]: task["status"] for task in founder.api.status()["tasks"]} == {
        "parser": "ready",
        "urgent": "done",
    }


def test_the_other_tools_on_branches_with_a_conflict_and_keep(tmp_path, monkeypatch):
    lena, omar = two_laptops(tmp_path, monkeypatch)
    lena.api.claim("T001"), lena.commit(), lena("git push -q")
    with connected(omar.install()) as agent:
        lost = agent("claim", task="T001")
        omar.commit(), omar("git fetch -q")
        assert agent("conflicts", branch="origin/main")["conflicts"][0]["claim_id"] == lost["id"]
        omar("git pull -q")
        assert agent("status")["set_aside"] == agent("conflicts")["conflicts"] != []
        assert "agent-1 (Lena)" in agent.refusal("submit", task="T001")
        agent("keep", id=lost["id"])
        agent("submit", task="T001")
        assert agent("show", id=lost["event_id"])["commit"]["author"] == "Omar <omar@example.com>"
        assert agent("show", id=lost["id"])["device_label"] == "Omar"
        assert len(agent("actors")["actors"]) == 2

        feature = agent("add_feature", title="all")
        task = agent("add_task", title="four", feature=feature["alias"], dependencies=["T001"], files=["a.py"])
        agent("edit_task", task=task["id"], priority="low")
        agent("parse_prd", source="# Links\n"), agent("revise_prd", source="# Links\n\nMore.\n")
        agent("review_prd"), agent("approve_prd")
        assert agent("show", id="default")["status"] == "approved"
        assert agent("show", id=feature["id"])["kind"] == "feature"
        assert "four" in [change["title"] for change in agent("diff")["changes"]]
        assert agent("log", action="prd", limit=1)["events"][0]["action"] == "prd.approved"


def test_a_call_can_name_a_worktree_of_the_servers_clone_and_no_other(tmp_path):
    main = Clone.init(tmp_path / "main", project="services/api")
    main.start_project()
    main("git worktree add -q ../../../side")
    stranger = main.clone("stranger", installed=False)
    agent, side = direct(main), str(tmp_path / "side")
    agent("claim", task="T001", worktree=side)

    def first(**arguments):
        return agent("status", **arguments)["tasks"][0]

    assert (first()["status"], first(worktree=side)["status"]) == ("ready", "claimed")
    assert first(everywhere=True)["status"] == "claimed" and "side" in first(everywhere=True)["place"]
    for wrong in (str(stranger.root), f"{side}/missing", "a\0b"):
        assert side in agent.refusal("claim", task="T002", worktree=wrong)
    assert "worktre:" in agent.refusal("claim", task="T002", worktre=side)
    assert main.is_clean and stranger.is_clean


def test_large_answers_come_in_pages_that_add_up_to_the_whole(alice):
    api, agent = alice.api, direct(alice)
    with api.batch():
        for number in range(230):
            api.add_task(f"task {number}", description="long " * 400 if number % 3 else "")
    api.claim("T200"), api.renew()
    pages = agent.pages("log")
    assert len(pages) > 5
    assert [event for page in reversed(pages) for event in page["events"]] == api.log()
    assert [len(page["events"]) for page in agent.pages("log", id="T200", limit=1)] == [1, 1, 1]
    assert agent("log", limit=0)["events"] == []
    pages = agent.pages("status")
    assert len(pages) >= 3 and len(pages[0]["claims"]) == 1
    assert [task["id"] for page in pages for task in page["tasks"]] == [task["id"] for task in api.status()["tasks"]]
    assert sum(len(page["tasks"]) for page in agent.pages("next")) == 232


def test_one_huge_event_or_output_does_not_flood_a_page(alice):
    api, agent = alice.api, direct(alice)
    prd = api.parse_prd("# Links\n\n" + "many words " * 5000)
    api.claim("T001"), api.submit("T001", output="line\n" * 100_000 + "1 failed")
    assert prd["event_id"] in agent.pages("log", action="prd")[0]["events"][0]["payload_json"]["omitted"]
    [shown] = agent.pages("show", id=api.show("T001")["evidence_id"])
    assert shown["output"].endswith("1 failed") and "500,008" in shown["output_problem"]


def test_a_cursor_from_before_a_merge_is_refused_and_skips_nothing(alice, bob):
    alice.add("earlier"), bob.add("later"), bob.add("latest")
    agent = direct(bob)
    cursor = agent("log", limit=1)["next_cursor"]
    bob("git pull -q")
    assert "Start again" in agent.refusal("log", cursor=cursor)


def test_a_write_between_two_pages_moves_no_row(alice, monkeypatch):
    monkeypatch.setattr("anvil_merge.mcp.paging.PAGE_ROWS", 2)
    agent = direct(alice)
    first = agent("next")
    agent("claim", task="T001")
    assert [task["title"] for task in agent("next", cursor=first["next_cursor"])["tasks"]] == ["three"]
    assert "Start again" in agent.refusal("status", cursor=first["next_cursor"])


def test_bad_arguments_are_refused_without_being_quoted(alice):
    agent = direct(alice)
    assert "task: Field required" in agent.refusal("claim")
    assert "private" not in agent.refusal("submit", task="T001", commands={"private": 1})
    assert "The tools are" in agent.refusal("rebuild")
    assert "from 0 up" in agent.refusal("log", limit=-1)
    for cursor in ("-1", "x", "9" * 5000):
        assert "not a cursor" in agent.refusal("status", cursor=cursor)
    assert alice.is_clean
    task = agent("add_task", title="[1]", files='["a.py"]')
    assert [alice.api.show(task["id"])[key] for key in ("title", "files")] == ["[1]", ["a.py"]]


def test_discard_needs_to_be_told_where_to_start(alice):
    agent = direct(alice)
    agent("add_task", title="stays")
    mistake = agent("add_task", title="a mistake")
    for vague in ({}, {"first": None}, {"first": ""}):
        assert "first:" in agent.refusal("discard", **vague)
    agent("discard", first=mistake["event_id"])
    assert alice.titles == ["one", "stays", "three", "two"]


def test_nobody_approves_their_own_submission_by_any_tool_or_name(alice):
    agent = direct(alice)
    agent("claim", task="T001"), agent("submit", task="T001"), agent("claim", task="T002")
    agent("claim", task="T003", actor="agent-2"), agent("submit", task="T003", actor="agent-2")
    before = alice.log.read_bytes()
    for actor in (None, "reviewer"):
        assert "own work" in agent.refusal("review", task="T001", approve=True, actor=actor)
        assert "own work" in agent.refusal("review_all", tasks=["T003", "T001"], approve=True, actor=actor)
        assert "own work" in agent.refusal("close_task", task="T002", reason="finished", done=True, actor=actor)
    assert "own work" in agent.refusal("review", task="T003", approve=True, actor="agent-2")
    verdict = {"task_id": "T001", "reviewer": "lead", "decision": "accepted"}
    assert "cannot make" in agent.refusal("append", action="task.applied", payload=verdict)
    change = {"from": "needs_review", "to": "done"}
    assert "cannot make" in agent.refusal("append", action="task.status_changed", target="T001", payload=change)
    assert alice.log.read_bytes() == before
    agent("review", task="T001", approve=False), agent("review", task="T003", approve=True)
    assert [task["status"] for task in agent("status")["tasks"]] == ["drafted", "claimed", "done"]


def test_a_worker_gets_the_tools_of_its_loop_and_no_others(alice):
    with connected(alice, tools="worker") as agent:
        listed = agent.list_tools()
        assert len(listed.model_dump_json(exclude_none=True)) < 8000
        named = set(re.findall(r"`(\w+)`", agent.instructions)) & {tool.name for tool in TOOLS}
        assert named == {tool.name for tool in listed.tools}
        task = agent("claim_next", wait=40)["task"]["id"]
        agent("note", task=task, text="half done")
        assert agent("submit", task=task, next=True)["next"]["task"]["title"] == "two"
    assert "no tool review" in Agent(Calls(".", None, worker_only=True).answer).refusal("review", task=task)


def test_a_write_says_when_the_secret_gate_is_off(alice):
    assert "are installed" in direct(alice.clone("bare", installed=False))("claim", task="T001")["notices"][0]


def test_every_method_is_a_described_and_documented_tool(alice):
    tools = [described(signature) for signature in Calls(".", None).signatures.values()]
    methods = {name for name, _ in inspect.getmembers(Project, inspect.isfunction) if name[0] != "_"}
    for_people = {"share", "unshare", "leave", "install", "uninstall", "doctor", "migrate", "rebuild", "verify"}
    for_people |= {"guide", "config", "recover"}
    for_people |= {"reconcile", "repair", "compact", "scan", "scrub", "allow", "purge", "board"}
    assert methods - {tool.name for tool in tools} <= {"batch", "answering", "forbid_self_approval", *for_people}
    page = (CHECKOUT / "docs/reference/mcp.md").read_text()
    for tool in tools:
        assert f"`{tool.name}`" in page
        assert all(parameter.get("description") for parameter in tool.inputSchema["properties"].values()), tool.name
        assert tool.outputSchema["required"], tool.name
    networked = {"release", "review", "review_all", "keep"}
    networked |= {"claim", "claim_next", "renew", "submit", "sync"}
    networked |= {"close_task", "reopen_task", "delete_task", "mark_landed", "import_tasks"}
    assert {tool.name for tool in tools if tool.annotations.openWorldHint} == networked

    alice.api.claim("T001")
    before = tree(alice.path, skip=[".git", "state.db"])
    for tool in tools:
        if tool.annotations.readOnlyHint:
            direct(alice)(tool.name, **dict.fromkeys(tool.inputSchema.get("required", []), "T001"))
    assert tree(alice.path, skip=[".git", "state.db"]) == before


def test_the_end_of_input_is_a_clean_exit(alice):
    assert run("anvil-merge mcp </dev/null", alice.root).output == ""


@pytest.mark.parametrize("how", ["closes stdin", "closes stdout first", "presses Ctrl-C"])
def test_a_client_that_leaves_causes_no_traceback(alice, how):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["anvil-merge", "mcp"], cwd=alice.root, bufsize=0, **pipes) as server:
        if how == "closes stdout first":
            server.stdout.close()
        server.stdin.write(INITIALIZE)
        if how != "closes stdout first":
            assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "anvil-merge"
        if how == "presses Ctrl-C":
            server.send_signal(signal.SIGINT)
        else:
            server.stdin.close()
        assert server.wait(60) == (-signal.SIGINT if how == "presses Ctrl-C" else 0)
        assert server.stderr.read() == b""
