package git

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

type lfsPointer struct {
	oid  string
	size int
}

// Size range of a canonical pointer, the only form that git-lfs writes.
const minLFSPointerSize, maxLFSPointerSize = 126, 143

var lfsPointerPattern = text.NewLazyRegexp(`^version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize ([1-9]\d{0,17})\n$`)

func parseLFSPointer(content []byte) (lfsPointer, bool) {
	if len(content) < minLFSPointerSize || len(content) > maxLFSPointerSize {
		return lfsPointer{}, false
	}
	match := lfsPointerPattern().FindSubmatch(content)
	if match == nil {
		return lfsPointer{}, false
	}
	size, err := strconv.Atoi(string(match[2]))
	return lfsPointer{string(match[1]), size}, err == nil
}

func (r *Repo) readLFSPointer(id string, size int) (lfsPointer, bool) {
	if size < minLFSPointerSize || size > maxLFSPointerSize {
		return lfsPointer{}, false
	}
	content, _ := r.readRawObject(id) // an unreadable object is not a pointer
	return parseLFSPointer(content)
}

func (p lfsPointer) getRelativePath() string { return path.Join(p.oid[:2], p.oid[2:4], p.oid) }

// getLFSDir returns the directory that git-lfs searches when getObjectsDir is a checkout's alternate.
func (r *Repo) getLFSDir() string { return filepath.Join(r.storeDir, "lfs", "objects") }

func (r *Repo) getLFSObjectPath(p lfsPointer) string {
	return filepath.Join(r.getLFSDir(), p.getRelativePath())
}

func (r *Repo) hasLFSObject(p lfsPointer) bool {
	info, err := os.Stat(r.getLFSObjectPath(p))
	return err == nil && info.Size() == int64(p.size)
}

// runLFS runs git-lfs against the remote's own endpoint, ignoring any .lfsconfig.
func (r *Repo) runLFS(ctx context.Context, subcommand string, args ...string) error {
	endpoint := strings.TrimSuffix(r.remote.URL, ".git") + ".git/info/lfs"
	// git-lfs exits with code 0 when an upload fails with HTTP 422.
	_, err := r.runAuthenticated(ctx, invocation{args: append([]string{"lfs", subcommand}, args...), failureMessage: "Uploading failed", settings: []string{
		"remote.origin.url=" + r.remote.URL, "lfs.url=" + endpoint, "lfs.pushurl=" + endpoint,
		"lfs.storage=" + filepath.Dir(r.getLFSDir()), "lfs.locksVerify=false", "lfs.contentType=false", "lfs.transfer.maxRetries=3",
	}})
	return err
}

var errNoGitLFS = task.MarkGlobal(errors.New("the repository uses Git LFS, but git-lfs is not on PATH. Install it"))

// fetchLFS downloads tree's LFS objects, except those that its .lfsconfig excludes.
func (w *WorkTree) fetchLFS(ctx context.Context, source *Repo, tree string) error {
	if tree == "" {
		return nil
	}
	if source.clone != nil {
		return w.importLocalLFS(ctx, source.clone, tree)
	}
	err := source.fetchOnce(ctx, "lfs "+tree, func() error {
		config, _ := w.repo.readConfigBlob(ctx, tree+":.lfsconfig") // git-lfs also ignores an unreadable .lfsconfig
		err := source.runLFS(ctx, "fetch", "--include="+config["lfs.fetchinclude"], "--exclude="+config["lfs.fetchexclude"], "origin", tree)
		if stderrContains(err, "'lfs' is not a git command") {
			return errNoGitLFS
		}
		return err
	})
	if failure := (*CommandError)(nil); errors.As(err, &failure) {
		w.FetchErrors = append(w.FetchErrors, fmt.Errorf("some Git LFS files of %s, which remain pointers: %s", cmp.Or(w.Dir, "the repository"), failure.Stderr))
		return nil
	}
	return err
}

const packLFSScript = `cd "$STATE_DIR/$COPY_NAME/lfs/objects" 2>/dev/null || exit 0
while read -r file; do [ ! -f "$file" ] || echo "$file"; done >"$STATE_DIR/requested"
[ ! -s "$STATE_DIR/requested" ] || tar -cf - -T "$STATE_DIR/requested"`

