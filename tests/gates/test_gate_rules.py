"""The gate's rules on files beside the log, on merges and on remotes, and its quick ways beside its long ones."""

import json
import random
import shutil

import pytest

from anvil_merge.gates import commit_gate, document_secrets
from anvil_merge.git import history
from anvil_merge.git.repo import Repo
from anvil_merge.log import carriers
from anvil_merge.log.lines import join

from support.events import Branch, edited, respelled, token
from support.gate import leak
from support.shell import LOG, Clone, require, run

SPY = "#!/bin/sh\necho started >&2\n"
PRD = "# Project: Billing\n\n## Summary\n\n{}\n"


def untidy(rng, events):
    """Spell a log as editors and other writers do."""
    lines = [respelled(event) if rng.random() < 0.2 else event.line for event in events]
    lines = [line.replace(b'"E-', b'"\\u0045-') if rng.random() < 0.05 else line for line in lines]
    if rng.random() < 0.3:
        rng.shuffle(lines)
    return b"".join(line + rng.choice([b"\n"] * 6 + [b"\r\n", b"\n\n"]) for line in lines)


def test_the_quick_way_passes_only_what_the_long_way_passes(tmp_path, request, monkeypatch):
    clone, rng = Clone.init(tmp_path / "clone"), random.Random(1)
    clone.log.parent.mkdir()
    outcomes = {"quick": 0, "long": 0, "refused": 0}
    for _ in range(1500 if request.config.getoption("--full") else 80):
        branch = Branch.with_tasks("T1", "T2")
        old = rng.choice([b""] * 5 + [b"\xef\xbb\xbf"]) + untidy(rng, branch.events)
        old += rng.choice([b""] * 8 + [b"junk\n", b'{"cut'])
        new, victim = [branch.note(), branch.note()], rng.choice(branch.events)
        extras = [[], [], [victim], [edited(victim, actor="other")], [edited(victim, lamport=99)]]
        extras.append([branch.note(f"used {token()}")])
        tail = untidy(rng, new + rng.choice(extras)) + rng.choice([b""] * 8 + [b"=======\n", b'{"cut'])
        clone.log.write_bytes(old)
        clone("git add -A && git commit -q --allow-empty -m old")
        clone.log.write_bytes(rng.choice([old] * 9 + [old.partition(b"\n")[2]]) + tail)
        clone("git add -A")
        if rng.random() < 0.2:
            clone.log.write_bytes(old + join(new))  # a clean working file says nothing of what is staged
        monkeypatch.setattr(commit_gate, "_WORTH_IMPORTING_RE2", rng.choice([0, 1 << 23]))
        repo = Repo(clone.path)
        changes = history.staged(repo)
        quick, long = commit_gate.by_new_lines(repo, changes), commit_gate.by_whole_logs(repo, changes)
        refused = bool(long.findings or long.damage or long.vanished)
        assert not (quick and refused), clone("git diff --cached").stdout
        assert not quick or quick.added[0][1] == long.added[0][1]
        outcomes["quick" if quick else "refused" if refused else "long"] += 1
    assert min(outcomes.values()) >= 5, outcomes


@pytest.mark.parametrize("where", ["appended", "before the other", "twice among the new", "after an old clash"])
def test_an_id_with_a_second_content_is_refused(alice, where):
    branch = Branch.after(alice.log.read_bytes())
    if where == "after an old clash":
        alice.append(join([edited(branch.events[1], actor="other")]))
        alice.commit()
    if where == "twice among the new":
        alice.append(join([branch.note()]))
    rival = join([edited(branch.events[-1], actor="other")])
    old = alice.log.read_bytes()
    alice.log.write_bytes(rival + old if where == "before the other" else old + rival)
    refusal = alice("git commit -am x", code="fail").stderr
    assert refusal.count("a second, different event") == 1 and branch.events[-1].id in refusal


@pytest.mark.parametrize("name", [".anvil/prd.md", ".anvil/notes/anything", ".anvil/config.yaml"])
def test_any_file_of_the_project_is_gated_alone(bob, name):
    bob.write(name, f"note: use {token()}\n")
    assert name in bob(f"git add -f {name} && git commit -m x", code="fail").stderr
    bob.commit()
    assert name in bob("git push origin HEAD:x", code="fail").stderr
    bob.write(name, f"note: use {token()}\nmore: text\n")
    bob("git commit -am 'what is committed already passes'")


