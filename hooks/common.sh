# shellcheck shell=sh
# Shared by the hooks. They use nothing but git and the shell, as a GUI client may give them no PATH.

# Editors set these, and under them the pattern below would match nothing.
unset GIT_LITERAL_PATHSPECS GIT_GLOB_PATHSPECS GIT_NOGLOB_PATHSPECS
logs=':(top,glob)**/.anvil/events*.jsonl'

# `anvil-merge install` writes the interpreter's path beside these scripts.
IFS= read -r python <"${0%/*}/python"

# Succeeds unless `git diff "$@"` shows that no log changed. Python starts only then.
logs_differ() {
    changed=$(git diff --name-only --no-renames --no-ext-diff "$@" -- "$logs" 2>/dev/null) || return 0
    [ -n "$changed" ]
}

# Runs a hook that must never fail the git command.
warm_up() {
    [ -x "$python" ] && "$python" -P -m anvil_merge hook "$@"
    exit 0
}

# Runs a hook that guards the log. If it cannot run, the answer is no.
guard() {
    "$python" -P -m anvil_merge hook "$@" && exit 0
    "$python" -P -c 'import anvil_merge.commands.hook' 2>/dev/null ||
        echo "anvil-merge: the secret gate cannot run, so the event log stays out of this ${1#pre-}." \
            "Run install.sh again, or \`anvil-merge install\` from an environment that works." >&2
    exit 1
}
