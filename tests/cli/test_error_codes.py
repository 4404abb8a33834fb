"""A refusal has one code, through the command line, Python and MCP."""

import re
from pathlib import Path

import pytest

from anvil_merge.api import Code, Refusal
from anvil_merge.mcp.server import Calls

from support.shell import Clone


@pytest.fixture
def clone(tmp_path):
    clone = Clone.init(tmp_path / "work").start_project()
    clone.api.edit_task("T002", dependencies=["T001"])
    clone.api.edit_task("T003", dependencies=["T001"])
    clone("anvil-merge claim T001 --actor other")
    return clone


@pytest.mark.parametrize(
    ("command", "method", "arguments", "code"),
    [
        ("claim T001", "claim", {"task": "T001"}, "taken"),
        ("claim T002", "claim", {"task": "T002"}, "not_ready"),
        ("claim --next", "claim_next", {}, "nothing_free"),
        ("submit T001", "submit", {"task": "T001"}, "not_holder"),
        ("renew T002", "renew", {"id": "T002"}, "not_holder"),
        ("show T009", "show", {"id": "T009"}, "unknown"),
    ],
)
def test_each_interface_gives_the_same_code_and_message(clone, command, method, arguments, code):
    with pytest.raises(Refusal) as refused:
        getattr(clone.api, method)(**arguments)
    expected = {"error": {"code": code, "message": str(refused.value)}}
    assert refused.value.code == code
    assert clone.json(command, code=1) == expected
    assert Calls(str(clone.root), clone.name).answer(method, arguments).structuredContent == expected


def test_a_refusal_prints_nothing_on_stdout_without_json(clone):
    assert clone("anvil-merge claim T001", code=1).stdout == ""


def test_a_project_with_no_open_task_is_all_done(tmp_path):
    clone = Clone.init(tmp_path / "work")
    clone("anvil-merge init")
    assert clone.json("claim --next", code=1)["error"]["code"] == "all_done"


def test_the_docs_list_every_code():
    page = (Path(__file__).parents[2] / "docs/reference/conventions.md").read_text()
    rows = re.findall(r"(?m)^\| (`.*?) \|", re.search(r"(?s)## Errors(.*?)## ", page)[1])
    assert set(re.findall(r"\w+", " ".join(rows))) == set(Code)
