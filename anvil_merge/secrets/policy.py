"""What one project adds to the built-in rules, and what it lets pass. Every scan is handed a `Policy`."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from anvil_merge.log.ids import digest
from anvil_merge.log.lines import text_of
from anvil_merge.secrets import payload
from anvil_merge.secrets.spans import TeamRule

_TEXT = "text:"


class Policy(NamedTuple):
    """A project's own rules and its allowed findings. `Policy()` has the built-in rules and lets nothing pass."""

    rules: tuple[TeamRule, ...] = ()
    allow: tuple[Callable[[str], bool], ...] = ()
    texts: frozenset[str] = frozenset()  # digests of the texts that `allow` has cleared
    places: frozenset[str] = frozenset()  # fingerprints that were allowed without their text
    baselines: tuple[bytes, ...] = ()

    def including(
        self, config: bytes = b"", allowed: bytes = b"", baseline: bytes = b"", config_name: str = "config.yaml"
    ) -> "Policy":
        """Add the contents of a config.yaml, an allowed-findings and a .secrets.baseline."""
        rules, allow = list(self.rules), list(self.allow)
        if may_have_section(config):
            from anvil_merge.secrets import team_rules  # YAML and RE2 take longer to import than a commit takes to scan

            section = team_rules.read(config, config_name)
            rules += [TeamRule(pattern.name, pattern.spans) for pattern in section.rules]
            allow += [pattern.matches_all_of for pattern in section.allow]
            # config.yaml is scanned too, where `acme-key: 'Zq\w{30}'` reads as a key and its value.
            sources = {pattern.regex.pattern for pattern in section.rules + section.allow}
            allow.append({source for source in sources if re.search(r"[\\\[{]", source)}.__contains__)
        texts, places = set(self.texts), set(self.places)
        for words in map(str.split, text_of(allowed).splitlines()):
            if not words or words[0].startswith("#"):
                continue
            if len(words) > 1 and re.fullmatch(_TEXT + "[0-9a-f]{32}", words[1]):
                texts.add(words[1])
            else:
                places.add(words[0])
        baselines = (*self.baselines, baseline) if baseline.strip() else self.baselines
        return Policy(tuple(rules), tuple(allow), frozenset(texts), frozenset(places), baselines)

    def clears(self, kind: str, secret: str) -> bool:
        """Tell whether this text is known not to be a secret, wherever it stands."""
        if text_digest(secret) in self.texts or any(matches(secret) for matches in self.allow):
            return True
        if not self.baselines:
            return False
        from anvil_merge.secrets import detect_secrets_baseline  # slow to import, and most scans find nothing

        return any(detect_secrets_baseline.clears(data, kind, secret) for data in self.baselines)

    def masked(self, value: Any) -> Any:
        """Return a text or a JSON value without its secrets, to be shown."""
        return self.masked_with_kinds(value)[0]

    def masked_with_kinds(self, value: Any) -> tuple[Any, list[str]]:
        """Also name the kinds of secret that were taken out."""
        hits = payload.find(value, team=self.rules)
        secrets = {hit.secret: hit.kind for hit in hits if not self.clears(hit.kind, hit.secret)}
        return payload.redact(value, secrets, self.rules) if secrets else value, sorted(set(secrets.values()))


BUILT_IN = Policy()


def text_digest(text: str) -> str:
    """Name a text in allowed-findings. This can confirm a guess, so only a declared false alarm ever gets one."""
    return _TEXT + digest("allowed-text", text)[:32]


def may_have_section(config: bytes) -> bool:
    """Tell whether a config has a key such as `secrets`, however that is misspelt."""
    is_utf16 = b"\0" in config
    return is_utf16 or re.search(rb"""(?i)\bs[cer]{2,}[cerst]{2}[\w.-]*["']?\s*:""", config) is not None
