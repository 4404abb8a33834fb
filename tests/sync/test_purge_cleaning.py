"""After a purge a clone removes each copy that is its own, names the rest, and deletes nothing of the user's."""

import base64
import json
from pathlib import Path

import pytest

from anvil_merge.git.repo import Repo
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.secrets.log_purge import Rewrite
from anvil_merge.storage import evidence_buffer, projection, purge_record, scrub_originals, store_lookup
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.elsewhere import line_cache
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.logfile import LogFile
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.sync.branch_peer import BranchPeer
from anvil_merge.sync.purge import copies, local_cleanup
from anvil_merge.sync.purge.copies import Spellings
from anvil_merge.sync.remote import Remote

from support.events import Branch, token
from support.probes import killed_before, locks_at

SECRET = "door" + "48151623"
TRACKING_REF = "refs/remotes/origin/anvil-state"


@pytest.fixture
def bob(team):
    return team.bob


def clean(machine, secret=SECRET):
    local_cleanup.schedule(store := machine.store, [secret])
    return local_cleanup.finish(store, TRACKING_REF)


def purge_by_hand(hub):
    redacted = Rewrite(Log(hub.log)).apply(lambda e: json.loads(e.line.decode().replace(SECRET, "[REDACTED:purged]")))
    hub.edit({"events-000001.jsonl": join(redacted.lines), "purges": b"2027-01-01T00:00:00Z purge 00\n"})
    hub.move(hub.git("commit-tree", f"{hub.tip}^{{tree}}", "-m", "Purge").decode().strip())


def pull(machine):
    BranchPeer(store := machine.store, Remote.of(store)).pull()


def blob(machine, text):
    return machine("git hash-object -w --stdin", stdin=text).stdout.strip()


def test_a_secret_is_found_in_each_spelling_and_a_short_line_of_it_is_not():
    secret = 'pa"ss\\w\u00f6rd-48151623'
    spellings = Spellings([f"-----BEGIN KEY-----\n{secret}\nab\n"])
    forms = [secret, json.dumps(secret), json.dumps(json.dumps(secret)), json.dumps(secret, ensure_ascii=False)]
    forms += [base64.b64encode(f"{'x' * skipped}{secret}.".encode()).decode() for skipped in range(3)]
    for text in map(str.encode, forms):
        assert spellings.are_in(text) and not spellings.are_in(spellings.taken_out_of(text)), text
        assert len(blanked := spellings.blanked_in(text)) == len(text) and not spellings.are_in(blanked)
    assert not spellings.are_in(b"ab -----BEGIN KEY-----")


def test_each_file_of_the_clones_own_is_cleaned(bob):
    folder = bob.folder
    Path(line_cache.location(folder)).mkdir(), Path(folder.file("requests")).mkdir()
    own = [
        evidence_buffer.back_up(folder, b"old"),
        f"{line_cache.location(folder)}/lines-1.db",
        f"{folder.data}/joining.tmp",
        f"{folder.data}/board.html",
        folder.file("requests", "1.jsonl"),
        bob.path / ".git/anvil-merge/prd-headings",
    ]
    for path in own:
        Path(path).write_text(f"open {SECRET}\n")
    frozen = store_lookup.in_worktree(Folder(str(bob.log.parent)))
    frozen.view().close()
    with locks_at(folder, scrub_originals, "forget_originals") as held:
        assert clean(bob) == []
    assert not [path for path in map(Path, own) if path.exists() and SECRET in path.read_text()]
    assert not projection.databases(frozen.folder) and "log" in held[0] and not local_cleanup.pending(bob.store).secrets
    assert Path(own[0]).read_text().startswith("open ") and len(Path(own[4]).read_text()) == len(f"open {SECRET}\n")


def test_the_original_of_a_scrub_goes_and_its_old_id_stays_barred(bob):
    bob.note(f"one {token(1)}"), bob.note(f"two {token(2)}")
    renames = [scrub.renames for scrub in scrub_originals.newest_first(bob.folder)]
    assert clean(bob, token(1)) == []
    assert [token(2).encode() in original.line for original, _ in scrub_originals.originals(bob.folder)] == [True]
    assert [scrub.renames for scrub in scrub_originals.newest_first(bob.folder)] == renames and all(renames)


