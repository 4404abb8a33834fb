"""Who brought an event, and `verify --signed`, with real SSH signatures."""

import json

import pytest

from anvil_merge.git.line_origins import HistoryMissing
from anvil_merge.log.event import parse
from anvil_merge.log.ids import envelope, issue
from anvil_merge.storage import store_lookup
from anvil_merge.upkeep.verify_signed import faults

from support.anvil import Anvil
from support.laptops import two_laptops
from support.shell import run


@pytest.fixture
def laptops(tmp_path, monkeypatch):
    return two_laptops(tmp_path, monkeypatch, signing=True)


def messages(laptop, since=None):
    return [fault.message for fault in faults(laptop.store, since)]


def note(laptop, **env):
    return json.loads(
        laptop("""anvil-merge append progress.noted T001 --payload '{"notes": "x"}' --json""", **env).stdout
    )["event_id"]


def commit_unsigned(laptop):
    laptop("git add -A && git commit -q --no-verify --no-gpg-sign -m work")
    return laptop.head


def test_a_merge_and_a_compaction_leave_each_event_its_writers(laptops):
    lena, omar = laptops
    lenas, omars = lena.api.claim("T001"), omar.api.claim("T001")
    commits = lena.commit().head, omar.commit().head
    lena("git push -q")
    omar.install()("git pull -q && anvil-merge compact")
    omar.commit("compact")
    omar("anvil-merge verify --signed --strict")
    for laptop, receipt, commit in zip(laptops, (lenas, omars), commits, strict=True):
        shown = omar.api.show(receipt["event_id"])["commit"]
        assert (shown["id"], shown["signature"], shown["signer"]) == (commit, "good", laptop.email)
    text = omar(f"anvil-merge show {lenas['event_id']}").stdout
    assert all(part in text for part in (commits[0][:12], "author: Lena <", "signature: good, by lena@example.com"))


def test_a_forged_device_fails_on_branches(laptops):
    lena, omar = laptops
    note(omar), omar.commit()
    before = omar.head
    forged = note(omar, ANVIL_MERGE_DEVICE=lena.device)
    omar.commit()
    omar("anvil-merge verify")
    for since in ("", f"--since {before}"):
        [problem] = omar.json(f"verify --signed {since}", code=1)["problems"]
        assert problem["where"] == forged
        assert all(part in problem["message"] for part in (lena.device, lena.email, omar.email, omar.head[:12]))
    assert messages(omar, since="HEAD") == []


def test_a_forged_device_fails_on_shared_state(laptops):
    lena, omar = laptops
    omar.api.share()  # so he copies Lena's events to the branch, which must not make them his
    lena.api.sync()
    claim = lena.api.claim("T001")
    omar.api.claim("T002")
    omar("anvil-merge verify --signed")
    assert omar.api.show(claim["event_id"])["commit"]["signer"] == lena.email

    omar("git config remote.origin.receivepack false")  # so that the forgery is not published at once
    omar("anvil-merge release T001", ANVIL_MERGE_DEVICE=lena.device)
    omar("git config --unset remote.origin.receivepack")
    assert "`anvil-merge sync`" in messages(omar)[0]
    omar.api.sync(), lena.api.sync(), lena("git fetch -q")
    for since in ("", "--since origin/anvil-state~1"):
        [problem] = lena.json(f"verify --signed {since}", code=1)["problems"]
        assert f"{omar.email} signed for this one" in problem["message"]

    lena("git config commit.gpgSign false")
    lena.api.claim("T001")
    assert "is not signed" in messages(lena, since="origin/anvil-state~1")[0]


def test_leaving_the_device_out_is_no_way_to_use_a_claim(laptops):
    lena, omar = laptops
    claim = lena.api.claim("T001")["id"]
    lena.commit(), lena("git push -q"), omar("git pull -q")
    last = parse(omar.log.read_bytes().splitlines()[-1])
    payload = {"claim_id": claim, "released_by": "agent-1"}
    release = issue(
        envelope(last.instant, "agent-1", "claim.released", "claim", claim, payload), last.id, last.lamport + 1
    )
    omar.append(release.line + b"\n"), omar.commit()
    assert "two signers" in messages(omar)[0]


