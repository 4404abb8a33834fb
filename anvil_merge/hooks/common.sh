# shellcheck shell=sh
# Shared by the hooks. They use nothing but git and the shell, as a GUI client may give them no PATH.

# Editors set these, and under them the patterns below would match nothing.
unset GIT_LITERAL_PATHSPECS GIT_GLOB_PATHSPECS GIT_NOGLOB_PATHSPECS
unset GIT_CONFIG # or `git config` alone would read another file than the rest of git
here=${0%/*}
# shellcheck disable=SC2034 # the hooks use it
logs=':(top,glob)**/.anvil/events*.jsonl'
prd_headings=$here/../prd-headings

# A clone that two versions of git use has each hook twice: in its config, and in a file. The newer git runs both.
if [ -n "${ANVIL_MERGE_FROM_FILE-}" ] && [ -f "$here/../in-config" ] && [ -z "${ANVIL_MERGE_PROBE-}" ]; then
    for listed in $(git hook list "${0##*/}" 2>/dev/null); do
        [ "$listed" != "anvil-merge-${0##*/}" ] || exit 0
    done
fi
unset ANVIL_MERGE_FROM_FILE

# Succeeds unless `git diff "$@"` shows that nothing changed. Python starts only then.
differs() {
    changed=$(git diff --name-only --no-renames --no-ext-diff "$@" 2>/dev/null) || return 0
    [ -n "$changed" ]
}

# Runs a command with the paths that always start the gate: all of .anvil, and any document, as it may be a PRD.
with_gated_paths() {
    "$@" -- ':(top,glob)**/.anvil/**' ':(top,icase)*.md' ':(top,icase)*.markdown' ':(top,icase)*.txt' \
        ':(top,icase,glob)**/*prd*'
}

# Succeeds if a file that `git "$@"` shows as changed has, or had, the heading of a PRD that this clone knows.
# It also succeeds if git cannot tell, so that Python decides.
may_change_a_prd() {
    [ -s "$prd_headings" ] || return 1
    changes=$(git "$@" --raw --no-abbrev --no-renames --no-ext-diff --no-relative --no-color) || return 0
    blobs=$(printf '%s\n' "$changes" | files_in_raw_diff)
    [ -n "$blobs" ] || return 1
    # The variables keep a partial clone from fetching.
    # shellcheck disable=SC2086 # one word for each blob
    GIT_NO_LAZY_FETCH=1 GIT_ALLOW_PROTOCOL=none \
        git grep -q -a -F --no-recurse-submodules -f "$prd_headings" $blobs -- 2>/dev/null
    [ $? != 1 ]
}

files_in_raw_diff() {
    while read -r old_mode new_mode old new _; do
        case $old_mode in :100*) echo "$old" ;; esac
        case $old_mode:$new_mode in :*:100*) echo "$new" ;; esac
    done
}

# Runs anvil-merge from the first installation that works here. Returns 127 if none does.
# A host and a container may share one checkout, so `python` lists each interpreter that has used the clone.
tool() {
    unset PYTHONHOME PYTHONPATH PYTHONEXECUTABLE PYTHONPLATLIBDIR __PYVENV_LAUNCHER__
    start='import sys
try: from anvil_merge.__main__ import main
except ImportError: sys.exit(127)
main()'
    if [ -f "$here/python" ]; then
        while IFS= read -r python <&3; do
            [ -x "$python" ] || continue
            "$python" -E -P -c "$start" "$@" 3<&- && return
            code=$?
            # The failure is our answer only if this interpreter can load us at all.
            "$python" -E -P -c 'import anvil_merge.__main__' 2>/dev/null </dev/null && return $code
        done 3<"$here/python"
    fi
    for program in anvil-merge "${HOME-}/.local/bin/anvil-merge"; do
        if "$program" --version >/dev/null 2>&1 </dev/null; then
            "$program" "$@"
            return
        fi
    done
    return 127
}

# Runs a hook that must never fail the git command.
warm_up() {
    tool hook "$@"
    exit 0
}

# Runs a hook that guards the log. If it cannot run, the answer is no.
guard() {
    tool hook "$@" && exit 0
    if [ $? = 127 ]; then
        echo "anvil-merge: this ${1#pre-} is refused, as the secret gate finds no working anvil-merge." >&2
        echo "  To mend that, run install.sh again, or \`anvil-merge install\` from an environment that works." >&2
        echo "  To remove the hooks instead, delete the folder ${here%/*}." >&2
    fi
    exit 1
}
