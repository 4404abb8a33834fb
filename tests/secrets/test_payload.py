"""Finding and redacting secrets in the JSON of an event."""

import base64
import copy
import json
import random
from typing import Any

import pytest

from anvil_merge.secrets.payload import Hit, find, redact

from support.secret_samples import encode, fill, leak, token

TOKEN = token()
MARKER = "[REDACTED:github-token]"
OPAQUE = leak("«<a24>»")[1]


def scrub(value: Any) -> Any:
    original = copy.copy(value)
    redacted = redact(value, {hit.secret: hit.kind for hit in find(value)})
    assert value == original
    assert find(redacted) == []
    return redacted


def test_a_hit_names_its_field() -> None:
    payload = {"proofs": [{"exit_code": 0, "command": f"login {TOKEN} {TOKEN}"}]}
    expected = [Hit("payload_json.proofs[0].command", "github-token", TOKEN)]
    assert find({"payload_json": payload}) == find(payload, "payload_json") == expected
    assert find(TOKEN) == [Hit("", "github-token", TOKEN)]


def test_the_fields_of_an_ordinary_event_pass() -> None:
    rng = random.Random(0)
    fields = {
        "id": "E-<h12>", "session_id": "<g1>", "repository_id": "<h64>", "source_sha256": "<h64>", "claim_id": "C<U8>",
        "signature": "<b86>==", "public_key": "<b43>=", "idempotency_key": "<a32>", "key": "<h32>", "nonce": "<a32>",
        "timestamp": "2026-06-10T09:35:26+00:00", "signature_base64": "<b86>==", "author": "bob2026",
    }  # fmt: skip
    event = {key: fill(template, rng) for key, template in fields.items()}
    assert find({**event, "tokens": 12, "password": None, "secret": True, "fields": ["password", "username"]}) == []


@pytest.mark.parametrize(
    "value",
    [
        {"password": OPAQUE},
        {"api_keys": [OPAQUE]},
        {"password": {"value": OPAQUE}},
        {"name": "DB_PASSWORD", "value": OPAQUE},
        {"Authorization": f"Token {OPAQUE}"},
        {"Cookie": f"a=b; session={OPAQUE}"},
        [["X-Api-Key", OPAQUE]],
        ["--password", OPAQUE],
        ["tool", "--token", OPAQUE, "--verbose"],
        ["curl", "-s", "-u", f"bob:{OPAQUE}"],
        ["mysql", "-u", "root", f"-p{OPAQUE}"],
        ["docker", "login", "-p", OPAQUE],
    ],
)
def test_the_structure_around_a_string_gives_it_away(value: object) -> None:
    [hit] = find(value)
    assert hit.secret == OPAQUE
    assert json.dumps(scrub(value)) == json.dumps(value).replace(OPAQUE, f"[REDACTED:{hit.kind}]")


def test_a_secret_key_is_kept_out_of_the_path() -> None:
    hits = find({TOKEN: {"password": OPAQUE}, f"a\n{OPAQUE}": token(1)})
    assert [hit.field for hit in hits] == [MARKER, f"{MARKER}.password", "a\\n[REDACTED:password]"]


def test_redacted_keys_keep_their_order_and_stay_distinct() -> None:
    redacted = scrub({"z": 0, TOKEN: 1, token(1): 2, "a": 3})
    assert list(redacted.items()) == [("z", 0), (MARKER, 1), (f"{MARKER}#2", 2), ("a", 3)]


def test_base64_fields_are_decoded_and_their_other_bytes_kept() -> None:
    value = {"output_base64": base64.b64encode(b"\xff\xfe " + TOKEN.encode() + b" \xc3\xa9").decode()}
    assert find(value) == [Hit("output_base64", "github-token", TOKEN)]
    assert base64.b64decode(scrub(value)["output_base64"]) == b"\xff\xfe " + MARKER.encode() + b" \xc3\xa9"


