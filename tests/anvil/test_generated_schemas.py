"""The checked-in schemas are those that the script makes of anvil's models, and they work without anvil."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

from anvil_merge.anvil.cross_field_rules import RULES

CHECKOUT = Path(__file__).resolve().parents[2]
SCHEMAS = CHECKOUT / "anvil_merge/anvil/schemas.json"


def test_the_file_is_what_the_script_generates():
    script = runpy.run_path(str(CHECKOUT / "scripts/generate_schemas.py"))
    assert script["TARGET"] == SCHEMAS
    assert SCHEMAS.read_text(encoding="utf-8") == script["generate"](), "run scripts/generate_schemas.py"


def test_each_rule_across_fields_names_a_schema():
    """A rule for a model that anvil has renamed would silently check nothing."""
    generated = json.loads(SCHEMAS.read_bytes())
    assert RULES.keys() <= generated["payloads"].keys() | generated["records"].keys()


def test_reading_the_schemas_imports_neither_anvil_nor_pydantic():
    code = "import sys, anvil_merge.anvil.schemas; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "anvil_merge.anvil.schemas" in modules
    assert not modules & {"anvil", "pydantic"}
