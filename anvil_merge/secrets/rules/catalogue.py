"""Every built-in rule. A module of rules is imported only once one of its triggers has been seen."""

from importlib import import_module

from anvil_merge.secrets.rules.rule import Rule

_FORMATS = ("via_detect_secrets", "cloud_tokens", "developer_tokens", "business_tokens")
_LABEL_BESIDE = ("commands", "private_keys", "web", "positional", "named")
_LABEL_APART = ("key_pairs", "command_output", "tables", "assertions", "prose", "records")
# Where two rules find the same text, the earlier one names it.
MODULES = _FORMATS + _LABEL_BESIDE + _LABEL_APART


def rules_of(module: int) -> tuple[Rule, ...]:
    rules: tuple[Rule, ...] = import_module(f"anvil_merge.secrets.rules.{MODULES[module]}").RULES
    return rules


def all_rules() -> list[Rule]:
    return [rule for module in range(len(MODULES)) for rule in rules_of(module)]
