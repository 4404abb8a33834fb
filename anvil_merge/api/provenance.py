"""The commit that `show EVENT` names."""

from typing import TypedDict

from anvil_merge.errors import Refusal
from anvil_merge.storage.layout import Folder


class Commit(TypedDict):
    """The commit that brought an event."""

    id: str
    author: str
    committer: str
    committed_at: str
    signature: str  # good, unsigned, untrusted, expired, revoked, bad or unchecked
    signer: str  # "" unless the signature is good


class Provenance(TypedDict):
    commit: Commit | None
    no_commit: str  # why none is named


def provenance(folder: Folder, line: bytes) -> Provenance:
    """Whatever keeps git from answering is the answer: the rest of `show` does not need git."""
    from anvil_merge.git import signatures
    from anvil_merge.git.repo import Repo
    from anvil_merge.upkeep import origins

    try:
        repo = Repo.find(folder.root)
        if repo is None:
            return Provenance(commit=None, no_commit="the project is not in git.")
        commits = origins.of_lines(repo, folder, [line]).get(line)
        if not commits:
            return Provenance(commit=None, no_commit=f"it is not {'published' if folder.shared else 'committed'} yet.")
        checked = signatures.signatures(repo, commits)
        chosen = next((commit for commit in commits if checked[commit].verdict == signatures.Verdict.GOOD), commits[0])
        made = signatures.authorship(repo, [chosen])[chosen]
    except Refusal as refusal:
        return Provenance(commit=None, no_commit=str(refusal))
    commit = Commit(
        id=chosen,
        author=made.author,
        committer=made.committer,
        committed_at=made.committed_at,
        signature=checked[chosen].verdict.value,
        signer=checked[chosen].signer,
    )
    return Provenance(commit=commit, no_commit="")
