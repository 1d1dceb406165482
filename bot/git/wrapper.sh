# shellcheck shell=sh disable=SC2154
# Runs git. While $git_dir is shallow, a command that may read history first waits for the
# fetch result in $result_dir. WriteGitWrapper defines these variables and $bin_dir.

needs_history() {
	while :; do
		case ${1-} in
		-c | -C | --git-dir | --work-tree) shift $(($# > 1 ? 2 : 1)) ;;
		-*) shift ;;
		*) break ;;
		esac
	done
	case ${1-} in
	'' | add | check-attr | check-ignore | config | diff-index | init | ls-files | remote | status | symbolic-ref | var | version) return 1 ;;
	worktree) [ "${2-}" != list ] ;;
	diff | grep | rev-parse) # only an operand other than HEAD can name a tag or an old commit
		shift
		for argument; do
			case $argument in
			--) break ;;
			--is-shallow-repository | --all | --tags* | --glob*) return 0 ;;
			-* | HEAD) ;;
			*) return 0 ;;
			esac
		done
		return 1
		;;
	esac
}

has_result() { [ -f "$result_dir/tags" ] || [ -f "$result_dir/error" ]; }

# Idempotent, because several commands may run it concurrently.
apply_result() {
	if [ -f "$result_dir/tags" ]; then
		{ grep -av -e '^[#^]' -e ' refs/tags/' "$git_dir/packed-refs"; cat "$result_dir/tags"; } >"$git_dir/packed-refs.$$" &&
			mv -f "$git_dir/packed-refs.$$" "$git_dir/packed-refs" && rm -f "$git_dir/shallow" "$git_dir/history-pending"
	elif needs_history "$@"; then
		cat "$result_dir/error" >&2
		rm -f "$git_dir/history-pending"
	fi
}

if [ -f "$git_dir/history-pending" ]; then
	if needs_history "$@"; then
		until has_result; do sleep 0.05; done
	fi
	if has_result; then apply_result "$@"; fi
fi
exec "$(PATH=$PATH:/usr/bin && PATH=${PATH##*"$bin_dir":} && command -v git)" "$@"
