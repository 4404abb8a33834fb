"""The device's id, and how actors are told apart."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from anvil_merge.errors import Refusal
from anvil_merge.log.actors import DEVICE_ID, Actor, Device, Names, device_of
from anvil_merge.storage import device

from support.shell import Clone

LENA = Actor("agent-1", "D-00000000000a", "Lena")
LENAS_OTHER = Actor("agent-1", "D-00000000000b", "Lena")
OMAR = Actor("agent-1", "D-00000000000c", "Omar")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def test_clones_that_start_at_once_share_one_id(home, tmp_path):
    roots = [str(Clone.init(tmp_path / name).path) for name in ("one", "two")]
    with ThreadPoolExecutor(8) as pool:
        [found] = set(pool.map(device.current, roots * 4))
    assert DEVICE_ID.fullmatch(found.id)
    assert found.label == "test"


def test_another_user_or_machine_is_another_device(home, tmp_path, monkeypatch):
    first = device.current(".")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    assert device.current(".") == first
    (tmp_path / "machine-id").write_text("another machine with the same home folder")
    monkeypatch.setattr(device, "MACHINE_ID", str(tmp_path / "machine-id"))
    second = device.current(".")
    monkeypatch.setenv("HOME", str(tmp_path / "another user"))
    assert len({first, second, device.current(".")}) == 3


def test_the_variable_sets_the_id_and_its_text_stays_out_of_the_log(home, monkeypatch):
    monkeypatch.setenv("ANVIL_MERGE_DEVICE", "build-7.internal")
    hashed = device.current(".").id
    assert DEVICE_ID.fullmatch(hashed)
    assert device.current(".").id == hashed
    monkeypatch.setenv("ANVIL_MERGE_DEVICE", LENA.device)
    assert device.current(".").id == LENA.device
    assert not home.exists()


@pytest.mark.parametrize("no_home", ["/dev/null", "~"])
def test_without_a_home_folder_the_clone_keeps_the_id(no_home, tmp_path, monkeypatch):
    clone = Clone.init(tmp_path / "clone")
    monkeypatch.setenv("HOME", no_home)
    monkeypatch.chdir(clone.path)
    assert device.current(str(clone.path)) == device.current(str(clone.path))
    assert clone.is_clean


def test_a_stored_id_survives_an_editor_and_damage_is_named(home):
    first = device.current(".")
    [path] = home.rglob("device-*")
    path.write_bytes(f"\ufeff{first.id}\r\n\r\n".encode())
    assert device.current(".") == first
    path.write_text("")
    with pytest.raises(Refusal, match="does not hold a device id"):
        device.current(".")


def test_a_payload_cannot_bring_its_own_device():
    here = Device(LENA.device, "Lena")
    assert device_of(device.stamp({"notes": "x"}, here)) == here
    with pytest.raises(Refusal, match="another name"):
        device.stamp({"device": {"id": OMAR.device, "label": "Omar"}}, here)


@pytest.mark.parametrize("value", [None, "phone", [], {"id": 7, "label": ""}, {"id": "sda1", "label": "boot"}])
def test_a_field_of_another_shape_is_no_device(value):
    assert device_of({"device": value}) == Device()


def test_actors_are_the_same_by_name_and_device():
    assert LENA.same_as(LENA._replace(label="renamed"))
    assert LENA.same_as(Actor("agent-1"))
    assert Actor("agent-1").same_as(LENA)
    assert not LENA.same_as(LENAS_OTHER)
    assert not LENA.same_as(LENA._replace(name="agent-2"))


@pytest.mark.parametrize(
    ("others", "shown"),
    [
        ([Actor("agent-1"), OMAR._replace(name="agent-2"), LENA._replace(label="renamed")], "agent-1"),
        ([OMAR], "agent-1 (Lena)"),
        ([OMAR, LENAS_OTHER], "agent-1 (D-00000000000a)"),
    ],
)
def test_a_name_is_as_short_as_tells_it_apart(others, shown):
    assert Names([LENA, *others]).of(LENA) == shown
