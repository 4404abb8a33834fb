"""The forms in which a log still holds an event, by which the gate tells a drop or new text."""

from anvil_merge.anvil.replayable_lines import carrier_for
from anvil_merge.log.log import Log

from support.events import Branch, edited, respelled

_, EVENT, OTHER = Branch.with_tasks("T1", "T2").events


def test_an_event_is_held_when_respelled_carried_or_glued_to_other_text():
    for text in (respelled(EVENT), carrier_for(EVENT).line, b'{"torn' + EVENT.line):
        held = Log(text + b"\n")
        assert held.accounts_for(EVENT) and held.has_text_of(EVENT) and held.has_text_of(carrier_for(EVENT))
        assert not held.accounts_for(OTHER) and not held.has_text_of(OTHER)


def test_other_content_under_its_id_accounts_for_an_event_and_is_new_text():
    held = Log(edited(EVENT, actor="other").line)
    assert held.accounts_for(EVENT) and not held.has_text_of(EVENT)


def test_an_event_with_a_sequence_id_is_known_under_its_new_id():
    held = Log(EVENT.line)
    assert held.accounts_for(edited(EVENT, id="E000002")) and not held.accounts_for(edited(OTHER, id="E000002"))


def test_a_derived_line_may_come_and_go():
    assert Log().accounts_for(edited(EVENT, actor="anvil-merge"))
