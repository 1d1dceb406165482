package git

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed" // the script
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
)

//go:embed wrapper.sh
var wrapperScript string

// Limits of the history fetch. Past either, checkouts remain shallow.
const (
	maxHistoryBytes = 2 << 30
	historyTimeout  = 5 * time.Minute
)

var errHistoryLimit = errors.New("it exceeds afk's limit")

// historyStore fetches tags and the commits beyond the shallow boundary in the background. It uses
// a separate repository, so it never locks or changes the refs and shallow boundary of afk's own.
type historyStore struct {
	maxBytes int64
	fetches  sync.Map // *historyFetch by boundary
	running  sync.WaitGroup
	inspect  func(ctx context.Context, history *Repo) // see SetHistoryInspector
	stop     context.CancelFunc
	lifetime context.Context // ends at Repo.Close, because a fetch serves several checkouts

	mu       sync.Mutex // serializes fetches, so that each is incremental
	limitErr error
}

// historyFetch is the fetch of all ancestors of a shallow boundary.
type historyFetch struct {
	boundary string // commit IDs, one per line
	dir      string // the file "tags" or "error" appears here when done is closed
	done     chan struct{}
	tags     string // in packed-refs format
	err      error
}

func (f *historyFetch) isDone() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// getHistoryDir returns the directory in which checkouts find git wrappers and fetch results.
func (r *Repo) getHistoryDir() string { return filepath.Join(r.dir, "history-status") }

// startHistoryFetch returns the fetch that completes the history of commits, and starts it if necessary.
func (r *Repo) startHistoryFetch(ctx context.Context, commits ...string) (*historyFetch, error) {
	roots, err := r.runGit(ctx, nil, append([]string{"rev-list", "--max-parents=0"}, commits...)...)
	if err != nil {
		return nil, err
	}
	boundary := strings.Join(slices.Sorted(strings.FieldsSeq(roots)), "\n") + "\n"
	f := &historyFetch{boundary: boundary, dir: filepath.Join(r.getHistoryDir(), rand.Text()), done: make(chan struct{})}
	if existing, loaded := r.history.fetches.LoadOrStore(boundary, f); loaded {
		return existing.(*historyFetch), nil
	}
	r.history.running.Go(func() {
		defer close(f.done)
		if f.tags, f.err = r.fetchHistory(boundary); f.err == nil {
			f.err = writeSharedFile(filepath.Join(f.dir, "tags"), f.tags)
		}
		if f.err != nil {
			f.err = errors.Join(f.err, writeSharedFile(filepath.Join(f.dir, "error"), "afk: this checkout is shallow, because the history could not be fetched.\n"))
		}
	})
	return f, nil
}

// writeSharedFile atomically creates a file that the sandbox user can read and execute.
func writeSharedFile(path, content string) error {
	return cmp.Or(createReadableDir(filepath.Dir(path)), os.WriteFile(path+".tmp", []byte(content), 0o755), os.Chmod(path+".tmp", 0o755), os.Rename(path+".tmp", path))
}

// fetchHistory adds the ancestors of boundary and all tags to r's objects, and returns the tags.
func (r *Repo) fetchHistory(boundary string) (tags string, err error) {
	h := &r.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.limitErr != nil {
		return "", h.limitErr
	}
	ctx, cancel := context.WithTimeoutCause(h.lifetime, historyTimeout, fmt.Errorf("%w of %v", errHistoryLimit, historyTimeout))
	defer cancel()
	dir := filepath.Join(r.dir, "history")
	full := &Repo{dir: dir, storeDir: dir, remote: r.remote, environ: r.environ}
	if err := full.createLayout("objects", "objects/pack"); err != nil {
		return "", err
	}
	if err := full.fetchWithSizeLimit(ctx, buildHistoryRefspecs(strings.Fields(boundary)...), h.maxBytes); errors.Is(err, errHistoryLimit) {
		h.limitErr = err
		return "", errors.Join(err, os.RemoveAll(dir))
	} else if err != nil {
		return "", err
	}
	if h.inspect != nil {
		h.inspect(ctx, full)
		full.objects.stopProcess()
	}
	if err := linkPacks(full.getPackDir(), r.getPackDir()); err != nil {
		return "", err
	}
	return full.formatTags(ctx)
}

