package git

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// TreeEntry is a path's state in a tree. ID is empty if the path is absent.
type TreeEntry struct{ Path, Mode, ID string }

// IsSymlink reports whether the entry is a symbolic link.
func (e TreeEntry) IsSymlink() bool { return e.Mode == "120000" }

// IsSubmodule reports whether the entry points at a commit of another repository.
func (e TreeEntry) IsSubmodule() bool { return e.Mode == "160000" }

// Change is one path that differs between two trees.
type Change struct {
	Path     string
	Old, New TreeEntry
}

// ListEntries returns every file in tree, recursively.
func (r *Repo) ListEntries(ctx context.Context, tree string) ([]TreeEntry, error) {
	return r.runLsTree(ctx, "-r", tree)
}

func (r *Repo) runLsTree(ctx context.Context, flags, tree string) ([]TreeEntry, error) {
	out, err := r.runGit(ctx, nil, "ls-tree", flags, "-z", tree)
	lines := splitNUL(out)
	entries := make([]TreeEntry, len(lines))
	for i, line := range lines {
		meta, path, _ := strings.Cut(line, "\t")
		entries[i] = TreeEntry{path, meta[:6], meta[strings.LastIndexByte(meta, ' ')+1:]}
	}
	return entries, err
}

// ListPaths returns the path of every file in tree.
func (r *Repo) ListPaths(ctx context.Context, tree string) ([]string, error) {
	out, err := r.runGit(ctx, nil, "ls-tree", "-r", "-z", "--name-only", tree)
	return splitNUL(out), err
}

// DiffTrees returns the changes between two trees. A rename is a deletion and an addition.
func (r *Repo) DiffTrees(ctx context.Context, from, to string) ([]Change, error) {
	if from == to {
		return nil, nil
	}
	out, err := r.runGit(ctx, nil, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to)
	return parseRawDiff(out), err
}

// parseRawDiff parses git's raw diff format, with -z and without renames.
func parseRawDiff(output string) []Change {
	parts := splitNUL(output)
	var changes []Change
	for i := 0; i+1 < len(parts); i += 2 {
		path, meta := parts[i+1], strings.Fields(parts[i][1:])
		entry := func(mode, id string) TreeEntry {
			if mode == "000000" {
				return TreeEntry{Path: path}
			}
			return TreeEntry{path, mode, id}
		}
		changes = append(changes, Change{path, entry(meta[0], meta[2]), entry(meta[1], meta[3])})
	}
	return changes
}

// DiffStat is the number of lines added to and removed from a file.
type DiffStat struct {
	Path           string
	Added, Removed int
}

// ListDiffStats returns the line counts of each file that differs between two trees.
func (r *Repo) ListDiffStats(ctx context.Context, from, to string) ([]DiffStat, error) {
	out, err := r.runGit(ctx, nil, "diff-tree", "-r", "-z", "--no-renames", "--numstat", from, to)
	var counts []DiffStat
	for _, line := range splitNUL(out) {
		parts := strings.SplitN(line, "\t", 3)
		added, _ := strconv.Atoi(parts[0]) // "-" for a binary file
		removed, _ := strconv.Atoi(parts[1])
		counts = append(counts, DiffStat{parts[2], added, removed})
	}
	return counts, err
}

// FormatPatch returns the patch between two trees, truncated to limit bytes, and whether it is complete.
func (r *Repo) FormatPatch(ctx context.Context, from, to string, limit int) (patch string, complete bool, err error) {
	head := &limitedWriter{limit: limit}
	_, err = r.runInvocation(ctx, invocation{args: []string{"diff-tree", "-r", "-p", "-M", "--no-ext-diff", from, to}, stdout: head})
	if head.overflowed {
		err = nil // git failed because the writer reached limit
	}
	return head.buffer.String(), !head.overflowed, err
}

type limitedWriter struct {
	buffer     strings.Builder
	limit      int
	overflowed bool
}

