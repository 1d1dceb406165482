# shellcheck shell=sh
# Prints the tree ID of $DIR's files, the paths that git could not add,
# an empty line, and a pack of the objects that are not in the tree $BASE_TREE.
set -eu
cd "./$DIR"
export GIT_DIR="$STATE_DIR/$COPY_NAME" GIT_WORK_TREE=. HOME="$STATE_DIR" XDG_CONFIG_HOME="$STATE_DIR"
rm -f "$GIT_DIR/index.lock" # left by a cancelled capture

# Tool artifacts are never part of a change, even if no .gitignore lists them.
printf '%s\n' node_modules/ .pnpm-store/ __pycache__/ '*.pyc' .pytest_cache/ .mypy_cache/ .ruff_cache/ \
	.venv/ .tox/ .gradle/ .DS_Store >"$STATE_DIR/excludes"
git() { command git -c core.excludesFile="$STATE_DIR/excludes" -c core.looseCompression=1 -c core.safecrlf=false -c core.protectHFS=true "$@"; }

# Snapshot the exclusions that setup added, so that the agent cannot alter them.
if [ "$MODE" = after-setup ] && [ -f .git/info/exclude ]; then
	mkdir -p "$GIT_DIR/info"
	cp .git/info/exclude "$GIT_DIR/info/exclude"
fi

# Submodules are captured separately, never through the agent's .git.
[ -z "$SUBMODULES" ] || printf '%s' "$SUBMODULES" | git update-index --assume-unchanged --stdin

# A file that an earlier capture added may have been ignored or unstaged since.
git diff-index --cached -z --name-only --no-renames --diff-filter=A "$BASE_TREE" | git update-index -z --force-remove --stdin

# git must rehash files written in the same second as the index. `add` would also store them again.
git update-index -q --refresh >&2 || true

# An oversized file would take minutes to store, and then be rejected.
find . \( -name .git -o -name node_modules \) -prune -o -type f -size +131072k -print >"$STATE_DIR/oversized" 2>/dev/null || true
echo . >"$STATE_DIR/pathspecs"
if [ -s "$STATE_DIR/oversized" ]; then
	git -c core.quotePath=false ls-files --others --modified --exclude-standard | sed 's|^|./|' |
		grep -aFxf "$STATE_DIR/oversized" | sed 's/^/:(exclude,literal)/' >>"$STATE_DIR/pathspecs"
fi
add_files() { git add --all --ignore-errors --pathspec-from-file="$STATE_DIR/pathspecs"; }

# Prints the smallest untracked files and directories: up to 4 MiB each, and 16 MiB or 500 in total.
list_small_untracked_paths() {
	git ls-files -z --others --exclude-standard --directory --no-empty-directory | xargs -0 -r du -sk -- 2>/dev/null | sort -n |
		awk '/^[0-9]+\t/ && $1 <= 4096 && (total += $1) <= 16384 && ++count <= 500 { sub(/^[0-9]+\t/, ""); print ":(literal)" $0 }'
}

: >"$STATE_DIR/skipped"
if [ "$MODE" = edits ]; then
	# These exit with 1 after skipping a path, such as a file that the agent has just removed.
	git add --update --ignore-errors --pathspec-from-file="$STATE_DIR/pathspecs" >&2 || [ $? = 1 ]
	list_small_untracked_paths >"$STATE_DIR/untracked"
	[ ! -s "$STATE_DIR/untracked" ] || git add --ignore-errors --pathspec-from-file="$STATE_DIR/untracked" >&2 || true
elif ! add_files 2>"$STATE_DIR/errors" || [ -s "$STATE_DIR/errors" ] || [ -s "$STATE_DIR/oversized" ]; then
	find . \( -type f ! -perm -400 -o -type d ! -perm -500 \) -exec chmod u+rX {} \; || true
	# Exit code 1 means that some paths were skipped, such as a nested repository with no commit.
	add_files >&2 || [ $? = 1 ]
	git ls-files --others --modified --exclude-standard >"$STATE_DIR/skipped"
fi

# `git add -f` is recorded only in the agent's index, which is read as a list of paths. The tool artifacts
# above do not apply: a plain `git add` stages those too, unless the repository ignores them.
list_ignored_entries() { env GIT_INDEX_FILE="$1" git -c core.quotePath=false ls-files --cached --ignored --exclude-standard; }
add_forced_files() {
	list_ignored_entries "$PWD/.git/index" >"$STATE_DIR/staged" 2>/dev/null || return 0
	[ -s "$STATE_DIR/staged" ] || return 0
	{ echo && list_ignored_entries "$GIT_DIR/index"; } >"$STATE_DIR/tracked"
	grep -avFxf "$STATE_DIR/tracked" "$STATE_DIR/staged" >"$STATE_DIR/forced" || return 0
	{ echo && sed 's|^\./||' "$STATE_DIR/oversized"; } >"$STATE_DIR/excluded"
	grep -aFxf "$STATE_DIR/excluded" "$STATE_DIR/forced" >>"$STATE_DIR/skipped" || true
	grep -avFxf "$STATE_DIR/excluded" "$STATE_DIR/forced" | git update-index --add --remove --stdin >&2 ||
		cat "$STATE_DIR/forced" >>"$STATE_DIR/skipped"
}
[ ! -f .git/index ] || add_forced_files

# Attributes can make an unmodified file appear changed, for example one committed with
# CRLF before `text` was set. Restore the index entry if the raw bytes are unchanged.
restore_unmodified_entries() {
	git diff-index --cached --no-renames --diff-filter=M "$BASE_TREE" | grep '^:\(100[0-7]*\) \1 ' >"$STATE_DIR/modified" || return 0
	cut -f2 "$STATE_DIR/modified" >"$STATE_DIR/paths"
	git hash-object --no-filters --stdin-paths <"$STATE_DIR/paths" >"$STATE_DIR/current_ids"
	rm -rf "$STATE_DIR/original" "$STATE_DIR/original.index"
	mkdir "$STATE_DIR/original"
	(
		cd "$STATE_DIR/original"
		export GIT_INDEX_FILE="$STATE_DIR/original.index"
		git read-tree "$BASE_TREE"
		git checkout-index --stdin <"$STATE_DIR/paths" >&2
		git hash-object --no-filters --stdin-paths <"$STATE_DIR/paths" >"$STATE_DIR/original_ids"
	)
	paste "$STATE_DIR/original_ids" "$STATE_DIR/current_ids" "$STATE_DIR/modified" |
		awk -F '\t' '$1 "" == $2 "" { split($3, old, "[: ]"); print old[2] " " old[4] "\t" $4 }' |
		git update-index --index-info
}
[ -z "$(git ls-files -- '*.gitattributes')" ] || restore_unmodified_entries

tree=$(git write-tree)
echo "$tree"
sed 20q "$STATE_DIR/skipped"
echo
[ "$tree" = "$BASE_TREE" ] || printf '%s\n^%s\n' "$tree" "$BASE_TREE" | git pack-objects --revs --stdout --quiet --window=0
