package journal

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

// readFixture reads a file that a release wrote in format 1. Those files must never be edited.
func readFixture(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", "format1", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// listChangedPaths returns the paths in the JSON value before that differ or are missing in after.
func listChangedPaths(path string, before, after any) (paths []string) {
	switch before := before.(type) {
	case map[string]any:
		after, _ := after.(map[string]any)
		for key := range before {
			paths = append(paths, listChangedPaths(path+"."+key, before[key], after[key])...)
		}
	case []any:
		after, _ := after.([]any)
		if len(after) != len(before) {
			return []string{path}
		}
		for i := range before {
			paths = append(paths, listChangedPaths(path, before[i], after[i])...)
		}
	default:
		if before != after && path != ".version" {
			return []string{path}
		}
	}
	return paths
}

func TestFormat1FixturesRoundTrip(t *testing.T) {
	ledger, ledgerErr := decodeLedger(readFixture(t, ledgerFile))
	journal, journalErr := decodeJournal("12", readFixture(t, journalFile))
	plan, planErr := decodeJournal("plan-tidy-up-1a2b", readFixture(t, "plan.json"))
	values, valuesErr := decodeJournal("12", readFixture(t, "values.json"))
	if err := errors.Join(ledgerErr, journalErr, planErr, valuesErr); err != nil {
		t.Fatal(err)
	}
	for name, record := range map[string]any{ledgerFile: ledger, journalFile: journal, "plan.json": plan, "values.json": values} {
		var before, after any
		files, err := encodeRecord(name, record)
		if err := errors.Join(err, json.Unmarshal(readFixture(t, name), &before), json.Unmarshal(files[name], &after)); err != nil {
			t.Fatal(err)
		}
		if paths := listChangedPaths("", before, after); len(paths) > 0 {
			t.Errorf("re-encoding %s changed %v; expected no change", name, paths)
		}
	}
	if journal.Status() != task.StatusReady || !journal.LastConcludedIteration().Resolution.Merged || !plan.HasUnreportedOutcome() {
		t.Errorf("last concluded iteration = %+v; expected it ready and merged, and the plan's outcome unreported", journal.LastConcludedIteration())
	}
}

func TestDecodeRejectsInvalidRecords(t *testing.T) {
	asLedger := func(data []byte) error { _, err := decodeLedger(data); return err }
	asJournal := func(data []byte) error { _, err := decodeJournal("12", data); return err }
	const start = `{"version": 1, "task": "12", "branch": "afk/12-x", `
	for _, c := range []struct {
		decode         func([]byte) error
		data, expected string
	}{
		{asLedger, `{"version": 2, "claims": []}`, "is in format 2"},
		{asLedger, ``, "damaged"},
		{asLedger, `null`, "format version is 0"},
		{asLedger, `{"version": 1, "claims": []}`, "damaged"},
		{asLedger, `{"version": 1, "seats": ["*"]}`, `its entry for "*"`},
		{asLedger, `{"version": 1, "seats": ["012"]}`, `its entry for "012"`},
		{asLedger, `{"version": 1, "claims": {"3": {"budgetUSD": -1}}}`, `its entry for "3"`},
		{asLedger, `{"version": 1, "spent": [{"usd": -1}]}`, "negative spending"},
		{asLedger, `{"version": 1, "savedBases": {"1": {"commit": "--all"}}}`, "invalid key or commit"},
		{asJournal, `{"version": 3, "task": 12}`, "is in format 3"},
		{asJournal, `{"version": 1, "task": "13"}`, `for task "13"`},
		{asJournal, `{"version": 1, "task": "12", "branch": "main"}`, `on branch "main"`},
		{asJournal, `{"version": 1, "task": "12", "iterations": [{}]}`, `on branch ""`},
		{asJournal, start + `"iterations": [{"outcome": {"status": "fine"}}]}`, `invalid status "fine"`},
		{asJournal, start + `"iterations": [{"outcome": {"status": "error", "saved": "refs/pull/1/head"}}]}`, "invalid saved ref"},
	} {
		var unreadable *UnreadableError
		if err := c.decode([]byte(c.data)); !errors.As(err, &unreadable) || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("decode(%s) = %v; expected an UnreadableError containing %q", c.data, err, c.expected)
		}
	}
}

// Any record that decodes must be accepted by task.SelectNextStep and must round-trip.
func FuzzDecodeRecords(f *testing.F) {
	f.Add(readFixture(f, ledgerFile))
	f.Add(readFixture(f, journalFile))
	f.Add([]byte(`{"version": 1, "task": "12", "branch": "afk/12-x", "pull": 3, "iterations": [{"fate": {}}, {"outcome": {"status": "pr"}, "reported": true}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if ledger, err := decodeLedger(data); err == nil {
			if usd, _ := ledger.ComputeBudget("12", task.Limits{MaxParallel: 1, MaxOpenPulls: 1, IterationUSD: 5, DailyUSD: 3}); usd < 0 || usd > 3 {
				t.Errorf("ComputeBudget() = %v; expected 0 to 3", usd)
			}
		}
		journal, err := decodeJournal("12", data)
		if err != nil {
			return
		}
		issue := &issues.Issue{Open: true, Labels: issues.Labels{"afk"}, LabelEvents: []issues.LabelEvent{{ID: "new", Label: "afk"}}}
		for _, pull := range []*issues.Pull{nil, {State: issues.PullOpen, HasConflicts: true}, {State: issues.PullMerged}} {
			task.SelectNextStep(task.Snapshot{Policy: task.SelectionPolicy{Label: "afk"}, IsTrusted: func(issues.Actor) bool { return true }, Journal: journal, Issue: issue, Pull: pull})
		}
		first, err := encodeRecord(journalFile, storedJournal{Version, journal})
		if err != nil {
			return // a timestamp that JSON decodes but cannot encode; Save returns that error
		}
		decoded, err := decodeJournal("12", first[journalFile])
		second, _ := encodeRecord(journalFile, storedJournal{Version, decoded})
		if err != nil || !cmp.Equal(first, second) {
			t.Errorf("journal changed in a round trip (error: %v)", err)
		}
	})
}

func TestEncodeJournalTrimsOldestIterations(t *testing.T) {
	report := task.AgentReport{Plan: &task.Plan{Goal: "Go"}, FinalCall: task.FinalCall{Summary: task.UntrustedText(strings.Repeat("x", maxJournalBytes/3))}}
	j := task.Journal{Task: "12", Branch: "afk/12-x"}
	for range 4 {
		j.Iterations = append(j.Iterations, task.Iteration{Attempts: []task.Attempt{{AgentReport: report}}, Outcome: &task.Outcome{Status: task.StatusPartial}})
	}

	files, encodeErr := encodeJournal(j)
	got, err := decodeJournal("12", files[journalFile])

	if err := errors.Join(encodeErr, err); err != nil || len(files[journalFile]) > maxJournalBytes {
		t.Fatalf("encodeJournal() = %d bytes, %v; expected at most maxJournalBytes, nil", len(files[journalFile]), err)
	}
	for i, it := range got.Iterations {
		if retained := it.LastAttempt().AgentReport; (retained.FinalCall.Summary != "") != (i >= 2) || retained.Plan == nil {
			t.Errorf("iteration %d has %d summary bytes and plan %v; expected a plan, and a summary only in the last two", i+1, len(retained.FinalCall.Summary), retained.Plan)
		}
	}
	if j.Iterations[0].LastAttempt().AgentReport.FinalCall.Summary == "" {
		t.Error("encodeJournal modified its argument")
	}
}
