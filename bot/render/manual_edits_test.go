package render_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
)

// newViewWithSummaries returns a view with one pushed iteration for each of summaries.
func newViewWithSummaries(summaries ...string) render.IterationView {
	s := render.IterationView{Task: "1"}
	for i, summary := range summaries {
		id := string(rune('a' + i))
		s.Iterations = append(s.Iterations, task.Iteration{
			ID: id, Outcome: &task.Outcome{Status: task.StatusReady, Pushed: true, Commit: strings.Repeat(id, 40)},
			Attempts: []task.Attempt{{AgentReport: task.AgentReport{FinalCall: task.FinalCall{Kind: task.FinalCallDone, Summary: task.UntrustedText(summary)}}}},
		})
	}
	return s
}

func TestUpdatePullBodyKeepsManualEdits(t *testing.T) {
	const (
		start, end = "<!-- afk:pull-a -->", "<!-- afk:end -->"
		above      = "Ticket ABC-1"
		below      = "Fixes #1\n\n```\ncode\n\n\nmore\n```"
	)
	first := render.UpdatePullBody(newViewWithSummaries("First."), "")
	second, third := render.FormatPullBody(newViewWithSummaries("First.", "Second.")), render.FormatPullBody(newViewWithSummaries("First.", "Second.", "Third."))
	around := func(body string) string { return above + "\n\n" + body + "\n\n" + below }
	edit := func(body string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(body) }
	checksums := regexp.MustCompile(`<!-- afk:format-2 .* -->`).FindString(first)
	for name, c := range map[string]struct{ old, expected string }{
		"unedited":           {first, second},
		"above and below":    {around(first), around(second)},
		"with CRLF":          {edit(around(first), "\n", "\r\n"), around(second)},
		"no start marker":    {edit(around(first), start, ""), around(second)},
		"no end marker":      {edit(around(first), end, ""), around(second)},
		"no start or end":    {edit(around(first), start, "", end, "", "\n", "\r\n"), around(second)},
		"no markers at all":  {edit(around(first), start, "", checksums, "", end, ""), around(second)},
		"no checksums":       {edit(first, checksums, "I agree."), second + "\n\nI agree."},
		"between paragraphs": {edit(first, "> First.", "> First.\n\nI agree."), second + "\n\nI agree."},
		"paragraph deleted":  {edit(first, "> First.", ""), second},
		"fully replaced":     {above, above + "\n\n" + second},
		"emptied":            {"", second},
	} {
		got := render.UpdatePullBody(newViewWithSummaries("First.", "Second."), c.old)
		if got != c.expected {
			t.Errorf("UpdatePullBody(%s) =\n%s\nexpected\n%s", name, got, c.expected)
		}
		if again := render.UpdatePullBody(newViewWithSummaries("First.", "Second.", "Third."), got); again != edit(c.expected, second, third) {
			t.Errorf("second UpdatePullBody(%s) =\n%s\nexpected the same manual edits", name, again)
		}
	}
}

func TestUpdatePullBodyReplacesTruncatedBody(t *testing.T) {
	long := strings.Repeat("A long line.\n\n", 30_000)
	before := newViewWithSummaries(long)
	before.JournalURL = "https://example.com/an-older-journal"
	after := newViewWithSummaries(long, "Second.")
	edited := strings.Replace(render.FormatPullBody(before), "\n\n## ", "\n\nI agree.\n\n## ", 1)
	if got := render.UpdatePullBody(after, edited); got != render.FormatPullBody(after)+"\n\nI agree." {
		t.Errorf("UpdatePullBody() ends with\n%s\nexpected only the manual edit after the end marker", got[max(len(got)-500, 0):])
	}
}
