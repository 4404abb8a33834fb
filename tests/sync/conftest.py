import pytest

from support.hub import Hub


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path / "hub.git")


@pytest.fixture
def alice(hub, shared_template):
    """The clone that shared a project with the ready tasks T001 to T003."""
    return shared_template.alice(hub)


@pytest.fixture
def bob(hub, alice, shared_template):
    return shared_template.bob(hub)
