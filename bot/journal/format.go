package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/task"
)

// Version is the format version of the ledger and the journals. Every release must read all earlier versions.
const Version = 1

const (
	ledgerRef     = "refs/afk/ledger"
	ledgerFile    = "ledger.json"
	taskRefPrefix = "refs/afk/tasks/"
	journalFile   = "journal.json"
)

func buildTaskRef(key task.Key) string { return taskRefPrefix + string(key) }

type storedLedger struct {
	Version int `json:"version"`
	task.Ledger
}

type storedJournal struct {
	Version int `json:"version"`
	task.Journal
}

// UnreadableError reports a corrupt or newer record, which afk neither uses nor overwrites.
type UnreadableError struct {
	Ref          string
	NewerVersion int // the record's format version, if it exceeds Version
	Cause        error
}

func (e *UnreadableError) Error() string {
	if e.NewerVersion > 0 {
		return fmt.Sprintf("%s is in format %d, and this afk reads up to format %d. Upgrade afk; the record was not modified", e.Ref, e.NewerVersion, Version)
	}
	return fmt.Sprintf("%s is damaged (%v) and was not modified. Push a commit that restores its file from the ref's history, "+
		"or delete it with `git push origin :%s`", e.Ref, e.Cause, e.Ref)
}

// decodeRecord checks the version first, since a newer format may not unmarshal into the current types.
func decodeRecord(ref string, data []byte, target any, validate func() error) error {
	var header struct{ Version int }
	err := json.Unmarshal(data, &header)
	switch {
	case err != nil:
	case header.Version > Version:
		return &UnreadableError{Ref: ref, NewerVersion: header.Version}
	case header.Version < 1:
		err = fmt.Errorf("its format version is %d", header.Version)
	default:
		if err = json.Unmarshal(data, target); err == nil {
			err = validate()
		}
	}
	if err != nil {
		return &UnreadableError{Ref: ref, Cause: err}
	}
	return nil
}

func decodeLedger(data []byte) (task.Ledger, error) {
	var stored storedLedger
	if err := decodeRecord(ledgerRef, data, &stored, func() error { return validateLedger(stored.Ledger) }); err != nil {
		return task.Ledger{}, err
	}
	if stored.Leases == nil {
		stored.Leases = map[task.Key]task.LeaseRecord{}
	}
	return stored.Ledger, nil
}

// validateLedger rejects values that afk never writes and that could bypass a limit or form an invalid ref.
func validateLedger(ledger task.Ledger) error {
	for _, key := range slices.AppendSeq(slices.Clone(ledger.PullSlots), maps.Keys(ledger.Leases)) {
		if parsed, ok := task.ParseKey(string(key)); !ok || parsed != key || ledger.Leases[key].BudgetUSD < 0 {
			return fmt.Errorf("its entry for %.50q has an invalid key or a negative budget", key)
		}
	}
	for key, base := range ledger.SavedBases {
		if parsed, ok := task.ParseKey(string(key)); !ok || parsed != key || !git.IsObjectID(base.Commit) {
			return fmt.Errorf("its saved base for %.50q has an invalid key or commit", key)
		}
	}
	if slices.ContainsFunc(ledger.Charges, func(s task.Charge) bool { return s.USD < 0 }) {
		return errors.New("it has negative spending")
	}
	return nil
}

func decodeJournal(key task.Key, data []byte) (task.Journal, error) {
	var stored storedJournal
	if err := decodeRecord(buildTaskRef(key), data, &stored, func() error { return validateJournal(key, stored.Journal) }); err != nil {
		return task.Journal{}, err
	}
	return stored.Journal, nil
}

// validateJournal rejects values that afk never writes and that could select another task's refs or break task.SelectNextStep.
func validateJournal(key task.Key, j task.Journal) error {
	if owner, _ := task.ParseBranchKey(j.Branch); j.Task != key || owner != key && (j.Branch != "" || len(j.Iterations) > 0) {
		return fmt.Errorf("it is for task %.50q on branch %.100q", j.Task, j.Branch)
	}
	savedRefPrefix := git.SavedRefPrefix + string(key) + "/"
	for i, it := range j.Iterations {
		switch outcome := it.Outcome; {
		case it.Checkpoint != nil && (!strings.HasPrefix(it.Checkpoint.Ref, savedRefPrefix) || !git.IsObjectID(it.Checkpoint.Base.Commit)):
			return fmt.Errorf("iteration %d has an invalid checkpoint, %.100q", i+1, it.Checkpoint.Ref)
		case it.Spending != nil && it.Spending.USD < 0:
			return fmt.Errorf("iteration %d has negative spending", i+1)
		case outcome == nil:
		case !it.IsConcluded() && !slices.Contains([]task.Status{task.StatusError, task.StatusLimited, task.StatusWithdrawn}, outcome.Status):
			return fmt.Errorf("iteration %d has the invalid status %.50q", i+1, outcome.Status)
		case outcome.SavedRef+outcome.PendingCommit != "" && !strings.HasPrefix(outcome.SavedRef, savedRefPrefix):
			return fmt.Errorf("iteration %d has the invalid saved ref %.100q", i+1, outcome.SavedRef)
		case outcome.Base.Commit != "" && !git.IsObjectID(outcome.Base.Commit):
			return fmt.Errorf("iteration %d has the invalid base commit %.100q", i+1, outcome.Base.Commit)
		}
	}
	return nil
}

func encodeRecord(file string, record any) (map[string][]byte, error) {
	data, err := json.MarshalIndent(record, "", " ")
	return map[string][]byte{file: append(data, '\n')}, err
}

// maxJournalBytes keeps a journal well below the size limit for reading it.
const maxJournalBytes = 8 << 20

// encodeJournal drops details of the oldest iterations until the journal fits maxJournalBytes. They remain in the ref's history.
func encodeJournal(j task.Journal) (map[string][]byte, error) {
	j.Iterations = slices.Clone(j.Iterations)
	for i := 0; ; i++ {
		files, err := encodeRecord(journalFile, storedJournal{Version, j})
		if err != nil || len(files[journalFile]) <= maxJournalBytes || i >= len(j.Iterations)-1 {
			return files, err
		}
		var trimmed []task.Attempt
		for _, a := range j.Iterations[i].Attempts {
			trimmed = append(trimmed, task.Attempt{
				AgentReport: task.AgentReport{Plan: a.AgentReport.Plan}, Tree: a.Tree, FailureReason: a.FailureReason, StartedAt: a.StartedAt, EndedAt: a.EndedAt, CostUSD: a.CostUSD,
			})
		}
		j.Iterations[i].Attempts = trimmed
	}
}
