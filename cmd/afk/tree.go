package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/afk/afk/bot/ecosystem"
)

// maxTreeFileBytes exceeds every parser's size limit, so that parsers can detect an oversized file.
const maxTreeFileBytes = 16 << 20

// readWorkTree returns the tracked and untracked files of the clone rooted at p.dir.
func (p processContext) readWorkTree(ctx context.Context) (ecosystem.Tree, error) {
	listed, err := p.runProgram(ctx, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return ecosystem.Tree{}, fmt.Errorf("git could not list this clone's files: %w", err)
	}
	tree := ecosystem.Tree{Read: func(path string) ([]byte, error) {
		file, err := os.OpenInRoot(p.dir, path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(io.LimitReader(file, maxTreeFileBytes))
	}}
	for _, path := range splitPaths(listed) {
		if _, err := os.Lstat(p.resolvePath(path)); !errors.Is(err, fs.ErrNotExist) {
			tree.Paths = append(tree.Paths, path)
		}
	}
	return tree, nil
}

// readBranchTree returns the files of origin's branch, or else of the local branch.
func (p processContext) readBranchTree(ctx context.Context, branch string) (ecosystem.Tree, error) {
	for _, ref := range []string{"refs/remotes/origin/" + branch, "refs/heads/" + branch} {
		if listed, err := p.runProgram(ctx, "git", "ls-tree", "-rz", "--name-only", ref); err == nil {
			return ecosystem.Tree{Paths: splitPaths(listed), Read: func(path string) ([]byte, error) { return p.readBlob(ctx, ref+":"+path) }}, nil
		}
	}
	return ecosystem.Tree{}, fmt.Errorf("this clone has no branch %s. Fetch it, or check --base", branch)
}

func (p processContext) readBlob(ctx context.Context, name string) ([]byte, error) {
	sizeText, _ := p.runProgram(ctx, "git", "cat-file", "-s", name) // if this fails, so does the read below
	if size, _ := strconv.Atoi(sizeText); size > maxTreeFileBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxTreeFileBytes>>20)
	}
	content, err := p.runProgram(ctx, "git", "cat-file", "blob", name)
	return []byte(content), err
}

func splitPaths(listed string) []string {
	return strings.FieldsFunc(listed, func(r rune) bool { return r == 0 })
}