// ImportLFSObjects imports from the work tree the LFS objects that changes point to,
// for Push to upload. It returns an error for each change whose object is unavailable.
func (w *WorkTree) ImportLFSObjects(ctx context.Context, changes []Change) (map[Change]error, error) {
	r, pointers, oldIDs := w.repo, map[Change]lfsPointer{}, map[string]bool{}
	for _, change := range changes {
		oldIDs[change.Old.ID] = true
	}
	requested, remainingBytes, list := map[string]lfsPointer{}, maxCaptureBytes, new(strings.Builder)
	for _, change := range changes {
		id, size, _ := r.statRawObject(change.New.ID) // a deletion has no size
		if p, ok := r.readLFSPointer(id, size); ok && !oldIDs[id] {
			if pointers[change] = p; !r.hasLFSObject(p) && p.size <= min(MaxReadBytes, remainingBytes) {
				requested[p.getRelativePath()], remainingBytes = p, remainingBytes-p.size
				list.WriteString(p.getRelativePath() + "\n")
			}
		}
	}
	if len(requested) > 0 {
		err := w.streamScript(ctx, packLFSScript, list.String(), nil, func(output io.Reader) error { return r.storeLFSArchive(tar.NewReader(output), requested) })
		if err != nil {
			return nil, err
		}
	}
	failures := map[Change]error{}
	for change, p := range pointers {
		switch {
		case r.hasLFSObject(p):
			r.pendingLFSUploads.Store(change.New.ID, p)
		case requested[p.getRelativePath()] != p:
			failures[change] = fmt.Errorf("it is %d MiB, which is more than afk can check, even in Git LFS. Remove it, or add it to .gitignore", p.size>>20)
		default:
			failures[change] = errors.New("it is a Git LFS pointer without its content. Write the real file in its place")
		}
	}
	return failures, nil
}

// storeLFSArchive stores each requested object in archive whose SHA-256 matches its OID.
func (r *Repo) storeLFSArchive(archive *tar.Reader, requested map[string]lfsPointer) error {
	for range len(requested) {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		p, ok := requested[header.Name]
		if !ok {
			return fmt.Errorf("the checkout sent %.100q instead of a Git LFS object", header.Name)
		}
		if err := r.storeLFSObject(p, io.LimitReader(archive, int64(p.size))); err != nil {
			return err
		}
	}
	return nil
}

func (r *Repo) storeLFSObject(p lfsPointer, content io.Reader) error {
	file, err := os.CreateTemp(r.storeDir, "incoming")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, hash), content)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil || hex.EncodeToString(hash.Sum(nil)) != p.oid {
		return err
	}
	dir := filepath.Dir(r.getLFSObjectPath(p))
	return errors.Join(createReadableDir(filepath.Dir(dir)), createReadableDir(dir), os.Rename(file.Name(), r.getLFSObjectPath(p)))
}

// uploadLFS uploads the imported objects that the commits in updates point to.
// Objects that the publish gate rejected are in no commit, so they are never uploaded.
func (r *Repo) uploadLFS(ctx context.Context, updates []RefUpdate) error {
	unsent := map[string]lfsPointer{}
	r.pendingLFSUploads.Range(func(id, p any) bool { unsent[id.(string)] = p.(lfsPointer); return true })
	if len(unsent) == 0 {
		return nil
	}
	var ids, oids []string
	for _, u := range updates {
		entries, err := r.ListEntries(ctx, u.Commit)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if p, ok := unsent[entry.ID]; ok {
				ids, oids = append(ids, entry.ID), append(oids, p.oid)
				delete(unsent, entry.ID)
			}
		}
	}
	if len(oids) == 0 {
		return nil
	}
	if err := r.runLFS(ctx, "push", append([]string{"--object-id", "origin"}, oids...)...); err != nil {
		return fmt.Errorf("%w. Check the repository's Git LFS quota", err)
	}
	for _, id := range ids {
		r.pendingLFSUploads.Delete(id)
	}
	return nil
}