def test_what_is_the_users_is_named_and_left(bob):
    bob.write("committed.jsonl", f'{{"action": "{SECRET}"}}\n'), bob.commit(f"use {SECRET}")
    bob.write("earlier.jsonl", f'{{"action": "{SECRET} earlier"}}\n'), bob.commit(), bob("git reset -q --hard HEAD~")
    bob.write("staged.jsonl", f'{{"action": "{SECRET} staged"}}\n'), bob("git add staged.jsonl && rm staged.jsonl")
    files = [bob.write(name, SECRET) for name in ("untracked.txt", ".anvil/notes.bak", ".git/anvil/project/unknown")]
    draft, unrelated, old_log = blob(bob, f"my {SECRET}"), blob(bob, "a draft"), blob(bob, f'{{"action":"{SECRET}"}}')
    left = "\n".join(clean(bob))
    places = ["committed.jsonl in the commits", "earlier.jsonl in the commits", "staged.jsonl in the index"]
    places += ["the message of the commit", "untracked.txt", "notes.bak", "project/unknown", draft]
    assert [place for place in places if place not in left] == [] and all(path.read_text() == SECRET for path in files)
    bob(f"git cat-file -e {draft} && git cat-file -e {unrelated} && ! git cat-file -e {old_log} && git fsck")


@pytest.fixture
def purged(team):
    """Bob, who has yet to follow a purge, and has written the secret again."""
    hub, _, bob = team
    bob.note(f"open {SECRET}"), bob.sync(), bob("git fetch -q"), bob.note(f"{SECRET} again")
    purge_by_hand(hub)
    return bob


@pytest.mark.parametrize(
    "step",
    [(LogFile, "replace"), (SharedStore, "set_published"), (purge_record, "keep"), (copies, "reachable")],
    ids=lambda step: step[1],
)
def test_a_purge_that_was_followed_half_way_is_finished_by_the_next_pull(team, purged, step):
    with killed_before(*step):
        pull(purged)
    pull(purged)
    notes = [event.payload["notes"] for event in purged.store.read().events[4:]]
    assert notes == ["open [REDACTED:purged]", "[REDACTED:purged] again"] and purged.store.head == team.hub.tip
    assert copies.files_under(purged.folder.data, Spellings([SECRET])) == [] and purge_record.followed(purged.store)
    assert not copies.blobs_with(Repo(str(purged.path)), Spellings([SECRET]))


def test_an_unpublished_event_that_cannot_lose_the_secret_goes_to_a_backup(purged):
    bound = Branch.after(purged.live).add("progress.attested", "C1", notes=f"open {SECRET}")
    (store := purged.store).journal.add([bound])
    with open(store.folder.log, "ab") as file:
        file.write(join([bound]))
    pull(purged)
    [backup] = evidence_buffer.paths(store.folder, "backup-")
    assert b"progress.attested" in Path(backup).read_bytes() and b"progress.attested" not in purged.live


def test_a_purge_keeps_an_event_that_only_the_journal_has(purged):
    Path(purged.folder.log).write_bytes(b"".join(purged.live.splitlines(keepends=True)[:-1]))
    with locks_at(purged.folder, Journal, "rewrite") as held:
        pull(purged)
    assert b"] again" in purged.live and any("projection" in locks for locks in held)


def test_what_the_bridge_remembers_follows_the_events_to_their_new_ids(purged):
    database, last = purged.store.database, purged.store.read().events[-1]
    withheld = Branch.after(purged.live).note(f"{SECRET} once more")
    database.set(Fact.ID_MAP, {"tip": last.id, "withheld": [withheld.line.decode()]}, "workspace")
    pull(purged)
    remembered = database.get(Fact.ID_MAP, "workspace")
    assert remembered["tip"] == purged.store.read().events[-1].id != last.id and b"once more" not in purged.live
    assert "[REDACTED:purged] once more" in remembered["withheld"][0]
