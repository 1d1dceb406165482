package render

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afk/afk/bot/task"
)

// loadFormat1 returns a body that d561bd9 rendered, and its journal with one more iteration.
// The files in testdata/format1 must never be edited.
func loadFormat1(t *testing.T, name string) (body string, next IterationView) {
	t.Helper()
	path := filepath.Join("testdata", "format1", name)
	markdown, bodyErr := os.ReadFile(path + ".md")
	journal, journalErr := os.ReadFile(path + ".json")
	if err := errors.Join(bodyErr, journalErr, json.Unmarshal(journal, &next.Journal)); err != nil {
		t.Fatal(err)
	}
	it := *newTestView(leaveReady).LatestIteration()
	it.ID = "next"
	next.RepoURL, next.Iterations = repoURL, append(next.Iterations, it)
	return string(markdown), next
}

func TestUpdatePullBodyMigratesFormat1(t *testing.T) {
	const (
		above = "Ticket ABC-1"
		added = "> A quotation\n\n- A list item"
		below = "Fixes #12\n\n## Look at first\n\n```\ncode\n\n\nmore\n```"
	)
	for _, name := range []string{"ready", "draft", "partial", "timeout", "statuses", "iterations", "shortened"} {
		body, next := loadFormat1(t, name)
		updated := FormatPullBody(next)
		surround := func(body string) string { return above + "\n\n" + body + "\n\n" + below }
		type testCase struct{ old, expected string }
		cases := map[string]testCase{
			"unedited":        {body, updated},
			"above and below": {surround(body), surround(updated)},
		}
		if name != "shortened" { // of a shortened format 1 body, only text outside the markers is kept
			edited := strings.Replace(body, "\n\n## Look", "\n\n"+added+"\n\n## Look", 1)
			startMarker, _, _ := strings.Cut(body, "\n")
			cases["between paragraphs"] = testCase{surround(edited), surround(updated + "\n\n" + added)}
			cases["adjacent line"] = testCase{strings.Replace(body, "\n\n## Look", "\nAgreed.\n\n## Look", 1), updated + "\n\nAgreed."}
			cases["edited paragraph"] = testCase{strings.Replace(body, "at first", "at last", 1), updated + "\n\n## Look at last"}
			cases["markers deleted"] = testCase{surround(strings.NewReplacer(startMarker, "", endMarker, "").Replace(body)), surround(updated)}
		}
		for edit, c := range cases {
			for _, newline := range []string{"\n", "\r\n"} {
				if diff := cmp.Diff(c.expected, UpdatePullBody(next, strings.ReplaceAll(c.old, "\n", newline))); diff != "" {
					t.Errorf("UpdatePullBody(%s, %s, newline %q) (-expected +got):\n%s", name, edit, newline, diff)
				}
			}
		}
	}
}

// A body from a release with different wording is recognized by its checksums alone.
func TestUpdatePullBodyRemovesRewordedParagraphs(t *testing.T) {
	_, next := loadFormat1(t, "ready")
	const generated = "## Another heading\n\n| a |\n| b |\n\n```\nx\r\n\r\ny\n```\n"
	old := task.FormatMarker("pull-k3v9x2ab") + "\n" + strings.Replace(generated, "\n\n", "\n\nAgreed.\n\n", 1) + "\n" +
		task.FormatMarker("format-2 12.e576a633 b.f3abb88b 5.88d0adf7 5.3dc55418") + "\n\n" + endMarker
	if diff := cmp.Diff(FormatPullBody(next)+"\n\nAgreed.", UpdatePullBody(next, old)); diff != "" {
		t.Errorf("UpdatePullBody(%q) (-expected +got):\n%s", old, diff)
	}
}
