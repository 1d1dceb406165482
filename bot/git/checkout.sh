# shellcheck shell=sh
# Checks out $TREE into the empty directory $DIR. Standard input is the content of packed-refs.
# It minimizes process starts, because it delays the agent's start.
set -eu
cd "./$DIR"
git init --quiet --template=
printf '%s\n' "$OBJECTS" >.git/objects/info/alternates
printf '%s\n' "$HEAD" >.git/HEAD
cat >.git/packed-refs
printf '%s' "$CONFIG" >>.git/config
[ -z "$SHALLOW" ] || printf '%s' "$SHALLOW" >.git/shallow
[ "$HISTORY_PENDING" = false ] || : >.git/history-pending
if [ -n "$ORIGIN_HEAD" ]; then
	mkdir -p .git/refs/remotes/origin
	printf '%s\n' "$ORIGIN_HEAD" >.git/refs/remotes/origin/HEAD
fi

if command -v git-lfs >/dev/null; then
	# Objects come only from the LFS store next to $OBJECTS. A file whose object is missing remains a pointer.
	printf '[filter "lfs"]\n\tprocess = git-lfs filter-process\n\trequired = true\n' >>.git/config
	printf '[lfs]\n\turl = file:///dev/null\n\tskipDownloadErrors = true\n' >>.git/config
fi

# Not checkout.workers: on two cores it saves nothing, and up to git 2.55 at least it loses a nested working-tree-encoding.
populate_files() { git "$@" read-tree --reset -u "$TREE"; }
if [ "$LFS" = true ]; then
	populate_files
	rm -rf .git/lfs # duplicates of the LFS objects
elif ! populate_files -c filter.lfs.required=true -c filter.lfs.process=': >.git/uses-lfs'; then
	# The probe filter fails at the first LFS file, so detection costs nothing in a repository without LFS.
	[ -f .git/uses-lfs ]
	rm -rf .git
	echo lfs
	exit
fi

# The agent can modify .git, so afk captures the files through a private copy.
[ -z "$COPY_NAME" ] || cp -pR .git "$STATE_DIR/$COPY_NAME"