// buildHistoryRefspecs stores each commit in a ref, so that a later fetch omits its ancestors.
func buildHistoryRefspecs(commits ...string) string {
	refspecs := "+refs/tags/*:refs/tags/*\n"
	for _, commit := range commits {
		refspecs += commit + ":refs/history/" + commit + "\n"
	}
	return refspecs
}

// formatTags returns the tags in packed-refs format.
func (r *Repo) formatTags(ctx context.Context) (string, error) {
	var tags strings.Builder
	_, err := r.runInvocation(ctx, invocation{args: []string{"for-each-ref", "--format=%(objectname) %(refname)", "refs/tags/"}, stdout: &tags})
	return tags.String(), err
}

func (r *Repo) getPackDir() string { return filepath.Join(r.getObjectsDir(), "pack") }

// fetchWithSizeLimit polls the size of the packs, because git fetch has no size limit.
func (r *Repo) fetchWithSizeLimit(ctx context.Context, refspecs string, maxBytes int64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	checkSize := func() {
		if measureDirBytes(r.getPackDir()) > maxBytes {
			cancel(fmt.Errorf("%w of %d MiB", errHistoryLimit, maxBytes>>20))
		}
	}
	go func() {
		for ctx.Err() == nil {
			WaitForBackoff(ctx, backoff.NewConstantBackOff(250*time.Millisecond))
			checkSize()
		}
	}()
	_, err := backoff.Retry(ctx, func() (any, error) {
		return nil, r.runFetch(ctx, fullDepth, refspecs, "http.lowSpeedTime=60")
	}, backoff.WithBackOff(NewBackoff(200*time.Millisecond)), backoff.WithMaxTries(MaxAttempts))
	checkSize()
	return cmp.Or(context.Cause(ctx), backoff.LastError(err))
}

func measureDirBytes(dir string) (total int64) {
	entries, _ := os.ReadDir(dir) // a missing directory is empty
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
	}
	return total
}

// linkPacks hard-links complete packs. Each index is linked last, because it makes its pack visible to git.
func linkPacks(sourceDir, targetDir string) error {
	entries, err := os.ReadDir(sourceDir)
	for _, entry := range entries {
		name, isIndex := strings.CutSuffix(entry.Name(), ".idx")
		if !isIndex {
			continue
		}
		for _, file := range []string{name + ".pack", name + ".idx"} {
			if err := os.Link(filepath.Join(sourceDir, file), filepath.Join(targetDir, file)); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return err
}

// loadHistory returns the tags and shallow boundary of the main work tree.
// It waits for the history fetch, unless spec.DeferHistory is set.
func (w *WorkTree) loadHistory(ctx context.Context, spec CheckoutSpec) (tags, shallow string, err error) {
	if w.repo.clone != nil {
		tags, tagsErr := w.repo.formatTags(ctx)
		shallow, err = w.repo.readShallowBoundary()
		return tags, shallow, cmp.Or(tagsErr, err)
	}
	f, err := w.repo.startHistoryFetch(ctx, spec.Head, cmp.Or(spec.MergeBase, spec.Head))
	if err != nil {
		return "", "", err
	}
	if spec.DeferHistory && !f.isDone() {
		w.pendingHistory = f
		return "", f.boundary, nil
	}
	select {
	case <-f.done:
	case <-ctx.Done():
		return "", "", context.Cause(ctx)
	}
	if f.err == nil {
		return f.tags, "", nil
	}
	w.FetchErrors = append(w.FetchErrors, fmt.Errorf("the tags and older commits, so checkouts are shallow: %w", f.err))
	return "", f.boundary, nil //nolint:nilerr // reported through FetchErrors
}

// WriteGitWrapper returns a directory that must be first in the PATH of commands in the checkout
// at workDir. Its git waits for deferred history. The result is "" if no history was deferred.
func (w *WorkTree) WriteGitWrapper(workDir string) (string, error) {
	if w.pendingHistory == nil {
		return "", nil
	}
	binDir := filepath.Join(w.repo.getHistoryDir(), rand.Text())
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	header := fmt.Sprintf("#!/bin/sh\nbin_dir=%s git_dir=%s result_dir=%s\n", quote(binDir), quote(workDir+"/.git"), quote(w.pendingHistory.dir))
	return binDir, writeSharedFile(filepath.Join(binDir, "git"), header+wrapperScript)
}
