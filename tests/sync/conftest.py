import pytest

from support.hub import Hub


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path / "hub.git")


@pytest.fixture
def alice(hub):
    """The clone that shared a project with the ready tasks T001 to T003."""
    machine = hub.founder()
    machine.share()
    return machine


@pytest.fixture
def bob(hub, alice):
    return hub.member("bob")