@pytest.mark.parametrize("name", ["docs/plan.md", "docs/SPEC"])
def test_the_file_that_a_prd_was_read_from_is_gated_in_every_clone(alice, name):
    alice.write(name, PRD.format("Clean."))
    alice(f"anvil-merge prd parse {name}")
    alice.commit(verify=True)
    bob = alice.clone("bob")
    bob.write("docs/other.md", f"# Not a PRD\n{token(1)}\n")
    bob.commit(verify=True)
    bob.write(name, PRD.format(f"Use {token()}.").replace("Billing", "Renamed"))
    assert name in bob("git commit -am x", code="fail").stderr
    bob.commit()
    refusal = bob("git push origin HEAD:refs/heads/x", code="fail").stderr
    assert name in refusal and "other.md" not in refusal


def test_a_prd_of_any_name_is_gated_once_it_is_parsed_or_pulled_and_after_a_move(alice, bob):
    alice.write("plan.mdx", "\ufeff" + PRD.format("Clean.").replace("\n", "\r\n"))
    alice("anvil-merge prd parse plan.mdx")
    alice.write("copy.rst", PRD.format(f"Use {token()}."))
    assert "copy.rst" in alice("git add copy.rst && git commit -m x", code="fail").stderr
    alice("git rm -qf copy.rst")
    alice.commit()
    bob("git pull -q && mkdir a && git mv plan.mdx 'a/the spec'")
    bob.write("a/the spec", PRD.format(f"Use {token()}."))
    assert "a/the spec" in bob("cd a && git commit -am x", code="fail").stderr
    assert "a/the spec" in bob("anvil-merge scan", code=1).output
    bob("git commit -qnam x && git rm -q 'a/the spec' && git commit -qnm gone")
    alice("git branch x")
    assert "a/the spec" in bob("git push origin HEAD:x", code="fail").stderr


def test_beside_a_prd_a_change_to_code_starts_no_python(alice):
    alice.api.parse_prd(PRD.format("Clean."))
    alice.commit()
    bob = alice.clone("bob")
    bob("git push -q origin HEAD:refs/heads/x")
    bob.write(".git/anvil-merge/hooks/python", f"{bob.write('.git/spy', SPY, 0o755)}\n")
    bob.write("billing.py", f"# Project: Bills\nkey = '{token()}'\n")
    assert "started" not in bob("git add -A && git commit -m code && git push origin HEAD:x").stderr
    bob.write("SPEC", PRD.format("Clean."))
    assert bob("git add -A && git commit -m plan && git push origin HEAD:x").stderr.count("started") == 2


@pytest.mark.parametrize(
    ("hook", "question"),
    [
        *(("pre-commit", question) for question in ("diff --name-only", "diff --cached --raw", "rev-parse")),
        *(("pre-push", question) for question in ("cat-file", "rev-list -1", "rev-list --ignore-missing", "diff-tree")),
    ],
)
def test_a_hook_that_git_fails_to_answer_starts_the_gate(alice, hook, question):
    alice.api.parse_prd(PRD.format("Clean."))
    before = alice.commit().head
    alice.write("billing.py", "")
    update = f"HEAD {alice.commit().head} refs/heads/main {before}\n"
    alice.write(".git/anvil-merge/hooks/python", f"{alice.write('.git/spy', SPY, 0o755)}\n")
    dying = f'#!/bin/sh\ncase "$*" in "{question}"*) kill -9 $$ ;; esac\nexec {shutil.which("git")} "$@"\n'
    folder = alice.write(".git/dying/git", dying, 0o755).parent
    assert "started" not in alice(f".git/hooks/{hook} origin url", stdin=update).stderr
    assert "started" in alice(f"PATH='{folder}':$PATH .git/hooks/{hook} origin url", stdin=update).stderr


def test_a_prd_that_no_command_of_ours_has_read_is_gated_with_its_event(alice):
    branch = Branch.after(alice.log.read_bytes())
    alice.append(join([branch.add("prd.parsed", source_text=PRD.format("Clean."))]))
    alice.write("SPEC", PRD.format(f"Use {token()}."))
    assert "SPEC" in alice("git add -A && git commit -m x", code="fail").stderr
    alice.commit()
    alice(": >.git/anvil-merge/prd-headings && git init -q --bare ../hub")
    assert "SPEC" in alice("git push ../hub HEAD", code="fail").stderr


