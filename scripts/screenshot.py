"""Make docs/board.png: act out a made-up fleet's morning in a scratch repository, and photograph its board.

Run it in the tests' environment, with `chromium` on the PATH. Given a folder, it also leaves the page there, with
pictures in light, in dark and at a phone's width.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from anvil_merge.api import Project

MACHINES = {"agent-1": "build-1", "agent-2": "build-1", "agent-3": "build-2", "agent-4": "build-2", "agent-5": "laptop"}
# Each task's title, label, and the numbers of the tasks that it needs.
TASKS = [
    ("Design the orders schema", "db", []),
    ("Sign in with a magic link", "api", []),
    ("Product list page", "web", []),
    ("Cart endpoints", "api", [1]),
    ("Import the catalogue", "db", [1]),
    ("Search with typo tolerance", "api", [5]),
    ("Cart drawer", "web", [3]),
    ("Charge a card", "api", [4]),
    ("Tax by region", "api", [4]),
    ("Resize product photos", "infra", []),
    ("Rate-limit the public API", "infra", [2]),
    ("Checkout page", "web", [7, 8, 9]),
    ("Refunds", "api", [8]),
    ("Email the receipt", "api", [12]),
    ("Load-test checkout", "infra", [12]),
    ("Launch checklist", "docs", [13, 14, 15]),
    ("Search results page", "web", [6]),
    ("Write the API guide", "docs", []),
    ("Nightly backups", "infra", [1]),
    ("Order history", "web", [2]),
    ("Health checks", "infra", []),
]
# Each claim's task and agent, how many minutes ago it began and ended, how, and a note or the reviewer's reason.
CLAIMS = [
    (1, 1, 290, 235, "merged", ""),
    (2, 3, 285, 200, "merged", ""),
    (3, 5, 280, 190, "merged", ""),
    (21, 4, 275, 240, "merged", ""),
    (10, 2, 270, 0, "expired", "Thumbnails work. WebP is next."),
    (4, 1, 228, 150, "merged", ""),
    (5, 4, 225, 170, "merged", ""),
    (11, 3, 192, 120, "approved", ""),
    (7, 5, 180, 95, "submitted", "Works by keyboard too."),
    (6, 4, 162, 110, "rejected", "Takes 4 s on the full catalogue."),
    (8, 1, 140, 0, "working", "3-D Secure passes. Writing the webhook."),
    (9, 3, 112, 25, "submitted", "Covers the EU and the UK."),
    (6, 4, 104, 70, "released", "Needs a trigram index first."),
    (6, 4, 55, 0, "working", "Index built: 40 ms a query."),
    (20, 3, 18, 0, "working", ""),
]


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def acting(name, minutes_ago):
    os.environ["ANVIL_MERGE_DEVICE"] = machine = MACHINES.get(name, "laptop")
    git("config", "user.name", machine)
    return Project(".", name, clock=lambda: datetime.now(UTC) - timedelta(minutes=minutes_ago))


def claim(task, agent, start, lease):
    acting(agent, start).claim(task, lease)


def finish(task, agent, end, outcome, words):
    if outcome == "released":
        return acting(agent, end).release(task, words)
    if words and outcome != "rejected":
        acting(agent, end or (3 if outcome == "working" else 235)).note(task, words)
    if outcome in ("working", "expired"):
        return None
    branch = f"{agent}/{task.lower()}"
    git("checkout", "-qb", branch)
    Path(f"{task}.py").write_text(f"# by {agent}\n")
    git("add", f"{task}.py")
    git("commit", "-qm", task)
    acting(agent, end).submit(task, ["pytest"])
    git("checkout", "-q", "main")
    if outcome == "merged":
        git("merge", "-q", branch)
    if outcome != "submitted":
        acting("lead", end - 2).review(task, outcome != "rejected", words or None)


def act_out():
    git("init", "-qb", "main")
    git("config", "user.email", "fleet@example.com")
    git("config", "user.name", "laptop")
    git("commit", "-qm", "Start", "--allow-empty")
    Project.init(".", "storefront").share()
    lead = acting("lead", 300)
    for title, label, needed in TASKS:
        lead.add_task(title, dependencies=[f"T{number:03}" for number in needed], labels=[label])
    steps = []
    for number, agent, start, end, outcome, words in CLAIMS:
        who = f"T{number:03}", f"agent-{agent}"
        steps.append((start, partial(claim, *who, start, 90 if outcome == "expired" else 240)))
        steps.append((end, partial(finish, *who, end, outcome, words)))
    for _, step in sorted(steps, key=lambda pair: -pair[0]):
        step()


def photograph(browser, page, picture, width, scheme, down_to=None):
    tab = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    tab.goto(page.as_uri())
    clip = {"x": 0, "y": 0, "width": width, "height": tab.locator(down_to).bounding_box()["y"]} if down_to else None
    tab.screenshot(path=picture, full_page=True, clip=clip)


def main():
    readme_picture = Path(__file__).resolve().parents[1] / "docs/board.png"
    kept = Path(sys.argv[1]).resolve() if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as stage, sync_playwright() as playwright:
        os.environ |= {"HOME": stage, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        os.mkdir(repository := os.path.join(stage, "storefront"))
        os.chdir(repository)
        act_out()
        page = Path(Project(".").board(str(kept / "board.html") if kept else None))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-lcd-text"])
        photograph(browser, page, readme_picture, 1400, "light", down_to="#dependencies")
        if kept:
            photograph(browser, page, kept / "light.png", 1400, "light")
            photograph(browser, page, kept / "dark.png", 1400, "dark")
            photograph(browser, page, kept / "phone.png", 390, "light")


if __name__ == "__main__":
    main()
