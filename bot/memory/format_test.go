package memory

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/bot/task"
)

const episodesFile = "episodes/000000.jsonl"

// mapFiles is an in-memory file tree.
type mapFiles map[string][]byte

func (f mapFiles) Names() []string                  { return slices.Sorted(maps.Keys(f)) }
func (f mapFiles) Read(name string) ([]byte, error) { return f[name], nil }

func requireValue[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// loadFormat1Fixture reads the output of buildFormat1Files at commit d561bd9. Never regenerate it.
func loadFormat1Fixture() mapFiles {
	files, directory := mapFiles{}, os.DirFS("testdata/format1")
	for _, pattern := range []string{"fo*", "*/*"} {
		for _, name := range requireValue(fs.Glob(directory, pattern)) {
			files[name] = requireValue(fs.ReadFile(directory, name))
		}
	}
	return files
}

// buildFormat1Files stores episodes that cover every field, outcome and index flag, then forgets two.
func buildFormat1Files() mapFiles {
	endTime := time.Date(2026, 3, 1, 9, 0, 0, 0, time.FixedZone("", 3600))
	taskText := task.IssueText{
		Title: "Invoice totals round wrongly",
		Body:  "## Steps\nCall sumLineItems with 3 × 0.335 <b>in</b> 請求書.<!-- hidden -->\nAsk @ada or ada@example.com.",
	}
	attempt := task.Attempt{EndedAt: endTime, CostUSD: 0.42, Files: []task.FileChange{{Path: "billing/invoice.go"}, {Path: "billing/tax/index.ts"}}}
	attempt.AgentReport.Plan = &task.Plan{Approach: "Round each line"}
	failedAttempt := attempt
	failedAttempt.FailureReason, failedAttempt.AgentReport.FinalCall.Critique = "checks failed", "Round once, on the total."
	remediatedAttempt := attempt
	remediatedAttempt.Remediations = make([]task.Remediation, 1)
	newIteration := func(id string, status task.Status, attempts ...task.Attempt) task.Iteration {
		return task.Iteration{ID: id, Attempts: attempts, Outcome: &task.Outcome{Status: status}}
	}
	followUp := newIteration("b", task.StatusReady, attempt)
	followUp.Feedback = []task.Feedback{{Kind: task.FeedbackReviewThread, Path: "billing/invoice.go", Text: "Keep cents as integers."}}
	iterations := []task.Iteration{newIteration("a", task.StatusReady, attempt), followUp}

	episodes := BuildIterationEpisodes("1", taskText, newIteration("a", task.StatusReady, failedAttempt, remediatedAttempt))
	for i, status := range []task.Status{task.StatusDraft, task.StatusPartial, task.StatusNeedsHuman, task.StatusFailed, task.StatusIdle, task.StatusLimited, task.StatusError, task.StatusWithdrawn} {
		episodes = append(episodes, BuildIterationEpisodes("2", taskText, newIteration(string(rune('a'+i)), status, attempt))...)
	}
	episodes = slices.Concat(episodes,
		BuildResolutionEpisodes(task.Journal{Task: "3", Iterations: iterations}, taskText, task.PullResolution{Merged: true}),
		BuildResolutionEpisodes(task.Journal{Task: "4", Iterations: iterations}, taskText, task.PullResolution{ClosingComment: "Superseded."}),
		[]index.Episode{
			BuildCommitEpisode(git.LogEntry{ID: "c0ffee0123456789", AuthoredAt: endTime, Message: "Add a dark theme\n\nSigned-off-by: Ada", Files: []string{"web/theme.css"}}),
			{ID: "id-only"}, {ID: "9-b-1"}, {ID: "10-a-1"},
		})

	store := requireValue(index.Open(mapFiles{}))
	files := requireValue(store.Put(RedactEpisodes(episodes, strings.Clone)...))
	maps.Copy(files, requireValue(store.Forget("9-b-1", "10-a-1")))
	return files
}

func TestFormat1WriteMatchesFixture(t *testing.T) {
	if expected := "refs/afk/memory"; memoryRef != expected {
		t.Errorf("memory ref = %q; expected %q", memoryRef, expected)
	}
	files, fixture := buildFormat1Files(), loadFormat1Fixture()
	if len(files) != len(fixture) {
		t.Errorf("files = %q; expected %q", files.Names(), fixture.Names())
	}
	for name, expected := range fixture {
		if strings.HasPrefix(name, "index/") && files[name] == nil {
			continue // a later index version has another file name
		}
		if !bytes.Equal(files[name], expected) {
			t.Errorf("%s = %q; expected %q", name, files[name], expected)
		}
	}
}

// The export format is the format of an episodes file.
func TestFormat1ExportAndImportMatchFixture(t *testing.T) {
	fixture := loadFormat1Fixture()
	var export bytes.Buffer
	err := requireValue(index.Open(fixture)).ForEachEpisode(func(e index.Episode) error { return json.NewEncoder(&export).Encode(e) })
	if err != nil || !bytes.Equal(export.Bytes(), fixture[episodesFile]) {
		t.Fatalf("export = %s, %v; expected %s", &export, err, fixture[episodesFile])
	}
	files := requireValue(requireValue(index.Open(mapFiles{})).Put(requireValue(index.ReadExport(&export))...))
	if !bytes.Equal(files[episodesFile], fixture[episodesFile]) {
		t.Errorf("imported episodes = %s; expected %s", files[episodesFile], fixture[episodesFile])
	}
}

func TestFormat1IndexAndForgottenListAreRead(t *testing.T) {
	store := requireValue(index.Open(loadFormat1Fixture()))
	for query, expected := range map[index.Query]string{{Task: "1"}: "1-a-1", {Text: "Dark theme"}: "c0ffee012345"} {
		if got := requireValue(store.Search(query)); len(got) != 1 || got[0].ID != expected {
			t.Errorf("Search(%+v) = %+v; expected only %s", query, got, expected)
		}
	}
	if changed := requireValue(store.Put(index.Episode{ID: "9-b-1"}, index.Episode{ID: "10-a-1"})); changed != nil {
		t.Errorf("Put(forgotten IDs) changed %q; expected no files", mapFiles(changed).Names())
	}
}

func TestFormat1FixtureCoversEveryEpisodeField(t *testing.T) {
	episodes := requireValue(index.ReadExport(bytes.NewReader(loadFormat1Fixture()[episodesFile])))
	for _, field := range reflect.VisibleFields(reflect.TypeFor[index.Episode]()) {
		if !slices.ContainsFunc(episodes, func(e index.Episode) bool { return !reflect.ValueOf(e).FieldByIndex(field.Index).IsZero() }) {
			t.Errorf("Episode.%s is zero in every fixture episode; expected at least one value", field.Name)
		}
	}
}
