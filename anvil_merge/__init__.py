"""Carries anvil's event log through git."""

import sys

__version__ = "0.3.0"

if sys.platform == "win32":
    raise SystemExit("anvil-merge: Windows is not supported. WSL is: install anvil-merge and clone the project there.")
