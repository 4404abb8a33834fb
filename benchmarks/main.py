"""The benchmark's command line."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import (
    board,
    bridge,
    fleet,
    hooks,
    hosted,
    identity,
    interfaces,
    landing,
    releases,
    secrets,
    sharing,
    upkeep,
)
from benchmarks.scenes import Stage, play
from benchmarks.timing import Release, Table, sh

# Each of these chooses its own sizes. The part named `logs` is `scenes.py`, at the sizes given.
PARTS: dict[str, Callable[[Path, Table], None]] = {
    "fleet": fleet.play,
    "sharing": sharing.play,
    "bridge": bridge.play,
    "identity": identity.play,
    "secrets": secrets.play,
    "hooks": hooks.play,
    "upkeep": upkeep.play,
    "board": board.play,
    "landing": landing.play,
    "interfaces": interfaces.play,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run.sh", description="Time whole processes side by side.")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_000, 10_000, 100_000, 1_000_000])
    parser.add_argument("--kinds", nargs="+", choices=["ours", "anvil"], default=["ours", "anvil"])
    parser.add_argument("--only", default="", metavar="TEXT", help="only the rows whose name holds this text")
    parser.add_argument("--anvil-up-to", type=int, default=10_000, metavar="SIZE", help="beyond this it takes minutes")
    parser.add_argument("--beside", type=Path, metavar="PROGRAM", help="another release, for `hosted` and `releases`")
    parser.add_argument("--beside-up-to", type=int, default=100_000, metavar="SIZE", help="0.2.0 takes 4.5 kB an event")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide the fleets of `hosted`, for a trial")
    names = ["logs", *PARTS, "releases", "hosted"]
    parser.add_argument("--parts", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    if options.shrink < 1 or (options.beside and not os.access(options.beside, os.X_OK)):
        parser.error("--shrink must be 1 or more, and --beside the path of an anvil-merge executable")
    both = [Release("this release", Path(sys.executable).parent)]
    both += [Release("the other release", options.beside.resolve().parent)] if options.beside else []
    fleets = partial(hosted.play, sizes=options.sizes, shrink=options.shrink, most_for_other=options.beside_up_to)
    parts = PARTS | {"releases": partial(releases.play, releases=both), "hosted": partial(fleets, releases=both)}
    with tempfile.TemporaryDirectory(prefix="anvil-merge-benchmark-") as scratch:
        _isolate(Path(scratch))
        machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
        print(f"{machine}, Python {platform.python_version()}, {sh('git version', Path())}")
        for name in [name for name in parts if name in options.parts]:
            (folder := Path(scratch, name)).mkdir()
            parts[name](folder, Table(options.only))
            shutil.rmtree(folder)
        for size in options.sizes if "logs" in options.parts else []:
            for kind in options.kinds:
                stage = Stage(Path(scratch, f"{kind}-{size}"), Table(options.only), kind == "anvil", size)
                play(stage, beside_anvil=kind == "anvil" and size <= options.anvil_up_to)


def _isolate(home: Path) -> None:
    for name in [name for name in os.environ if name.startswith(("GIT_", "PYTHON", "XDG_", "ANVIL_"))]:
        del os.environ[name]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.update(HOME=str(home), PATH=path, GIT_CONFIG_NOSYSTEM="1", ANVIL_STATE_LAYOUT="local")
    (home / ".gitconfig").write_text("[user]\nname = bench\nemail = bench@example.com\n[gc]\nauto = 0\n")


if __name__ == "__main__":
    main()
