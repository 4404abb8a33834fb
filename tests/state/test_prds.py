"""The causal rule for PRDs, clause by clause."""

import pytest

from support.events import Branch, state_of


def parse(branch, title="first", summary="one", current=True):
    return branch.add("prd.parsed", title=title, summary=summary, **{"expected_absent": True} if current else {})


def revise(branch, parent, revision=2, title="first", summary="one", saw="draft"):
    return branch.add(
        "prd.revised", parent=parent, revision=revision, title=title, summary=summary, expected_status=saw
    )


def review(branch, parent, revision=1, saw="draft"):
    return branch.add("prd.reviewed", parent=parent, expected_revision=revision, expected_status=saw)


def approve(branch, parent, revision=1, saw="reviewed"):
    return branch.add("prd.approved", parent=parent, expected_revision=revision, expected_status=saw)


def prd(*branches):
    found = state_of(*branches).prds["default"]
    return found.title, found.revision, found.status


@pytest.fixture(params=[-10, 10], ids=["ben first", "ann first"])
def forks(request):
    base = Branch.with_tasks()
    return parse(base), base.fork("ann"), base.fork("ben", request.param)


def test_the_first_writer_wins_a_parse_and_lifecycle_stays_with_its_lineage():
    base = Branch.with_tasks()
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    parse(ann, "ann's")
    loser = parse(ben, "ben's")
    approval = approve(ben, review(ben, loser))
    assert prd(ann, ben) == ("ann's", 1, "draft")
    assert {aside.id for aside in state_of(ann, ben).set_aside.all()} == {loser.id, approval.parent, approval.id}


def test_a_material_revision_dominates_a_siblings_approval(forks):
    root, ann, ben = forks
    revise(ann, root, summary="two")
    approve(ben, review(ben, root))
    assert prd(ann, ben) == ("first", 2, "draft")


def test_a_material_revision_dominates_a_siblings_retitling_but_keeps_the_title(forks):
    root, ann, ben = forks
    material = revise(ann, root, summary="two")
    retitled = revise(ben, root, title="better")
    approve(ben, review(ben, retitled, 2), 2)
    assert prd(ann, ben) == ("better", 2, "draft")
    assert state_of(ann, ben).prds["default"].content_event_id == material.id


def test_a_later_revision_outranks_a_stale_title(forks):
    root, ann, ben = forks
    revise(ann, revise(ann, root, summary="two"), 3, title="third", summary="three")
    revise(ben, root, title="stale")
    assert prd(ann, ben) == ("third", 3, "draft")


def test_an_approval_that_descends_from_the_material_revision_promotes_it(forks):
    root, ann, ben = forks
    approve(ann, review(ann, revise(ann, root, summary="two"), 2), 2)
    review(ben, root)
    assert prd(ann, ben) == ("first", 2, "approved")


def test_of_two_material_revisions_the_earlier_wins_with_its_descendants():
    base = Branch.with_tasks()
    root = parse(base)
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    revise(ann, root, title="ann's", summary="a")
    revise(ben, revise(ben, root, title="ben's", summary="b"), 3, title="ben's", summary="c")
    assert prd(ann, ben) == ("ann's", 2, "draft")


def test_a_review_binds_its_revision():
    branch = Branch.with_tasks()
    review(branch, revise(branch, parse(branch), summary="two"), revision=1)
    assert prd(branch) == ("first", 2, "draft")


def test_a_review_binds_the_status_that_it_saw(forks):
    root, ann, ben = forks
    approve(ann, review(ann, root))
    ben.note(), ben.note(), review(ben, root)
    assert prd(ann, ben) == ("first", 1, "approved")


def test_an_approval_needs_a_review():
    branch = Branch.with_tasks()
    approve(branch, parse(branch))
    assert prd(branch)[2] == "draft"


def test_a_new_title_keeps_the_status():
    branch = Branch.with_tasks()
    root = parse(branch)
    approve(branch, review(branch, root))
    revise(branch, root, title="better", saw="approved")
    assert prd(branch) == ("better", 2, "approved")


def test_legacy_payloads_apply_in_plain_order():
    base = Branch.with_tasks()
    ann, ben = base.fork("ann"), base.fork("ben", 10)
    parse(ann, "ann's", current=False), parse(ben, "ben's", current=False)
    ann.add("prd.reviewed"), ann.add("prd.approved")
    assert prd(ann, ben) == ("ben's", 1, "approved")
    ann.add("prd.revised", revision=2, title="third")
    assert prd(ann, ben) == ("third", 2, "draft")
