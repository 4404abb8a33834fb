name: anvil-merge

on:
  pull_request:
  merge_group:
  push:
    branches: ["**"]

permissions: {}

concurrency:
  group: anvil-merge-${{ github.event_name }}-${{ github.ref }}

env:
  # What pip installs. Put your copy of anvil-merge here, at a fixed commit.
  SOURCE: git+https://example.com/anvil-merge.git@COMMIT

jobs:
  check:
    name: Check the event log
    if: github.event_name != 'push' || github.ref_name == 'main'
    runs-on: ubuntu-latest
    permissions:
      contents: read
    env:
      BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: pipx install "$SOURCE"
      - name: Verify, scan and summarise
        run: |
          # The first push, and one that rewrote the branch, name no base that is here.
          git cat-file -e "$BASE^{commit}" 2>/dev/null || BASE=$(git rev-list --max-parents=0 -1 HEAD)
          status=0
          anvil-merge verify --since "$BASE" || status=1
          anvil-merge scan --range "$BASE..HEAD" || status=1
          anvil-merge diff "$BASE...HEAD" --format markdown >>"$GITHUB_STEP_SUMMARY" || status=1
          anvil-merge conflicts --since "$BASE" --format markdown >>"$GITHUB_STEP_SUMMARY" || status=1
          exit $status

  find:
    name: Find the pull requests in which only the log conflicts
    if: github.event_name == 'push' && !github.event.deleted
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: read # to list the open ones
    outputs:
      branches: ${{ steps.try.outputs.branches }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: List the pull requests that this push affects
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh pr list --base main --limit 200 --json headRefName,isCrossRepository --jq '
            .[] | select(.isCrossRepository | not) | .headRefName
                | select(env.GITHUB_REF_NAME == "main" or . == env.GITHUB_REF_NAME)' >"$RUNNER_TEMP/open"
      - name: Try each merge as GitHub does, with no driver
        id: try
        run: |
          echo '* !merge' >.git/info/attributes
          ours='(^|/)\.anvil/(events[^/]*\.jsonl|allowed-findings)$'
          while IFS= read -r branch; do
            conflicting=$(git merge-tree --write-tree --name-only --no-messages origin/main "origin/$branch" | tail -n +2)
            if [ -n "$conflicting" ] && ! grep -qvE "$ours" <<<"$conflicting"; then
              echo "$branch"
            fi
          done <"$RUNNER_TEMP/open" >"$RUNNER_TEMP/stuck"
          echo "branches=$(jq -cRn '[inputs]' "$RUNNER_TEMP/stuck")" >>"$GITHUB_OUTPUT"

  merge:
    name: Merge main into ${{ matrix.branch }}
    needs: find
    if: needs.find.outputs.branches != '[]'
    runs-on: ubuntu-latest
    permissions:
      contents: write # to push the merge to the pull request's branch
    strategy:
      fail-fast: false
      matrix:
        branch: ${{ fromJSON(needs.find.outputs.branches) }}
    concurrency: anvil-merge-branch-${{ matrix.branch }}
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ matrix.branch }}
          fetch-depth: 0
          persist-credentials: false
      - run: pipx install "$SOURCE" && gh auth setup-git
      - name: Merge the base, check, and push
        run: |
          git config user.name anvil-merge
          git config user.email anvil-merge@users.noreply.github.com
          anvil-merge install
          git merge --no-edit origin/main
          anvil-merge reconcile
          git diff --quiet || git commit -am "Reconcile the event log"
          anvil-merge verify --since origin/main
          anvil-merge scan --range origin/main..HEAD
          anvil-merge diff origin/main...HEAD --format markdown >>"$GITHUB_STEP_SUMMARY"
          anvil-merge conflicts --since origin/main --format markdown >>"$GITHUB_STEP_SUMMARY"
          git push origin HEAD
