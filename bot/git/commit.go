package git

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strings"
	"time"
)

const (
	authorName  = "afk"
	authorEmail = "41898282+github-actions[bot]@users.noreply.github.com"
)

var identityEnv = []string{
	"GIT_AUTHOR_NAME=" + authorName, "GIT_AUTHOR_EMAIL=" + authorEmail,
	"GIT_COMMITTER_NAME=" + authorName, "GIT_COMMITTER_EMAIL=" + authorEmail,
}

// CreateCommit creates a commit of tree and returns its ID.
func (r *Repo) CreateCommit(ctx context.Context, tree, message string, parents ...string) (string, error) {
	args := []string{"commit-tree", tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	return r.runGit(ctx, strings.NewReader(message), args...)
}

// StateEdit is a change to the files of one of afk's state refs.
type StateEdit struct {
	Parent  string // empty for a ref's first commit
	Message string
	Files   map[string][]byte // nil content deletes the file
}

// CommitEdits creates one commit per edit and returns the IDs. Each message has a nonce,
// so when several jobs push the same change, exactly one push succeeds.
func (r *Repo) CommitEdits(ctx context.Context, edits ...StateEdit) ([]string, error) {
	var stream net.Buffers // avoids copying file contents
	appendCommand := func(format string, args ...any) { stream = append(stream, fmt.Appendf(nil, format, args...)) }
	for i, edit := range edits {
		message := edit.Message + "\n\n" + rand.Text() + "\n"
		// The final reset clears refs/scratch, so no ref is written.
		appendCommand("commit refs/scratch\nmark :%d\ncommitter %s <%s> %d +0000\ndata %d\n%s",
			i+1, authorName, authorEmail, time.Now().Unix(), len(message), message)
		if edit.Parent != "" {
			appendCommand("from %s\n", edit.Parent)
		}
		for name, content := range edit.Files {
			if content == nil {
				appendCommand("D %s\n", name)
			} else {
				appendCommand("M 100644 inline %s\ndata %d\n", name, len(content))
				stream = append(stream, content, []byte("\n"))
			}
		}
		appendCommand("\nget-mark :%d\nreset refs/scratch\n", i+1)
	}
	out, err := r.runGit(ctx, &stream, "fast-import", "--quiet")
	return strings.Fields(out), err
}