def test_every_prd_is_known_by_its_heading_in_whatever_event(tmp_path):
    clone, branch = Clone.init(tmp_path / "clone"), Branch.with_tasks()
    branch.add("prd.parsed", source_text="\ufeff---\nkey: value\n---\n# Plain\r\n")
    branch.add("planning.batch_applied", operations=[{"payload_json": {"source_text": "# Nested"}}])
    branch.add("prd.revised", source_text="# With [REDACTED:github-token] in it")
    carried = carriers.carry(branch.add("prd.revised", source_text="No heading"), "", "set_aside")
    clone.write(LOG, join([*branch.events[:-1], carried]).decode().rstrip())
    texts = {"a.md": "# Plain", "b.MD": "\n# Nested\n", "c.txt": "# With x in it", "PRD": "No heading"}
    for name, text in (texts | {"other.md": "---\n# Plainer", "empty.md": ""}).items():
        clone.write(name, text)
    clone("git add -A")
    repo = Repo(clone.path)
    assert {change.path for _, change in document_secrets.owned(repo, history.staged(repo))} == set(texts)


def test_a_prd_that_was_committed_before_it_was_parsed_is_stopped_at_the_push(bob):
    bob.write("plan.md", PRD.format(f"Use {token()}."))
    bob.commit(verify=True)
    bob("anvil-merge prd parse plan.md")
    bob.commit(verify=True)
    assert "plan.md" in bob("git push origin HEAD:refs/heads/x", code="fail").stderr


def test_another_staged_file_that_holds_a_scrubbed_secret_is_named(alice):
    leak(alice)
    alice.write("deploy.sh", f"login {token()}\n")
    alice.write("empty", "")
    assert "the staged deploy.sh still holds" in alice("git add -A && git commit -m x", code="fail").stderr


def test_a_teams_rule_holds_at_commit_and_at_push(bob):
    bob.write(".anvil/config.yaml", "secrets:\n  rules:\n    acme-key: 'acme_live_[0-9]{6}'\n")
    bob.commit(verify=True)
    leak(bob, "sent acme_live_123456")
    bob("git add -A")
    assert [finding.kind for _, finding in commit_gate.check(Repo(bob.path)).findings] == ["acme-key"]
    bob("git commit -q --no-verify -m x && git checkout -q --detach origin/main")
    assert "acme-key" in bob("git push origin main:x", code="fail").stderr


@pytest.fixture
def leaky_history(alice):
    """A clone of a private remote, whose history holds a token."""
    leak(alice)
    alice.commit()
    run("git init -q --bare public.git")
    clone = alice.clone("carol")
    clone.add("clean")
    return clone


@pytest.mark.parametrize("remote", ["origin", "{url}", "../alice", "again"])
def test_what_the_remote_has_passes_however_it_is_named(alice, leaky_history, remote):
    leaky_history("git remote add again ../alice")
    leaky_history(f"git push {remote.format(url=alice.path.as_uri())} HEAD:refs/heads/new")


@pytest.mark.parametrize(
    "naming",
    [
        "git remote set-url origin ../public.git",
        "git remote set-url --push origin ../public.git",
        "git remote rename origin origin/x && git config remote.origin.url ../public.git",
    ],
)
def test_another_place_under_the_same_name_is_not_taken_to_have_it(leaky_history, naming):
    leaky_history(f"git push origin HEAD:refs/heads/first && {naming}")
    for _ in range(2):
        assert "1 secret" in leaky_history("git push origin HEAD:refs/heads/new", code="fail").stderr


def test_a_remote_is_asked_once(bob, tmp_path):
    for branch in ("one", "two"):
        bob.add(branch)
        bob(f"git push origin HEAD:refs/heads/{branch}", GIT_TRACE=str(tmp_path / "trace"))
    assert (tmp_path / "trace").read_text().count("built-in: git ls-remote") == 1


