package git

import (
	"context"
	"strconv"
	"strings"
	"time"
)

// LogEntry is a commit and the paths that it changed.
type LogEntry struct {
	ID         string
	AuthoredAt time.Time
	Message    string
	Files      []string
}

// ListCommitSummaries returns a one-line summary of the newest n commits reachable from commit.
func (r *Repo) ListCommitSummaries(ctx context.Context, commit string, n int) ([]string, error) {
	out, err := r.runGit(ctx, nil, "log", "-z", "-n", strconv.Itoa(n), "--format=%h %as %s", commit)
	return splitNUL(out), err
}

// ListCommitsWithFiles returns the newest n commits reachable from commit.
// It omits merge commits, and commits whose parent was not fetched.
func (r *Repo) ListCommitsWithFiles(ctx context.Context, commit string, n int) ([]LogEntry, error) {
	out, err := r.runGit(ctx, nil, "log", "-z", "-n", strconv.Itoa(n), "--min-parents=1", "--max-parents=1",
		"--no-renames", "--name-only", "--format=%x00%x00%H %at %B", commit)
	var log []LogEntry
	for _, record := range strings.Split(out, "\x00\x00")[1:] {
		parts := splitNUL(record)
		if len(parts) == 0 {
			continue
		}
		head := strings.SplitN(parts[0], " ", 3)
		if len(head) < 3 {
			continue
		}
		seconds, _ := strconv.ParseInt(head[1], 10, 64)
		entry := LogEntry{ID: head[0], AuthoredAt: time.Unix(seconds, 0).UTC(), Message: strings.TrimSpace(head[2])}
		for _, name := range parts[1:] {
			entry.Files = append(entry.Files, strings.TrimPrefix(name, "\n"))
		}
		log = append(log, entry)
	}
	return log, err
}
