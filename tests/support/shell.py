"""Real git and the real command, in scratch clones."""

import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from anvil_merge.api import Project
from anvil_merge.git.repo import Repo
from anvil_merge.install import installer

from support import plain_commands

CHECKOUT = Path(__file__).parents[2]
LOG = ".anvil/events.jsonl"
UNFILTERED_GIT = "git -c core.attributesFile=/dev/null"  # that file names our filters, which change no byte
ORIGINAL_ENVIRONMENT = dict(os.environ)
NOT_A_USERS_VARIABLES = ("CI", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
# With GIT_DEFAULT_HASH=sha256 or GIT_DEFAULT_REF_FORMAT=reftable, the tests make that kind of repository.
REPOSITORY_FORMATS = [name for name in ("HASH", "REF_FORMAT") if f"GIT_DEFAULT_{name}" in os.environ]


def global_config(folder):
    path = folder / ".gitconfig"
    path.write_text(
        "[user]\nname = test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[pull]\nrebase = false\n"
        "[maintenance]\nauto = false\n[receive]\nautogc = false\n"  # or each commit, fetch and push starts another git
    )
    return path


def isolate(patch, home):
    for name in list(os.environ):
        if name.startswith(("GIT_", "ANVIL_", "XDG_", "PRE_COMMIT", "CLAUDE")) or name in NOT_A_USERS_VARIABLES:
            patch.delenv(name)
    settings = {
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GIT_CONFIG_GLOBAL": str(global_config(home)),
        **{f"GIT_DEFAULT_{name}": ORIGINAL_ENVIRONMENT[f"GIT_DEFAULT_{name}"] for name in REPOSITORY_FORMATS},
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_EDITOR": ":",
        "LC_ALL": "C.UTF-8",
        "DO_NOT_TRACK": "1",
        "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
        "npm_config_update_notifier": "false",
    }
    for name, value in settings.items():
        patch.setenv(name, value)


def put_programs_first(patch, folder):
    """Start the PATH with a folder that holds `quick_anvil` as `anvil`, and git, so that no search for it is long."""
    (folder / "git").symlink_to(shutil.which("git"))
    anvil = folder / "anvil"
    anvil.write_text(f"#!{sys.executable}\n{Path(__file__).with_name('quick_anvil.py').read_text()}")
    anvil.chmod(0o755)
    patch.setenv("PATH", str(folder), prepend=os.pathsep)


def use_small_template(patch, folder):
    """Give each new repository one sample hook, and not git's thirteen, which every copy would carry."""
    for name, text in {"hooks/pre-commit.sample": "#!/bin/sh\n", "info/exclude": "# Patterns to ignore\n"}.items():
        (folder / name).parent.mkdir()
        (folder / name).write_text(text)
    patch.setenv("GIT_TEMPLATE_DIR", str(folder))


@functools.cache
def git_version(program="git"):
    said = subprocess.run([program, "version"], capture_output=True, text=True, check=True).stdout
    return tuple(map(int, re.findall(r"\d+", said)[:2]))


def require(program, git=(0, 0)):
    """`git` is the oldest that the program itself runs with."""
    if git_version() < git:
        pytest.skip(f"{program} needs a newer git")
    if not shutil.which(program):
        (pytest.fail if ORIGINAL_ENVIRONMENT.get("CI") else pytest.skip)(f"{program} is not installed")


def path_of_git_alone(folder):
    """Return a PATH as a GUI client gives it to hooks."""
    (folder / "git alone").mkdir(exist_ok=True)
    if not (link := folder / "git alone/git").exists():
        link.symlink_to(shutil.which("git"))
    return str(link.parent)


def run(command, cwd=".", code=0, stdin=None, **env):
    """Run a shell command. `code` is its exit status: a number, "fail" for any but 0, or None for any."""
    env = os.environ | env
    done = (not stdin and plain_commands.run(command, cwd, env)) or subprocess.run(
        command, shell=True, cwd=cwd, input=stdin or "", capture_output=True, text=True, env=env
    )
    done.output = done.stdout + done.stderr
    expected = code is None or (done.returncode != 0 if code == "fail" else done.returncode == code)
    assert expected, f"`{command}` exited {done.returncode}:\n{done.output}"
    assert "Traceback" not in done.stderr, done.stderr
    return done


def tree(folder, skip=()):
    """Return every file's bytes and mode."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and not set(skip) & set(path.parts))
    return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mode) for path in files}


def copy_tree(source, target):
    """Copy a folder's files and links into a folder that may exist, in half the time of `shutil.copytree`."""
    os.makedirs(target, os.stat(source).st_mode, exist_ok=True)
    with os.scandir(source) as entries:
        for entry in entries:
            copy = f"{target}/{entry.name}"
            if entry.is_symlink():
                os.symlink(os.readlink(entry), copy)
            elif entry.is_dir():
                copy_tree(entry.path, copy)
            else:
                with open(entry, "rb", buffering=0) as old, open(copy, "wb") as new:
                    new.write(old.read())
                facts = entry.stat()
                os.chmod(copy, facts.st_mode)
                os.utime(copy, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    return target


def copy_repositories(template, folder):
    """Copy a folder's repositories into another, where they have each other as remotes."""
    copy_tree(template, folder)
    for config in template.glob("*/.git/config"):
        _move_remotes(folder / config.relative_to(template), template, folder)


def copy_repository(clone, folder):
    """Copy one clone into a folder, in which its remotes are then looked for."""
    _move_remotes(copy_tree(clone, folder / clone.name) / ".git/config", clone.parent, folder)


def _move_remotes(config, old, new):
    config.write_text(config.read_text().replace(old.as_uri(), new.as_uri()).replace(str(old), str(new)))


class Clone:
    def __init__(self, path, project="."):
        self.path, self.name = Path(path), Path(path).name
        self.root = self.path / project
        self.log = self.root / LOG

    @classmethod
    def init(cls, path, options="", project="."):
        clone = cls(path, project)
        clone.root.mkdir(parents=True)
        run(f"git init -q {options}", path)
        return clone

    def __call__(self, command, code=0, stdin=None, **env):
        return run(command, self.root, code, stdin, **{"ANVIL_ACTOR": self.name} | env)

    def json(self, command, code=0):
        return json.loads(self(f"anvil-merge {command} --json", code).stdout)

    @property
    def api(self):
        return Project(self.root, self.name)

    def refresh_index(self):
        """Show git that the files of a copied clone are unchanged. Our filter has no part in that."""
        self(f"{UNFILTERED_GIT} update-index -q --refresh")
        return self

    def install(self):
        installer.install(Repo(self.path))
        return self

    def start_project(self):
        project = Project.init(self.root, "demo", actor=self.name)
        with project.batch():
            for title in ("one", "two", "three"):
                project.add_task(title)
        self.commit("start")
        return self.install()

    def clone(self, name, options="", installed=True):
        other = Clone(self.path.parent / name, self.root.relative_to(self.path))
        run(f"git clone -q {options} {shlex.quote(self.path.as_uri())} {shlex.quote(str(other.path))}")
        self(f"git remote add {name} {shlex.quote(str(other.path))}")
        return other.install() if installed else other

    def commit(self, message="work", verify=False):
        """Commit all changes. Our hook and our filter check them only with `verify`."""
        git, skip_hooks = ("git", "") if verify else (UNFILTERED_GIT, "--no-verify")
        self(f"{git} add -A && {git} commit -q {skip_hooks} -m {shlex.quote(message)}")
        return self

    def add(self, title):
        """Add a task and commit it."""
        self.api.add_task(title)
        return self.commit(title)

    def write(self, name, text, mode=None):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if mode:
            path.chmod(mode)
        return path

    def append(self, data):
        with self.log.open("ab") as file:
            file.write(data)

    @property
    def head(self):
        return self("git rev-parse HEAD").stdout.strip()

    @property
    def is_clean(self):
        return self("git status --porcelain").stdout == ""

    @property
    def events(self):
        return [json.loads(line) for line in self.log.read_bytes().split(b"\n") if line]

    @property
    def titles(self):
        return sorted(task["title"] for task in self.api.status()["tasks"])

    @property
    def claims(self):
        return sorted((claim["claimed_by"], claim["status"]) for claim in self.api.status()["claims"])
