#!/bin/sh
# While afk's autonomous mode is on, git runs this in place of each hook. It
# checks a push, then runs the repository's own hook. `afk local off` removes it.

user_hook=$(git config --type=path --get-all core.hooksPath | grep -v '/afk-guard$' | tail -n 1)
user_hook=${user_hook:-$(git rev-parse --git-common-dir)/hooks}/${0##*/}

is_autonomous_mode_on() {
	git worktree list --porcelain | sed -n 's/^worktree //p' | {
		while IFS= read -r tree; do
			[ -e "$tree/.claude/.autonomous-mode" ] && exit 0
		done
		[ -e .claude/.autonomous-mode ] # the list has the wrong path for a submodule's work tree
	}
}

reject_push() {
	echo "afk: autonomous mode refuses $1. The user can end the mode with \`afk local off\`." >&2
	exit 1
}

check_push() {
	default_ref=$(git ls-remote --symref -- "$1" HEAD </dev/null | sed -n 's/^ref: \([^[:space:]]*\)[[:space:]]*HEAD$/\1/p')
	while read -r _ new ref old; do
		case $ref in
		refs/heads/main | refs/heads/master | "$default_ref")
			reject_push "a push to ${ref#refs/heads/}. Push a branch of your own, and open a pull request" ;;
		esac
		case $new in *[!0]*) ;; *) reject_push "to delete $ref" ;; esac
		case $old in *[!0]*) ;; *) continue ;; esac
		case $ref in refs/tags/*) reject_push "to move $ref" ;; esac
		git merge-base --is-ancestor "$old" "$new" 2>/dev/null ||
			reject_push "a push that would drop commits from $ref. Fetch and merge them, then push without force"
	done
}

if [ "${0##*/}" = pre-push ] && is_autonomous_mode_on && updates=$(cat) && [ -n "$updates" ]; then
	printf '%s\n' "$updates" | check_push "$2" || exit 1
	[ -x "$user_hook" ] || exit 0
	printf '%s\n' "$updates" | "$user_hook" "$@"
elif [ -x "$user_hook" ]; then
	exec "$user_hook" "$@"
fi