func (w *limitedWriter) Write(p []byte) (int, error) {
	n := min(len(p), w.limit-w.buffer.Len())
	w.buffer.Write(p[:n])
	if n < len(p) {
		w.overflowed = true
		return n, io.ErrShortWrite
	}
	return n, nil
}

// WriteBlob stores content and returns its ID.
func (r *Repo) WriteBlob(ctx context.Context, content io.Reader) (string, error) {
	return r.runGit(ctx, content, "hash-object", "-w", "--stdin")
}

// UpdateTree returns the ID of tree with entries written to it. An entry with an empty ID deletes its path.
func (r *Repo) UpdateTree(ctx context.Context, tree string, entries []TreeEntry) (string, error) {
	if len(entries) == 0 {
		return tree, nil
	}
	var removals, additions strings.Builder
	for _, e := range entries {
		if e.ID == "" {
			fmt.Fprintf(&removals, "0 %s\t%s\x00", strings.Repeat("0", len(tree)), e.Path)
		} else {
			fmt.Fprintf(&additions, "%s %s\t%s\x00", e.Mode, e.ID, e.Path)
		}
	}
	return r.runWithIndex(ctx, tree,
		invocation{args: []string{"update-index", "-z", "--index-info"}, stdin: strings.NewReader(removals.String() + additions.String())},
		invocation{args: []string{"write-tree"}})
}

// runWithIndex runs commands on a temporary index of tree, and returns the output of the last.
func (r *Repo) runWithIndex(ctx context.Context, tree string, commands ...invocation) (string, error) {
	index := filepath.Join(r.dir, "index-"+rand.Text())
	defer os.Remove(index)
	var result string
	for _, c := range append([]invocation{{args: []string{"read-tree", tree}}}, commands...) {
		c.env = []string{"GIT_INDEX_FILE=" + index}
		var err error
		if result, err = r.runInvocation(ctx, c); err != nil {
			return "", err
		}
	}
	return result, nil
}

// RevertChanges returns the ID of tree with each changed path set to its Old entry.
func (r *Repo) RevertChanges(ctx context.Context, tree string, changes []Change) (string, error) {
	entries := make([]TreeEntry, len(changes))
	for i, change := range changes {
		entries[i] = change.Old
	}
	return r.UpdateTree(ctx, tree, entries)
}

// ApplyChanges returns the ID of tree with each changed path set to its New entry.
func (r *Repo) ApplyChanges(ctx context.Context, tree string, changes []Change) (string, error) {
	entries := make([]TreeEntry, len(changes))
	for i, change := range changes {
		entries[i] = change.New
	}
	return r.UpdateTree(ctx, tree, entries)
}

// MergeResult is the result of MergeTrees. The files in Conflicts contain conflict markers where git could write them.
type MergeResult struct {
	Tree      string
	Conflicts []string
}

// MergeTrees performs a three-way merge of the trees ours and theirs, with ancestor as the base.
func (r *Repo) MergeTrees(ctx context.Context, ancestor, ours, theirs string) (MergeResult, error) {
	// Before git 2.40, merge-tree can derive the merge base only from commit history.
	root, err := r.CreateCommit(ctx, ancestor, "ancestor")
	if err != nil {
		return MergeResult{}, err
	}
	args := []string{"merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"}
	for _, side := range []string{ours, theirs} {
		commit, err := r.CreateCommit(ctx, side, "side", root)
		if err != nil {
			return MergeResult{}, err
		}
		args = append(args, commit)
	}
	out, err := r.runGit(ctx, nil, args...)
	parts := splitNUL(out)
	if len(parts) == 0 || err != nil && !isExitCode1(err) { // exit code 1 means conflicts
		return MergeResult{}, fmt.Errorf("merging, which needs git 2.38 or later: %w", err)
	}
	return MergeResult{parts[0], parts[1:]}, nil
}
