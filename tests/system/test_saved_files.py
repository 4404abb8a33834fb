"""Files as editors and shells save them give the same result as clean ones, or a message that names the cause."""

import pytest
import yaml

from anvil_merge.api import Project
from anvil_merge.errors import Refusal
from anvil_merge.secrets.policy import text_digest
from anvil_merge.storage import secret_policy
from anvil_merge.storage.layout import Folder

from support.events import token
from support.shell import run

CONFIGS = {
    "indented": b"  name: x\n  events_storage: local\n",
    "JSON": b'{"name": "x", "events_storage": "local"}',
    "with an end mark": b"name: x\n...\n",
    "UTF-16": "name: x\r\nevents_storage: local\r\n".encode("utf-16"),
}


@pytest.mark.parametrize("form", CONFIGS)
def test_a_migration_leaves_the_config_readable(tmp_path, form):
    Project.init(tmp_path, "demo", local=True, actor="ann")
    (config := tmp_path / ".anvil/config.yaml").write_bytes(CONFIGS[form])
    run("anvil-merge migrate --git-events")
    assert yaml.safe_load(config.read_bytes()) == {"name": "x", "events_storage": "git"}


def test_a_config_with_an_impossible_date_is_named(tmp_path):
    (tmp_path / ".anvil").mkdir()
    (tmp_path / ".anvil/config.yaml").write_text("since: 2027-13-01\n")
    with pytest.raises(Refusal, match=r"config\.yaml is not a YAML mapping"):
        Project.init(tmp_path, "demo", actor="ann")


def test_false_alarms_in_utf_16_count_before_and_after_one_is_added(tmp_path):
    folder = Folder(str(tmp_path))
    (tmp_path / "allowed-findings").write_text(f"aaaa {text_digest('first')}\r\n", encoding="utf-16")
    assert secret_policy.policy_of(folder).texts == {text_digest("first")}
    secret_policy.allow(folder, [("bbbb", "second")])
    assert secret_policy.policy_of(folder).texts == {text_digest("first"), text_digest("second")}


@pytest.mark.parametrize("heading", ["  # Billing", "#\tProject:\tBilling"])
def test_a_prds_heading_may_be_spaced_as_markdown_allows(tmp_path, heading):
    project = Project.init(tmp_path, "demo", actor="ann")
    project.parse_prd(f"{heading}\n\nText\n")
    assert [prd["title"] for prd in project.status()["prds"]] == ["Billing"]


def test_a_prd_that_is_saved_again_in_utf_16_is_still_gated(alice):
    alice.api.parse_prd("# Billing\n")
    (alice.path / "plan.md").write_text(f"# Billing\r\nUse {token()}.\r\n", encoding="utf-16")
    assert "plan.md" in alice("git add plan.md && git commit -m x", code="fail").stderr