def test_each_kind_of_signature_that_is_not_good_is_named(laptops, tmp_path):
    _, omar = laptops
    event = note(omar)
    assert "Commit the log" in messages(omar)[0]
    assert omar.api.show(event)["no_commit"] == "it is not committed yet."

    def check(verdict, words):
        assert omar.api.show(event)["commit"]["signature"] == verdict
        [message] = messages(omar, since="HEAD~1")
        assert words in message and omar.head[:12] in message

    commit_unsigned(omar)
    check("unsigned", "is not signed")
    omar("git commit -q --amend --no-edit")
    assert messages(omar) == []
    signers = tmp_path / "allowed_signers"
    signers.write_text(signers.read_text().splitlines()[0])
    check("untrusted", "does not trust")
    omar("git reset -q --soft $(git cat-file commit HEAD | sed 's/^work/play/' | git hash-object -t commit -w --stdin)")
    check("bad", "bad signature")
    omar("git config --unset gpg.ssh.allowedSignersFile")
    check("unchecked", "allowedSignersFile")


def test_since_forgives_only_what_came_before(laptops):
    lena, _ = laptops
    lena.api.claim("T001")
    unsigned = commit_unsigned(lena)
    lena.api.renew(), lena.commit()
    assert len(messages(lena)) == 1
    assert messages(lena, since=unsigned) == []
    assert "names no commit" in lena("anvil-merge verify --signed --since nowhere", code=1).output


def test_an_edited_lamport_needs_a_signature_though_the_id_is_the_same(laptops):
    lena, _ = laptops
    last = lena.events[-1]["lamport"]
    lena.log.write_text(lena.log.read_text().replace(f'"lamport":{last}}}', f'"lamport":{last + 1}}}'))
    assert commit_unsigned(lena)[:12] in messages(lena)[0]


def test_other_line_endings_a_move_and_a_revert_of_a_revert_bring_nothing(laptops):
    lena, omar = laptops
    lena.api.claim("T001"), lena.commit(), lena("git push -q"), omar("git pull -q")
    omar("git revert --no-edit HEAD && git revert --no-edit HEAD")
    omar.log.write_bytes(b"\xef\xbb\xbf" + omar.log.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    commit_unsigned(omar)
    omar("mkdir moved && git mv .anvil moved/")
    commit_unsigned(omar)
    assert faults(store_lookup.open_store(omar.root / "moved")) == []


def test_a_squash_merge_makes_the_events_the_squashers(laptops):
    lena, omar = laptops
    event = lena.api.claim("T001")["event_id"]
    lena.commit(), lena("git push -q origin HEAD:feature")
    omar("git fetch -q && git merge -q --squash origin/feature"), omar.commit("squashed")
    assert omar.api.show(event)["commit"]["signer"] == omar.email
    assert "squashed" in messages(omar)[0]


def test_a_person_with_two_keys_is_one_signer_and_a_pattern_is_nobody(laptops, tmp_path):
    lena, omar = laptops
    note(omar, ANVIL_MERGE_DEVICE=lena.device), omar.commit()
    signers = tmp_path / "allowed_signers"
    signers.write_text(signers.read_text().replace(omar.email, lena.email))
    assert messages(omar) == []
    signers.write_text(signers.read_text().replace(lena.email, "*@example.com"))
    assert "two signers" in messages(omar)[0]


def test_a_clone_without_the_history_says_so_and_blames_nobody(laptops, tmp_path):
    lena, omar = laptops
    first = lena.events[0]["id"]
    omar.api.claim("T001"), omar.commit(), omar("git config uploadpack.allowFilter true")
    partial = omar.clone("partial", "--filter=blob:none", installed=False)
    assert "--filter" in partial.api.show(first)["no_commit"]
    shallow = omar.clone("shallow", "--depth 1", installed=False)
    assert "--unshallow" in shallow.api.show(first)["no_commit"]
    assert {actor["committers"] for actor in shallow.api.actors()} == {None}
    with pytest.raises(HistoryMissing):
        faults(store_lookup.open_store(shallow.root))
    run("git fetch -q --unshallow", shallow.root)
    assert shallow.api.show(first)["commit"]["id"] == lena.head


def test_a_damaged_cache_changes_no_answer(alice):
    event = alice.events[0]["id"]
    assert alice.api.show(event)["commit"]["id"] == alice.head
    [cache] = alice.path.rglob("provenance.db")
    cache.write_bytes(b"not a database" * 100)
    assert alice.api.show(event)["commit"]["id"] == alice.head


@pytest.mark.parametrize("option", ["--no-rebase", "--rebase"])
def test_an_event_in_a_carrier_is_brought_by_its_writers_commit(tmp_path, option):
    """After a rebase, no commit holds the event outside its carrier."""
    ann = Anvil.create(tmp_path / "ann")
    ben = ann.clone("ben")
    ann.claim(), ann.commit(), ben.claim()
    event, commit = ben.events[-1]["id"], ben.commit().head
    ben(f"git pull -q {option}")
    shown = ben.api.show(event)
    assert shown["carrier_id"]
    assert shown["commit"]["id"] == (ben.head if option == "--rebase" else commit)
