package render

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	gmhtml "github.com/yuin/goldmark/v2/renderer/html"

	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestOutputMatchesGoldenFiles(t *testing.T) {
	ready, stats := newTestView(leaveReady), task.NewStatistics()
	stats.AddJournal(ready.Journal)
	for name, got := range map[string]string{
		"comment-ready":    FormatIssueComment(ready),
		"comment-draft":    FormatIssueComment(newTestView(setDraft)),
		"comment-partial":  FormatIssueComment(newTestView(setPartial)),
		"comment-time":     FormatIssueComment(newTestView(setTimedOut)),
		"comment-question": FormatIssueComment(newTestView(setQuestion)),
		"comment-refused":  FormatIssueComment(newTestView(setGateRejection)),
		"comment-failed":   FormatIssueComment(newTestView(setFailed)),
		"comment-error":    FormatIssueComment(newTestView(setSetupError)),
		"comment-answered": FormatIssueComment(newTestView(setAnsweredOnly)),
		"comment-closed":   FormatPullClosedComment(ready.Journal, true),
		"pull-ready":       FormatPullBody(ready),
		"pull-draft":       FormatPullBody(newTestView(setDraft)),
		"pull-partial":     FormatPullBody(newTestView(setPartial)),
		"pull-time":        FormatPullBody(newTestView(setTimedOut)),
		"reply":            FormatReply(newTestView(setReviewFeedback), newTestView(setReviewFeedback).LatestIteration().Feedback),
		"notice":           FormatNotice(task.Notify{Text: "These checks also fail on the base branch:", CheckNames: []task.UntrustedText{"lint"}}),
		"commit":           FormatCommitMessage(ready.Journal, ready.getLastAttempt().AgentReport.FinalCall, true),
		"summary-idle":     FormatJobSummary(RunSummary{Status: task.StatusIdle}),
		"summary-error":    FormatJobSummary(RunSummary{Status: task.StatusError, Err: errors.New("there is no model key. Set `anthropic-api-key`")}),
		"summary-loop":     FormatJobSummary(RunSummary{Status: task.StatusReady, Iterations: []IterationView{ready}, Waiting: []WaitingTask{{"14", "blocked by #12"}}, Statistics: stats}),
	} {
		file := filepath.Join("testdata", name+".md")
		if *update {
			if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		expected, err := os.ReadFile(file)
		if diff := cmp.Diff(string(expected), got); diff != "" {
			t.Errorf("%s differs (%v); if that is intended, run with -update (-expected +got):\n%s", file, err, diff)
		}
	}
}

// newOversizedView returns a view in which every untrusted text is content and every list has n items.
func newOversizedView(status task.Status, content task.UntrustedText, n int) IterationView {
	return newTestView(func(it *task.Iteration, a *task.Attempt) {
		list, plain := slices.Repeat([]task.UntrustedText{content}, n), string(content)
		findings := slices.Repeat([]task.Finding{{Severity: task.SeverityLow, File: content, Line: 1, Text: content}}, n)
		names := slices.Repeat([]string{plain}, n)
		check := task.CheckResult{Name: plain, Status: task.CheckFlaky, Output: content, FailedTests: names[:1], FlakyTests: names[:1], TestsFailingOnBase: names[:1]}
		a.AgentReport = task.AgentReport{
			Plan:      &task.Plan{Goal: content, Criteria: list, Approach: content, Tasks: list, EpisodeIDs: []string{plain}},
			Decisions: slices.Repeat([]task.Decision{{Question: content, Decision: content, Rationale: content, Assumptions: list[:1], Confidence: task.ConfidenceLow}}, n),
			Findings:  findings, HookDenials: list,
			FinalCall: task.FinalCall{Kind: task.FinalCallAsk, Title: content, Summary: content, RemainingWork: content, Critique: content, Evidence: list, Question: content, Options: list},
		}
		a.CrashOutput, a.FailureReason, a.Remediations = content, plain, slices.Repeat([]task.Remediation{{Failures: list[:1], FixSummary: content}}, n)
		a.Files, a.RejectedFiles = slices.Repeat([]task.FileChange{{Path: plain}}, n), slices.Repeat([]task.FileRejection{{Path: plain, Reason: plain}}, n)
		a.BlockedHosts = slices.Repeat([]task.BlockedHost{{Host: plain, Option: plain}}, n)
		a.Validation = &task.ValidationResult{Checks: slices.Repeat([]task.CheckResult{check}, n), RestoredTestsResult: &check, Reviewed: true, ReviewSummary: content, Findings: findings}
		a.Validation.ChangedExpectations, a.Validation.DeferredSteps = names, slices.Repeat([]task.DeferredStep{{Name: plain, Reason: plain}}, n)
		it.Outcome.Status, it.Outcome.Reason, it.Outcome.Detail = status, plain, content
		it.Attempts = slices.Repeat(it.Attempts, 3)
	})
}

const githubBodyLimit = 65536

func assertValidBody(t *testing.T, name, body string, limit int, expectedParts ...string) {
	t.Helper()
	if n := utf8.RuneCountInString(body); n > limit || !utf8.ValidString(body) {
		t.Errorf("%s has %d characters; expected at most %d, in valid UTF-8", name, n, limit)
	}
	if strings.Count(body, "<details>") != strings.Count(body, "</details>") {
		t.Errorf("%s has an unclosed <details>", name)
	}
	for _, part := range expectedParts {
		if !strings.Contains(body, part) {
			t.Errorf("%s lacks %q", name, part)
		}
	}
}

func TestOversizedOutputIsTruncated(t *testing.T) {
	huge := task.UntrustedText(strings.Repeat("<é@a|", 50000)) // escaping makes it longer
	for _, status := range []task.Status{task.StatusDraft, task.StatusNeedsHuman, task.StatusFailed} {
		s := newOversizedView(status, huge, 30)
		assertValidBody(t, "the comment", FormatIssueComment(s), githubBodyLimit-100, "Total Decisions**: 191", s.JournalURL)
	}
	s := newOversizedView(task.StatusDraft, huge, 30)
	assertValidBody(t, "the pull request", FormatPullBody(s), githubBodyLimit, task.FormatMarker("pull-k3v9x2ab"), "\nFixes #12\n", "Validation results", s.JournalURL, endMarker)
	assertValidBody(t, "the reply", FormatReply(s, make([]task.Feedback, 500)), githubBodyLimit-100, "afk pushed")
	assertValidBody(t, "the commit", FormatCommitMessage(s.Journal, s.getLastAttempt().AgentReport.FinalCall, true), 5000, "\nFixes #12\n")
	assertValidBody(t, "the title", UnfinishedTitlePrefix+FormatTitle(s.Journal, s.getLastAttempt().AgentReport.FinalCall), 256)

	summary := FormatJobSummary(RunSummary{Iterations: slices.Repeat([]IterationView{newOversizedView(task.StatusFailed, huge[:9000], 5)}, 4)})
	if len(summary) > 1<<20 {
		t.Errorf("len(FormatJobSummary()) = %d; expected at most 1 MiB", len(summary))
	}
}

func TestUpdatePullBodyKeepsMarkersWithLongManualEdits(t *testing.T) {
	s := newOversizedView(task.StatusDraft, task.UntrustedText(strings.Repeat("<", 500)), 5)
	manualEdit := strings.Repeat("語", 29000)
	assertValidBody(t, "a long body", UpdatePullBody(s, manualEdit+startMarkerPrefix+"a -->"+endMarker+manualEdit), githubBodyLimit, manualEdit+"\n\n"+startMarkerPrefix, "\nFixes #12\n", endMarker+"\n\n"+manualEdit)
	assertValidBody(t, "a full body", UpdatePullBody(s, strings.Repeat("語", githubBodyLimit)), githubBodyLimit, startMarkerPrefix, "\nFixes #12\n", endMarker)
}

func TestFormatIssueCommentTruncatesLogBeforeQuestion(t *testing.T) {
	question := task.UntrustedText(strings.Repeat("Is it so? ", 500) + "Say.")
	s := newTestView(func(it *task.Iteration, a *task.Attempt) {
		setQuestion(it, a)
		a.AgentReport.FinalCall.Question, a.AgentReport.Decisions = question, slices.Repeat([]task.Decision{{Rationale: question}}, 100)
	})
	assertValidBody(t, "the comment", FormatIssueComment(s), githubBodyLimit, "> "+string(question), "shortened")
}

func TestUntrustedTextIsEscaped(t *testing.T) {
	const hostile = "@ada fixes #7 <img src=x> ![a](https://example.com/a.png) </details> <!-- afk:end -->\n# Heading"
	for _, status := range []task.Status{task.StatusDraft, task.StatusNeedsHuman, task.StatusFailed} {
		s := newOversizedView(status, hostile, 1)
		for _, body := range []string{FormatIssueComment(s), strings.TrimSuffix(FormatPullBody(s), endMarker), FormatJobSummary(RunSummary{Iterations: []IterationView{s}})} {
			var html strings.Builder
			parsed := parser.New(parser.WithExtensions(extension.NewGFMParser())).Parse([]byte(body))
			if err := gmhtml.New(gmhtml.WithUnsafe(), gmhtml.WithExtensions(extension.NewGFMHTMLRenderer())).Render(&html, []byte(body), parsed); err != nil {
				t.Fatal(err)
			}
			prose := regexp.MustCompile(`(?s)<code[^>]*>.*?</code>`).ReplaceAllString(html.String(), "")
			for _, active := range []string{"@ada", "<img", "<h1"} {
				if strings.Contains(prose, active) {
					t.Errorf("%s is unescaped in:\n%s", active, body)
				}
			}
			if strings.Contains(body, "fixes #7") || strings.Contains(body, endMarker) || strings.Count(prose, "<details>") != strings.Count(prose, "</details>") {
				t.Errorf("a closing keyword, a marker or a tag is unescaped in:\n%s", body)
			}
		}
	}
}

func TestUnverifiedReasonsAreNotEscapedTwice(t *testing.T) {
	reason := "The review did not finish: " + sanitize.EscapeMarkdownLine("a <b> & c") + " in " + sanitize.FormatInlineCode("a|b")
	s := newTestView(func(it *task.Iteration, a *task.Attempt) {
		it.Outcome.Status, a.Validation.UnverifiedReasons = task.StatusDraft, []string{reason}
	})
	assertValidBody(t, "the comment", FormatIssueComment(s), githubBodyLimit, "- "+reason+"\n")
}

func TestHostBlockedCheckWithoutHostsIsRendered(t *testing.T) {
	s := newTestView(func(it *task.Iteration, a *task.Attempt) {
		it.Outcome.Status = task.StatusDraft
		a.Validation = &task.ValidationResult{Checks: []task.CheckResult{{Name: "make test", Status: task.CheckHostBlocked}}}
	})
	s.Iterations = slices.Repeat(s.Iterations, 2) // so that the previous body is rendered in format 1 too
	if body := UpdatePullBody(s, ""); !strings.Contains(body, "the sandbox blocked `a host`") {
		t.Errorf("expected a placeholder for the host in:\n%s", body)
	}
}