@pytest.mark.parametrize("template", ["«ghp_<a36>»", "«AKIA<U16>»"])
def test_a_base64_field_that_was_never_encoded_is_scanned_as_text(template: str) -> None:
    assert scrub({"output_base64": leak(template)[0]})["output_base64"].startswith("[REDACTED:")


def test_a_secret_split_by_terminal_codes_is_removed_whole() -> None:
    text = f"\x1b[1m{TOKEN[:9]}\x1b[01;31m\x1b[K{TOKEN[9:]}\x1b[0m done"
    assert [hit.secret for hit in find(text)] == [TOKEN]
    assert scrub(text) == f"\x1b[1m{MARKER}\x1b[0m done"


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_escaped_text_is_redacted_in_place(depth: int) -> None:
    text = f'\x1b[1m{TOKEN}\n{{"password": "{OPAQUE}"}}\nnext'
    for _ in range(depth):
        text = json.dumps(text)
    assert scrub(text) == text.replace(TOKEN, MARKER).replace(OPAQUE, "[REDACTED:password]")


def test_a_strong_secret_is_removed_where_nothing_gives_it_away() -> None:
    value = {"command": f"x --token {OPAQUE}", "echo": f"got {OPAQUE}", "output_base64": encode(OPAQUE)}
    marker = "[REDACTED:token]"
    assert scrub(value) == {"command": f"x --token {marker}", "echo": f"got {marker}", "output_base64": encode(marker)}


def test_a_weak_password_is_removed_only_where_it_is_one() -> None:
    value = {"actor": "walrus7", "command": "mysql -u walrus7 -p" + "walrus7"}
    assert scrub(value) == {"actor": "walrus7", "command": "mysql -u walrus7 -p[REDACTED:password]"}


def test_only_the_given_secrets_are_removed() -> None:
    assert redact(f"{TOKEN} {token(1)}", {TOKEN: "github-token"}) == f"{MARKER} {token(1)}"


def test_a_marker_does_not_shield_its_neighbours() -> None:
    assert [hit.secret for hit in find(f"{MARKER}{TOKEN} [REDACTED:{token(1)}]")] == [TOKEN, token(1)]


def test_many_secrets_in_one_string() -> None:
    assert scrub(" ".join(token(seed) for seed in range(300))) == " ".join([MARKER] * 300)


def test_deep_nesting() -> None:
    value: Any = TOKEN
    for _ in range(128):
        value = {"a": [value]}
    assert [hit.field for hit in find(value)] == [".".join(["a[0]"] * 128)]
    assert json.dumps(scrub(value)) == json.dumps(value).replace(TOKEN, MARKER)


def test_lone_surrogates_are_harmless() -> None:
    assert scrub({"\ud800 a long key": f"\udfff {TOKEN}"}) == {"\ud800 a long key": f"\udfff {MARKER}"}


@pytest.mark.parametrize(
    "value",
    [
        {"commands_run": ["make", "printenv MAIL_TOKEN"], "output_excerpt": f"{OPAQUE}\n"},
        {"command": ["op", "read", "op://a/b/c"], "stdout": OPAQUE},
        {"command_base64": encode("gh auth token"), "output_base64": encode(f"{OPAQUE}\n")},
    ],
)
def test_a_command_labels_the_output_in_another_field(value: dict[str, Any]) -> None:
    *_, (key, output) = value.items()
    assert [hit[::2] for hit in find(value)] == [(key, OPAQUE)]
    assert scrub(value)[key] != output
    assert find({key: output}) == []


def test_the_other_half_of_a_pair_is_found_in_another_field() -> None:
    key_id, secret, commit = (leak(form)[1] for form in ("«AKIA<U16>»", "«<b40>»", "«<h40>»"))
    value = {"notes": f"made {key_id}", "output_base64": encode(f"ok {secret}"), "commit_sha": commit}
    expected = {"notes": "made [REDACTED:aws-access-key]", "output_base64": encode("ok [REDACTED:paired-secret]")}
    assert scrub(value) == value | expected
