"""PRD events in anvil's logs, where a review and an approval are bound to digests and to earlier events."""

import pytest

from support.events import Branch, state_of, why_not
from support.shortcuts import merged

DIGESTS = {"source_sha256": "source", "material_sha256": "material"}


def judge(branch, action, content, **changes):
    bound = {"binding_version": 1, "expected_revision": content.payload.get("revision", 1)}
    bound |= {key: content.payload[key] for key in DIGESTS} | {"content_event_id": content.id}
    return branch.add(action, **bound | changes)


def review(branch, content, **changes):
    return judge(branch, "prd.reviewed", content, **{"expected_status": "draft"} | changes)


def approve(branch, content, reviewed, **changes):
    return judge(
        branch, "prd.approved", content, **{"expected_status": "reviewed", "review_event_id": reviewed.id} | changes
    )


def revise(branch, content, **changes):
    lineage = {"revision": 2, "lineage_version": 1, "parent_content_event_id": content.id, "expected_status": "draft"}
    return branch.add("prd.revised", **lineage | DIGESTS | {"title": "second", "source_sha256": "new"} | changes)


def status(*logs):
    return state_of(*logs).prds["default"].status


@pytest.fixture
def log():
    return Branch.of_anvil()


@pytest.fixture
def content(log):
    return log.add("prd.parsed", title="first", expected_absent=True, requirements=[{"id": "R1"}], **DIGESTS)


def test_a_bound_review_and_approval_promote_the_prd(log, content):
    reviewed = review(log, content)
    assert status(log) == "reviewed"
    approve(log, content, reviewed)
    assert status(log) == "approved"


@pytest.mark.parametrize("key", [*DIGESTS, "content_event_id"])
def test_a_review_of_other_content_does_not_count_nor_does_its_approval(log, content, key):
    reviewed = review(log, content, **{key: "other"})
    approval = approve(log, content, reviewed)
    assert (why_not(reviewed, log), why_not(approval, log)) == ("other_content", "review_set_aside")


def test_an_approval_needs_to_have_seen_its_review_and_that_review_to_count(log, content):
    ann, ben, cat = log.fork("ann"), log.fork("ben", 5), log.fork("cat", 5)
    first, second = review(ann, content), review(ben, content)
    assert why_not(approve(ben, content, second), ann, ben) == "prd_unexpected"
    assert why_not(approve(cat, content, first), ann, cat) == "review_set_aside"


def test_a_review_that_binds_nothing_returns_anvils_prd_to_draft(log, content):
    review(log, content)
    log.add("prd.approved")
    assert status(log) == "draft"


@pytest.mark.parametrize(
    ("changes", "after"),
    [
        ({}, "approved"),
        ({"material_sha256": "other"}, "draft"),
        ({"parent_content_event_id": "other"}, "draft"),
        ({"lineage_version": None}, "draft"),
    ],
)
def test_only_a_bound_retitling_of_the_reviewed_content_keeps_the_status(log, content, changes, after):
    approve(log, content, review(log, content))
    revise(log, content, expected_status="approved", **changes)
    found = state_of(log).prds["default"]
    assert (found.status, found.title, found.revision) == (after, "second", 2)


def test_a_review_does_not_carry_over_to_a_title_that_it_missed(log, content):
    ann, ben = log.fork("ann"), log.fork("ben", 5)
    revise(ann, content)
    assert why_not(review(ben, content), merged(log, ann, ben)) == "prd_retitled"


def test_a_requirements_id_is_never_used_twice(log, content):
    ann, ben = log.fork("ann"), log.fork("ben")
    assert why_not(revise(ann, content, requirements_added=[{"id": "R1"}]), ann) == "requirement_exists"
    revise(ben, content, requirements_added=[{"id": "R2"}])
    assert state_of(ben).prds["default"].requirement_ids == ("R1", "R2")


@pytest.mark.parametrize(("fields", "why"), [({}, "no_prd"), ({"expected_status": "draft"}, "content_set_aside")])
def test_a_revision_needs_a_prd(log, fields, why):
    assert why_not(log.add("prd.revised", title="second", **fields), log) == why


@pytest.mark.parametrize(
    ("changes", "after"),
    [
        ({"requirements_unchanged": [{"id": "R1", "text": "one", "revision_introduced": 1, "note": None}]}, "reviewed"),
        ({"requirements_unchanged": [{"id": "R1", "text": "two"}]}, "draft"),
        ({"requirements_superseded": [{"id": "R1"}]}, "draft"),
        ({"requirements_added": [{"id": "R2"}]}, "draft"),
    ],
)
def test_with_no_digest_the_requirements_say_whether_the_substance_changed(changes, after):
    log = Branch.with_tasks()
    log.add("prd.parsed", title="first", expected_absent=True, requirements=[{"id": "R1", "text": "one"}])
    log.add("prd.reviewed", expected_revision=1, expected_status="draft")
    log.add("prd.revised", revision=2, title="second", expected_status="reviewed", **changes)
    assert status(log) == after