@pytest.mark.parametrize("seed", range(3))
def test_checksums_find_the_same_added_lines_as_reading_every_version(tmp_path, monkeypatch, seed):
    clone, rng, branch = Clone.init(tmp_path / "clone"), random.Random(seed), Branch.with_tasks("T1")
    clone.log.parent.mkdir()
    data, every_line = branch.data, set()
    for step in range(12):
        data += join([branch.note(f"secret{step:02}")])
        if step % 4 == seed:  # a rewrite that keeps the size
            data = data.replace(b"secret", bytes(rng.sample(b"secret", 6)), 1)
        clone.log.write_bytes(data)
        clone.commit()
        every_line |= set(data.splitlines())
    repo = Repo(clone.path)
    assert set(history.added_lines(repo, ["HEAD"])[0]) == every_line
    size_of = history.sizes(
        repo, [change.new for change in history.in_commits(repo, history.commits_in(repo, ["HEAD"]))]
    )
    starts = {blob for blob in size_of if data.startswith(repo.blob(blob))}
    assert history.prefixes_among(size_of, data) == starts != set()


def test_a_merge_that_keeps_our_log_says_what_it_left_out(alice, bob):
    alice.add("theirs")
    bob.add("ours")
    said = bob("git pull -s ours").stderr
    assert "left out 1 event" in said
    bob(said.split("`")[1])
    assert "theirs" in bob.titles


@pytest.mark.parametrize(
    "take",
    ["git pull --squash", "git fetch -q && git cherry-pick origin/main", "git fetch -q && git rebase main origin/main"],
)
def test_another_branchs_revert_may_drop_its_events_and_no_others(alice, take):
    wrong = alice.add("wrong").head
    bob = alice.clone("bob")
    alice(f"git revert -n {wrong}")
    for clone in (alice, bob):
        clone.write("file", clone.name)
    alice.commit()
    bob.add("ours")
    bob(take, code="fail")
    bob(f"git add -A && cp {LOG} ../merged && sed -i.bak 2d {LOG}")
    assert "would drop 1 event" in bob("git commit -am x", code="fail").stderr
    bob(f"cp ../merged {LOG} && git commit -am x")
    assert "wrong" not in bob.titles


def test_an_octopus_merge_loses_nothing(alice):
    for branch in ("one", "two", "main"):
        alice(f"git checkout -qB {branch} main")
        alice.add(f"on {branch}")
    start = alice.head
    alice("git merge one two", code="fail")
    assert alice.head == start
    alice("git commit -am x", code="fail")  # a recent git has nothing to commit, and an old one has left markers
    alice("git reset -q --hard && git merge one && git merge two")
    assert {"on one", "on two", "on main"} < set(alice.titles)


def test_an_octopus_merge_that_stops_at_its_last_branch_cannot_drop_it(alice):
    alice("git checkout -qb code")
    alice.write("file", "x")
    alice.commit()
    for branch in ("last", "main"):
        alice(f"git checkout -qB {branch} main")
        alice.add(f"on {branch}")
    alice("git merge code last", code="fail")
    alice(f"cp {LOG} ../marked && git checkout HEAD -- {LOG}")
    assert "would drop 1 event" in alice("git commit -m x", code="fail").stderr
    alice(f"cp ../marked {LOG} && anvil-merge repair && git commit -am x")
    assert {"on last", "on main"} < set(alice.titles)


@pytest.mark.parametrize("framework", ["pre-commit", "prek"])
def test_under_the_pre_commit_framework(plain, framework):
    require(framework, git=(2, 31))
    hook = {"id": "x", "name": "x", "entry": "anvil-merge hook pre-commit", "language": "system"}
    hook |= {"always_run": True, "pass_filenames": False}
    plain.write(".pre-commit-config.yaml", json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]}))
    start = plain.commit().head
    plain(f"{framework} install && {framework} run --all-files")
    leak(plain)
    assert "1 secret" in plain(f"{framework} run --all-files", code=1).output
    plain("git add -A")
    leak(plain, "unstaged")
    refusal = plain("git commit -m x", code="fail").output
    assert "scrubbed" not in refusal and "anvil-merge scrub" in refusal and "unstaged" in plain.log.read_text()
    plain.commit()
    for options in ("--all-files", f"--from-ref {start} --to-ref HEAD"):
        assert "1 secret" in plain(f"{framework} run {options}", code=1).output
