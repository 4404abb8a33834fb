"""Shared state has one home, and a way back from each accident."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from anvil_merge.api import Project
from anvil_merge.errors import Code, Refusal
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.home_route import Address

from support.events import Branch, ids_in, token
from support.hub import BRANCH, MARKER, Hub, Machine, listening
from support.shell import run

HIDDEN = "refs/anvil/hidden"
SEGMENT = "events-000001.jsonl"
ON_PURPOSE = {"ANVIL_MERGE_ALLOW_STATE_PUSH": "1"}


def fork_of(hub, name="fork", options=""):
    fork = Hub(hub.path.parent / f"{name}.git")
    hub.git("push", "-q", fork.url, options or "refs/heads/*:refs/heads/*")
    return fork


def holds(hub, text):
    """Tell whether any object of a repository has a text, whichever ref leads to it."""
    return text.encode() in hub.git("cat-file", "--batch-all-objects", "--batch")


def refs(hub):
    return hub.git("for-each-ref").decode()


def fault(machine, name="shared state"):
    return next(check for check in machine.api.doctor()[0]["checks"] if check["name"] == name)


def refusal(attempt):
    with pytest.raises(Refusal) as caught:
        attempt()
    return caught.value


# One repository


@pytest.mark.parametrize(
    "url",
    [
        "https://host.example/acme/app",
        "https://user:pass@host.example:8443/mirror/Acme/App.git/",
        "git@work:acme/app.git",
        "ssh://git@host.example:22/~/acme/app.git",
        "https://dev.example/org/acme/_git/app",
        "persistent-https::https://host.example/acme/app?token=x",
        "file:///srv/acme/app/.git",
        "../acme/app.git",
    ],
)
def test_a_repository_is_the_same_however_it_is_spelt(url):
    address = Address.of(url, "/srv/clone")
    assert address.repository == "acme/app" and "pass" not in repr(address)


def test_a_branch_of_the_last_release_gets_its_id_and_home_with_the_next_publish(hub, alice):
    header = json.loads(hub.file("state.json"))
    assert header["home"] == f"{hub.path.parent.name}/hub".lower()
    assert header["id"] == json.loads(hub.log.splitlines()[0])["id"]
    hub.edit({"state.json": b'{"format": 1, "path": ""}\n'})
    tip, bob = hub.tip, hub.member("bob")
    assert hub.tip == tip
    bob.api.claim("T001")
    assert json.loads(hub.file("state.json")) == header


def test_a_fork_that_takes_the_name_gets_nothing_and_gives_nothing(hub, alice):
    fork = fork_of(hub)
    fork.edit({SEGMENT: hub.log + Branch.after(hub.log).note("only on the fork").line + b"\n"})
    alice(f"git remote rename origin upstream && git remote add origin {fork.url} && git fetch -q origin")
    alice.note("quince")
    alice("git commit -q --allow-empty -m code && git push -q origin main")
    assert holds(hub, "quince") and not holds(fork, "quince") and b"only on the fork" not in alice.live
    alice("git remote remove upstream")
    assert "its home is" in str(refusal(lambda: alice.api.claim("T001"))) and not fault(alice)["ok"]


@pytest.mark.parametrize(
    "setting",
    [
        "remote.origin.pushurl {fork}",
        "url.{fork}.pushInsteadOf {hub}",
        "--add remote.origin.url {fork}",
        "remote.origin.pushurl {hub} && git config remote.origin.url {fork}",
        "url.{fork}.insteadOf {hub} && git config url.{hub}.pushInsteadOf {hub}",
    ],
)
def test_one_repository_is_read_and_written_whatever_the_urls_say(hub, alice, setting):
    fork = fork_of(hub)
    before = refs(fork)
    alice(f"git config {setting.format(fork=fork.url, hub=hub.url)}")
    assert alice.api.claim("T001")["confirmed"]
    alice("git fetch -q")
    assert alice.sync("T001")["task"]["held"] and alice.live == hub.log and refs(fork) == before


def test_a_pull_from_a_renamed_remote_brings_the_state(alice, bob):
    alice.api.status()
    bob.api.claim("T001")
    alice("git remote rename origin forge && git pull -q")
    assert alice.claims == [("bob", "active")]


def test_a_mirror_with_the_same_path_is_not_the_home(hub, alice):
    mirror = Hub(hub.path.parent / "elsewhere" / hub.path.parent.name / "hub.git")
    alice(f"git remote rename origin team && git remote add origin {mirror.url}")
    assert alice.api.claim("T001")["confirmed"]
    assert "not its home" in alice("git push --mirror origin", code=1).stderr and not refs(mirror)


def test_a_lost_database_never_sends_the_state_elsewhere(hub, tmp_path):
    alice, private = hub.founder(), Hub(tmp_path / "private.git")
    alice(f"git remote add private {private.url}")
    private.path.rename(tmp_path / "away")
    refusal(lambda: alice.share(remote="private"))
    (tmp_path / "away").rename(private.path)
    for known in (False, True):
        alice.note(f"quince {known}")
        os.unlink(alice.store.database.path)
        if not known:  # no commit names the home yet
            assert "share --remote NAME" in str(refusal(alice.sync))
            alice.share(remote="private")
        alice.sync()
        assert holds(private, f"quince {known}") and not holds(hub, "quince")
    shutil.rmtree(alice.path / ".git/anvil")
    assert refusal(lambda: alice.api.claim("T001")).code is Code.NOT_JOINED
    assert alice.sync()["remote"] == "private" and not hub.tip


def test_a_token_in_a_url_is_neither_stored_nor_printed(hub, alice):
    def demand_password(connection):
        connection.recv(65536)
        connection.sendall(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n")

    with listening(demand_password) as port:
        alice(f"git remote set-url origin http://{token()}@127.0.0.1:{port}{hub.path}")
        said = alice("anvil-merge sync --json", code=1, no_proxy="127.0.0.1").output
    assert "127.0.0.1" in said and token() not in said
    run(f"grep -r {token()} .git/anvil .git/anvil-merge", alice.path, code=1)


# Joining


@pytest.mark.parametrize("options", ["--depth 1", "--single-branch", "--bare"])
def test_no_kind_of_clone_claims_from_the_frozen_log(hub, alice, options):
    alice.api.claim("T001")
    alice.commit()
    alice("git push -q")
    bob = hub.clone("bob", options)
    if options == "--bare":
        bob("git worktree add -q ../job main")
        bob = Machine(bob.path.parent / "job")
    bob.go_offline()
    assert refusal(bob.api.claim_next).code is Code.NOT_JOINED
    bob.go_online(hub)
    bob.api.install()
    assert refusal(lambda: bob.api.claim("T001")).code is Code.TAKEN


def test_a_shallow_clone_with_no_marker_claims_only_once_the_remote_has_answered(hub):
    alice = hub.founder()
    early, late = (hub.clone(name, "--depth 1") for name in ("early", "late"))
    early.api.claim("T002"), early.go_offline(), early.api.claim("T003")
    alice.share(), alice.api.claim("T001")
    late.go_offline()
    for _ in range(2):
        assert refusal(lambda: late.api.claim("T001")).code is Code.UNREACHABLE
    late.api.claim("T002", offline=True)
    late.go_online(hub)
    with (project := late.api).batch():
        assert refusal(lambda: project.claim("T001")).code is Code.NOT_JOINED
    assert refusal(lambda: late.api.claim("T001")).code is Code.TAKEN


def test_install_joins_what_was_fetched_while_the_remote_is_away(hub, alice):
    bob, shallow = hub.clone("bob"), hub.clone("shallow", "--depth 1")
    hub.path.rename(hub.path.parent / "away")
    assert not bob.api.install()["faults"] and bob.api.is_shared
    assert not shallow.api.install()["faults"] and not shallow.api.is_shared


def test_a_worktree_without_its_git_folder_does_not_claim(alice):
    alice("git worktree add -q ../job")
    alice.path.rename(alice.path.parent / "not mounted")
    assert refusal(Machine(alice.path.parent / "job").api.claim_next).code is Code.NOT_JOINED


def test_a_renamed_project_folder_keeps_its_state(hub):
    alice = hub.founder(project="api")
    alice.share()
    alice.api.claim("T001")
    alice.note("unpublished")
    run("git mv api server && git commit -qm rename && git push -q --no-verify", alice.path)
    for machine in (Machine(alice.path, "server"), hub.clone("bob", project="server")):
        assert refusal(machine.api.claim_next).code is Code.NOT_JOINED
        machine.sync()
        assert machine.claims == [("alice", "active")] and b"unpublished" in machine.live
    machine.share()
    assert json.loads(hub.file("state.json"))["path"] == "server"


def test_a_renamed_folder_with_no_tracked_log_is_declared_by_share(hub):
    alice = hub.founder(project="api")
    alice.share()
    run("git rm -rq api/.anvil && git commit -qm gone && mv api server", alice.path)
    moved = Machine(alice.path, "server")
    assert "run `anvil-merge share` in it" in str(refusal(lambda: moved.api))
    moved.share()
    assert moved.titles == ["one", "three", "two"] and json.loads(hub.file("state.json"))["path"] == "server"


def test_state_on_a_private_remote_is_neither_started_again_nor_taken_from_a_stranger(hub, tmp_path):
    alice, private, library = hub.founder(), Hub(tmp_path / "private.git"), Hub(tmp_path / "library.git")
    alice(f"git remote add private {private.url}")
    alice.share(remote="private", hidden=True)
    alice.commit()
    alice("git push -q")
    library.founder("stranger", title="library").share()
    bob = hub.clone("bob")
    bob(f"git remote add -f library {library.url}")
    for attempt in (bob.share, bob.sync):
        assert "git remote add home URL" in str(refusal(attempt))
    bob(f"git remote add home {private.url}")
    assert bob.sync()["remote"] == "home" and not hub.tip and not private.tip


def test_share_starts_a_project_and_a_mistaken_one_gives_way(hub):
    alice = hub.clone("alice")
    alice("git commit -q --allow-empty -m code")
    assert "Push the code first" in alice("anvil-merge share", code=1).stderr
    assert not refs(hub) and not Project(alice.root, must_exist=False).is_shared
    alice("git push -qu origin main")
    assert "task add" in alice("anvil-merge share").stdout and alice.is_clean
    alice.api.add_task("one")
    alice.sync()
    bob, carol = hub.clone("bob"), hub.clone("carol", "--depth 1")
    for attempt in (lambda: bob.api, lambda: Project.init(bob.root), lambda: carol.api):
        assert "anvil-merge install" in (said := str(refusal(attempt))) and "init" not in said.replace(
            str(carol.path), ""
        )
    Project.init(carol.root)
    carol.api.install()
    bob.share()
    assert bob.titles == carol.titles == ["one"] and carol.is_clean and carol.live == hub.log


# No other exit


def test_an_untracked_log_goes_to_a_backup_even_if_it_was_staged(hub):
    alice = hub.clone("alice")
    Project.init(alice.root).add_task("quince")
    log = alice.log.read_bytes()
    alice("git add -A")
    (notice,) = alice.share(remote="origin")["notices"]
    assert Path(re.search(r"kept as (.*)\.$", notice)[1]).read_bytes() == log
    alice("git add -A && git grep --cached quince", code=1)
    assert alice.titles == ["quince"]


def test_a_frozen_log_can_be_removed_unless_it_has_events_of_its_own(alice):
    assert alice.changes == {MARKER}
    alice.append(Branch.after(alice.log.read_bytes()).note("late").line + b"\n")
    alice.commit()
    assert "would drop 1 event" in alice("git rm -rq .anvil && git commit -qm gone", code=1).stderr
    alice("git reset -q --hard && anvil-merge sync && git rm -rq .anvil && git commit -qm gone")


def test_a_push_of_ones_own_neither_harms_the_state_nor_sends_it_elsewhere(hub, alice):
    public = Hub(hub.path.parent / "public.git")
    alice(f"git fetch -q && git branch tasks origin/{BRANCH}")
    alice.api.claim("T001")
    before = refs(hub)
    for push, why in {
        f"--mirror {public.url}": "not its home",
        f"--all {public.url}": "not its home",
        "--mirror origin": "would delete",
        f"--prune --all {hub.url}": "would delete",
        f"--force origin tasks:{BRANCH}": "would rewind",
        f"--force origin main:{BRANCH}": "would rewind",
    }.items():
        said = alice(f"git push {push}", code=1).stderr
        assert why in said and "ANVIL_MERGE_ALLOW_STATE_PUSH=1" in said, push
    assert refs(hub) == before and not refs(public)
    alice(f"git push -q {public.url} main && git push -q origin :{BRANCH}", **ON_PURPOSE)
    assert not hub.tip


# Any host


def test_a_refused_start_changes_nothing_and_hidden_state_gets_through(hub):
    alice = hub.founder()
    bob = hub.clone("bob")
    hub.hook("update", 'case $1 in refs/heads/*) echo "branches need a review"; exit 1;; esac')
    config = (alice.path / ".git/config").read_text()
    said = str(refusal(alice.share))
    assert "need a review" in said and "share --hidden" in said
    assert not alice.api.is_shared and alice.is_clean and (alice.path / ".git/config").read_text() == config
    alice.share(hidden=True)
    bob.api.install()
    assert alice.api.claim("T001")["confirmed"] and not hub.tip
    bob("git pull -q --prune")
    assert bob.claims == [("alice", "active")]
    assert "would delete" in bob(f"git push origin :{HIDDEN}", code=1).stderr
    before = refs(hub)
    assert "need a review" in str(refusal(lambda: bob.share(hidden=False)))
    assert bob.sync()["sent"] == 0 and refs(hub) == before
    hub.git("update-ref", "-d", HIDDEN)
    bob("git pull -q")
    assert "was deleted" in str(refusal(bob.sync))


def test_clones_follow_a_move_between_the_kinds_of_ref(hub, alice, bob):
    for task, hidden, ref in (("T001", True, HIDDEN), ("T002", False, BRANCH)):
        alice.share(hidden=hidden)
        assert bob.api.claim(task)["confirmed"]
        assert hub.git("show", f"{ref}:{SEGMENT}") == bob.live == hub.member(f"after {task}".replace(" ", "-")).live


def test_a_claim_that_reaches_the_old_home_during_a_move_comes_along(hub, alice, bob):
    new = Hub(hub.path.parent / "new.git")
    hook = new.hook(
        "pre-receive", f'rm "$0"; cd {bob.path} && unset $(git rev-parse --local-env-vars) GIT_QUARANTINE_PATH\n'
    )
    hook.write_text(hook.read_text() + "anvil-merge claim T001 --actor bob\n")
    alice(f"git remote add new {new.url}")
    alice.note("quince")
    alice.share(remote="new")
    assert alice.claims == [("bob", "active")] and alice.live == new.log and not holds(hub, "quince")
    assert SEGMENT not in hub.entries


def test_unknown_files_are_kept_and_push_options_stay_behind(hub, alice):
    hub.git("config", "receive.advertisePushOptions", "true")
    hub.hook("pre-receive", '[ "${GIT_PUSH_OPTION_COUNT:-0}" = 0 ]')
    alice("git config push.pushOption merge_request.create")
    editor = hub.clone("editor", f"-b {BRANCH}")
    editor.write(".ci/off \u00e9.yml", "off")
    editor("ln -s /nowhere vercel.json && git add -A && git commit -qm off && git push -q")
    before = hub.git("ls-tree", BRANCH, ".ci", "vercel.json")
    assert alice.api.claim("T001")["confirmed"] and hub.git("ls-tree", BRANCH, ".ci", "vercel.json") == before


# A way back


def test_accept_takes_a_revert_and_keeps_unpublished_work(hub, alice, bob):
    good = hub.log
    bob.api.add_task("bad")
    bob.sync()
    alice.sync()
    alice.append(alice.live[len(good) :])  # as an old branch would bring it to the tracked log
    alice.api.add_task("unpublished")
    hub.edit({SEGMENT: good})
    said = str(refusal(alice.sync))
    assert "task.created by bob" in said and "--republish" in said and "--accept" in said
    assert "task.created by bob" in fault(alice)["fault"]
    (notice,) = alice.sync(accept=True)["notices"]
    assert b'"bad"' in Path(re.search(r"log is (.*)\.$", notice)[1]).read_bytes()
    alice.append(b"\n")
    alice.sync()
    bob.sync(accept=True)
    assert alice.titles == bob.titles == ["one", "three", "two", "unpublished"] and alice.live == bob.live == hub.log
    assert bob.api.claim("T001")["confirmed"] and fault(bob)["ok"]


def test_accept_takes_an_edited_event(hub, alice):
    hub.edit({SEGMENT: hub.log.replace(b'"three"', b'"3"')})
    assert "was rewritten" in str(refusal(alice.sync))
    alice.sync(accept=True)
    assert alice.titles == ["3", "one", "two"] and alice.live == hub.log


def test_one_project_goes_through_every_accident(hub, alice, bob, tmp_path):
    """Three clones do only what the messages say."""
    fork, new = fork_of(hub), Hub(tmp_path / "new.git")
    carol = fork.clone("carol")
    machines, home, written = [alice, bob, carol], hub, []

    def obey(machine, attempt):
        """Run the first command that a refusal names, until there is no refusal."""
        for _ in range(3):
            try:
                return attempt()
            except Refusal as problem:
                command = re.search(r"`((?:git|anvil-merge) .*?)`", str(problem))[1]
                assert not machine.api.is_shared or "--hidden" in command or not fault(machine)["ok"]
                machine(command.replace("home URL", f"{home.path.stem} {home.url}"), code=None)
        raise AssertionError("the messages lead nowhere")

    def everyone_works(step):
        elsewhere = {other: refs(other) for other in (hub, fork, new) if other is not home}
        for machine in machines:
            written.append(f"{machine.name} after {step}")
            machine.note(written[-1])
            obey(machine, machine.sync)
        for machine in machines:
            obey(machine, machine.sync)
            assert [note for note in written if note.encode() not in machine.live] == []
        assert alice.live == bob.live == carol.live and {other: refs(other) for other in elsewhere} == elsewhere

    obey(carol, carol.sync)
    everyone_works("the fork")
    bob(f"git remote rename origin upstream && git remote add origin {fork.url}")
    everyone_works("the rename")
    alice(f"git remote add new {new.url} && git push -q new main")
    alice.share(remote="new")
    home = new
    everyone_works("the move")
    new.git("update-ref", "-d", f"refs/heads/{BRANCH}")
    everyone_works("the deletion")
    new.move(new.git("rev-parse", "main").decode().strip())
    everyone_works("the reset")
    assert run(f"git merge-base main {BRANCH}", new.path, code=1)
    new.edit({SEGMENT: b"".join(new.log.splitlines(keepends=True)[:-4]).replace(b'"three"', b'"3"')})
    everyone_works("the rewrite")
    new.hook("update", 'case $1 in refs/heads/*) echo "branches need a review"; exit 1;; esac')
    everyone_works("the rule")
    assert ids_in(new.log_of(HIDDEN)) == ids_in(alice.live) and alice.titles == ["one", "three", "two"]
    assert not holds(fork, " after ") and not holds(hub, "after the move")


# Settings

RULE = "secrets.rules.acme-key"


def test_a_setting_reaches_every_clone_and_two_changes_merge(hub, alice, bob):
    away = hub.path.parent / "away"
    hub.path.rename(away)
    (notice,) = bob.api.config().set("secrets.rules.other", "other_[0-9]{12}")
    assert "next sync" in notice
    away.rename(hub.path)
    alice(f"anvil-merge config set {RULE} 'acme_[0-9]{{12}}'")
    bob.sync()
    alice("git fetch -q")
    assert alice.api.config().get("secrets.rules") == {"acme-key": "acme_[0-9]{12}", "other": "other_[0-9]{12}"}
    bob.note("it was acme_" + "7" * 12)
    assert b"7" * 12 not in bob.live

    editor = """sh -c 'sed -i.old /other/d "$0"; echo "base_url: http://localhost" >>"$0"'"""
    assert "stay in this clone: base_url" in alice("anvil-merge config edit", EDITOR=editor, VISUAL=editor).stderr
    assert b"localhost" not in hub.file("config.yaml")
    hub.edit({"config.yaml": hub.file("config.yaml") + b"api_key_env: HOME\n"})
    for machine in (bob, hub.member("carol")):
        machine.sync()
        assert machine.api.config().get() == {
            "events_storage": "git",
            "secrets": {"rules": {"acme-key": "acme_[0-9]{12}"}},
        }


def test_a_config_that_the_last_release_left_behind_undoes_no_change(hub, alice, bob):
    alice.api.config().set(RULE, "acme_[0-9]{12}")
    bob.sync()
    Path(bob.folder.config).write_text("events_storage: git\n")
    bob.store.database.forget(Fact.SETTINGS)
    bob.api.claim("T001")
    assert b"acme-key" in hub.file("config.yaml") and bob.api.config().get(RULE)


def test_config_keeps_the_comments_of_a_tracked_file_and_refuses_bad_values(hub):
    alice = hub.founder()
    path = alice.write(".anvil/config.yaml", "# ours\r\nsecrets:\r\n  allow: [a]\r\nevents_storage: git # kept")
    alice.api.config().set(RULE, "acme_[0-9]+")
    text = path.read_text()
    assert "# ours" in text and "# kept" in text and alice(f"anvil-merge config get {RULE}").stdout == "acme_[0-9]+\n"
    for key, value in [
        (RULE, "("),
        ("secrets", "3"),
        ("secrets.allow", "["),
        ("secret", "x"),
        ("events_storage", "local"),
    ]:
        refusal(lambda: alice.api.config().set(key, value))  # noqa: B023
    assert path.read_text() == text and refusal(lambda: alice.api.config().get("secrets.none")).code is Code.UNKNOWN
