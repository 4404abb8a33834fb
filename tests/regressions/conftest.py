import pytest

from support.hub import Hub


@pytest.fixture(autouse=True)
def users_defaults(monkeypatch):
    for name in ("ANVIL_STATE_LAYOUT", "ANVIL_MERGE_HERE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path / "hub.git")


@pytest.fixture
def sharer(hub, shared_template):
    """A clone that has shared a project with the ready tasks T001 to T003."""
    return shared_template.alice(hub)
