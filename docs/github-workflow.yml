name: anvil-merge
on: push

permissions:
  contents: write
  pull-requests: read

jobs:
  branches:
    runs-on: ubuntu-latest
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - name: List the pull requests that this push affects
        id: list
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          names=$(gh pr list --base main --limit 200 --json headRefName,isCrossRepository --jq '
            map(select(.isCrossRepository | not) | .headRefName
                | select(env.GITHUB_REF_NAME == "main" or . == env.GITHUB_REF_NAME))')
          echo "names=$names" >>"$GITHUB_OUTPUT"

  merge:
    needs: branches
    if: needs.branches.outputs.names != '[]'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        branch: ${{ fromJSON(needs.branches.outputs.names) }}
    concurrency: anvil-merge-${{ matrix.branch }}
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ matrix.branch }}
          fetch-depth: 0
      - run: pipx install "$SOURCE"
        env:
          SOURCE: ${{ vars.ANVIL_MERGE_SOURCE }}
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
          anvil-merge conflicts --format markdown >>"$GITHUB_STEP_SUMMARY"
          git push origin HEAD
