"""Writes that are published as they are made. A claim succeeds in no other way."""

from anvil_merge.errors import Code, Refusal
from anvil_merge.results import Receipt
from anvil_merge.storage import transaction
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.transaction import Transaction
from anvil_merge.sync import incoming_events, local_catch_up
from anvil_merge.sync.loop import Sync
from anvil_merge.sync.request_queue import OwnRequest
from anvil_merge.sync.time_limit import TimeLimit
from anvil_merge.writes.job import Job, claims_in, set_next

_OUT_OF_REACH = (Code.UNREACHABLE, Code.CROWDED, Code.BUSY)


def publish(store: SharedStore, request: OwnRequest, job: Job, limit: TimeLimit) -> list[Receipt]:
    """Check a job against the latest state, and publish it. If that cannot be done, any job but a claim stands here."""
    sync = Sync(store, limit=limit)
    sync.run(request)
    if not isinstance(request.answer, list):
        with store.locked():  # under which a publisher drafts, so none starts on a job that has been withdrawn
            if arrived := request.read().arrived(store):
                request.answer = arrived.receipts
            elif not isinstance(request.answer, list):
                request.withdraw()
    if isinstance(request.answer, list):
        if sync.problem:
            store.reporter.say(str(sync.problem))
        return _marked(request.answer, confirmed=True)
    problem = request.answer or sync.problem or Refusal("the write was not published. Try again.")
    return _without_the_remote(store, request, job, problem)


def _without_the_remote(store: SharedStore, request: OwnRequest, job: Job, problem: Refusal) -> list[Receipt]:
    may_arrive = next((pushed for pushed in reversed(request.unanswered) if pushed.parent == store.head), None)
    if not request.claim_ids() or (problem.code == Code.REJECTED and not may_arrive):
        request.delete()
    if problem is request.answer and problem.code not in _OUT_OF_REACH:
        raise problem
    if job.is_claim:
        refusal = Refusal(_why_no_claim(problem, bool(may_arrive)), problem.code)
        refusal.is_final = problem.is_final
        raise refusal
    if may_arrive:  # so the log gets these very events, and not twins of them
        incoming_events.absorb(store, may_arrive.events[: may_arrive.standing])
        receipts = may_arrive.receipts
    else:
        with transaction.begin(store, request.author()) as work:
            receipts = job.write(work) if problem.code in _OUT_OF_REACH else _withdrawal(store, work, job)
            if not receipts:
                raise Refusal(f"nothing was written, as it could not be published: {problem}", problem.code)
            work.commit()
    local_catch_up.pass_on(store)
    store.reporter.say(
        "this is written but not published, and gives way to a rival that is. Run `anvil-merge sync` soon, and before "
        f"any lease ends. It failed because: {problem}"
    )
    if job.next_claim:
        set_next(receipts, None)
        store.reporter.say("no next task was claimed. Run `anvil-merge claim --next`.")
    return _marked(receipts, confirmed=False)


def _withdrawal(store: SharedStore, work: Transaction, job: Job) -> list[Receipt]:
    """Make a job's writes, and return their receipts if they only release claims that were never published."""
    unpublished = {event.target_id for event in store.unpublished() if event.action == "claim.created"}
    receipts = job.write(work) if unpublished else []
    withdraws = all(
        event.action == "claim.released" and event.target_id in unpublished for event in work.draft().events
    )
    return receipts if withdraws else []


def _why_no_claim(problem: Refusal, may_arrive: bool) -> str:
    words = f"nothing was claimed, as a claim counts only once it is published: {str(problem).rstrip('.')}."
    if may_arrive:
        words += " Start no work. If the push did arrive, your next `claim` gives you that task."
    if problem.code == Code.UNREACHABLE:
        words += " Try again later. `claim --offline` makes a claim that gives way to any published one."
    if problem.code == Code.REJECTED:
        words += " An agent that may push only its own branch needs a dispatcher:"
        words += " see docs/reference/landing.md of anvil-merge."
    return words


def _marked(receipts: list[Receipt], confirmed: bool) -> list[Receipt]:
    for receipt in (*receipts, *claims_in(receipts)):
        receipt["confirmed"] = confirmed
    return receipts
