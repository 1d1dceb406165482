// Package journal stores the ledger and each task's journal under refs/afk/.
// A fast-forward push is its compare-and-swap.
package journal

import (
	"context"
	"strings"
	"time"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/task"
)

// Store reads and writes records through afk's private repository. It is not safe for concurrent use.
type Store struct {
	repo            *git.Repo
	ledgerTip       string
	conflictBackoff git.ContentionBackoff
}

// Record is a task's journal at one commit.
type Record struct {
	task.Journal
	tip string
	// unconfirmedCommits were pushed without a response, and may still be applied.
	unconfirmedCommits []string
}

// URLPath returns the path of the record's GitHub page, relative to the repository URL.
func (r Record) URLPath() string { return "/blob/" + r.tip + "/" + journalFile }

// New returns a store that has fetched nothing yet.
func New(repo *git.Repo) *Store { return &Store{repo: repo} }

// maxFetchPatterns keeps a fetch linear: git matches each pattern against each ref. Above it, Fetch updates every journal.
const maxFetchPatterns = 1000

// Fetch updates the ledger and the journals of keys from the remote.
func (s *Store) Fetch(ctx context.Context, keys ...task.Key) error {
	refs := []string{git.OptionalRefPattern(ledgerRef)}
	for _, key := range keys {
		refs = append(refs, git.OptionalRefPattern(buildTaskRef(key)))
	}
	if len(keys) > maxFetchPatterns {
		refs = []string{refs[0], taskRefPrefix + "*"}
	}
	if err := s.repo.Fetch(ctx, 1, refs...); err != nil {
		return err
	}
	s.ledgerTip = s.repo.ResolveID(ledgerRef)
	return nil
}

// ForEachJournal fetches every journal and calls visit with it. It skips
// unreadable journals and returns their errors.
func (s *Store) ForEachJournal(ctx context.Context, visit func(task.Journal)) (unreadable []error, err error) {
	if err := s.repo.Fetch(ctx, 1, taskRefPrefix+"*"); err != nil {
		return nil, err
	}
	refs, err := s.repo.ListRefs(ctx, taskRefPrefix)
	for _, ref := range refs {
		if record, err := s.Read(task.Key(strings.TrimPrefix(ref, taskRefPrefix))); err != nil {
			unreadable = append(unreadable, err)
		} else {
			visit(record.Journal)
		}
	}
	return unreadable, err
}

// ReadLedger returns the ledger as last fetched or written.
func (s *Store) ReadLedger() (task.Ledger, error) {
	if s.ledgerTip == "" {
		return task.Ledger{Leases: map[task.Key]task.LeaseRecord{}}, nil
	}
	data, err := s.readFile(ledgerRef, s.ledgerTip, ledgerFile)
	if err != nil {
		return task.Ledger{}, err
	}
	return decodeLedger(data)
}

// Read returns a task's journal as last fetched, or an empty journal if there is none.
func (s *Store) Read(key task.Key) (Record, error) {
	record := Record{Task: key, tip: s.repo.ResolveID(buildTaskRef(key))}
	if record.tip == "" {
		return record, nil
	}
	data, err := s.readFile(buildTaskRef(key), record.tip, journalFile)
	if err != nil {
		return record, err
	}
	journal, err := decodeJournal(key, data)
	if err == nil {
		record.Journal = journal
	}
	return record, err
}

func (s *Store) readFile(ref, commit, name string) ([]byte, error) {
	data, err := s.repo.ReadObject(commit + ":" + name)
	if err != nil {
		return nil, &UnreadableError{Ref: ref, Cause: err}
	}
	return data, nil
}

// Now returns the current time in the zone and precision that records store.
func Now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
