package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

// Filter names of git-crypt, transcrypt, git-agecrypt, strongbox and SOPS.
var encryptionFilterPattern = text.NewLazyRegexp(`(?i)crypt|strongbox|sops`)

// FindUnstorablePaths returns an error for each of paths that tree's attributes
// assign to a filter whose key or storage afk does not have.
func (r *Repo) FindUnstorablePaths(ctx context.Context, tree string, paths []string) (map[string]error, error) {
	filters, err := r.readFilterAttributes(ctx, tree, paths)
	if err != nil || len(filters) == 0 {
		return nil, err
	}
	failures, hasExternalLFS := map[string]error{}, r.hasExternalLFSStorage(ctx, tree)
	for file, filter := range filters {
		if encryptionFilterPattern().MatchString(filter) {
			failures[file] = fmt.Errorf("the filter %q encrypts it, and afk has no key, so it would be published unencrypted. Only a maintainer can write it", filter)
		} else if filter == "lfs" && hasExternalLFS {
			failures[file] = errors.New("it belongs on the Git LFS server that .lfsconfig names, which afk cannot upload to. Only a maintainer can write it")
		}
	}
	return failures, nil
}

func (r *Repo) hasExternalLFSStorage(ctx context.Context, tree string) bool {
	config, _ := r.readConfigBlob(ctx, tree+":.lfsconfig") // git-lfs also ignores an unreadable .lfsconfig
	remote, err := url.Parse(r.remote.URL)
	return err == nil && config["lfs.url"] != "" && !strings.Contains(config["lfs.url"], remote.Host)
}

// readFilterAttributes returns the value of each path's filter attribute, or nil if none can have one.
func (r *Repo) readFilterAttributes(ctx context.Context, tree string, paths []string) (map[string]string, error) {
	if !r.mayHaveFilter(tree, paths) {
		return nil, nil
	}
	out, err := r.runWithIndex(ctx, tree, invocation{args: []string{"check-attr", "--cached", "-z", "--stdin", "filter"}, stdin: strings.NewReader(strings.Join(paths, "\x00"))})
	if err != nil {
		return nil, err
	}
	filters := map[string]string{}
	for fields := range slices.Chunk(strings.Split(out, "\x00"), 3) { // path, attribute, value
		if len(fields) == 3 {
			filters[fields[0]] = fields[2]
		}
	}
	return filters, nil
}

// mayHaveFilter reports whether a .gitattributes above any of paths sets a filter. It avoids reading the whole tree.
func (r *Repo) mayHaveFilter(tree string, paths []string) bool {
	visited := map[string]bool{}
	for _, file := range paths {
		for dir := path.Dir(file); !visited[dir]; dir = path.Dir(dir) {
			visited[dir] = true
			if content, _ := r.ReadObject(tree + ":" + path.Join(dir, ".gitattributes")); bytes.Contains(content, []byte("filter=")) {
				return true
			}
		}
	}
	return false
}
