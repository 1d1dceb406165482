package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/afk/afk/bot/task"
)

// UnfinishedTitlePrefix marks a pull request as a draft in a repository that does not support drafts.
const UnfinishedTitlePrefix = "[unfinished] "

// The markers around afk's part of a pull request's body.
const (
	startMarkerPrefix = "<!-- afk:pull-"
	endMarker         = "<!-- afk:end -->"
)

// BodyDescribesIteration reports whether a pull request's body has the marker of it.
func BodyDescribesIteration(body string, it task.Iteration) bool {
	return strings.Contains(body, task.FormatMarker("pull-"+it.ID))
}

// FormatPullBody returns the body of a new pull request.
func FormatPullBody(v IterationView) string { return formatPullBodyWithEdits(v, "", "") }

func formatPullBodyWithEdits(v IterationView, above, below string) string {
	// The generated section at its shortest fits between maxBodyBytes and GitHub's limit.
	above, remaining := truncateRunes(strings.TrimSpace(above), maxBodyBytes)
	if above != "" {
		above += "\n\n"
	}
	if below != "" {
		below = "\n\n" + below
	}
	below, remaining = truncateRunes(below, remaining)
	generated := renderWithinLimit(remaining, func(d *document) {
		d.writePullBody(v)
		d.writeParagraph("%s", task.FormatMarker("format-2"+formatChecksums(d.out.String())))
	})
	return above + task.FormatMarker("pull-"+v.LatestIteration().ID) + "\n" + generated + "\n" + endMarker + below
}

// truncateRunes returns at most limit runes of s, and the unused part of limit.
func truncateRunes(s string, limit int) (string, int) {
	runes := []rune(s)
	runes = runes[:min(len(runes), limit)]
	return string(runes), limit - len(runes)
}

func (d *document) writePullBody(v IterationView) {
	outcome, attempt := v.getOutcome(), v.getLastAttempt()
	d.filesURL = v.RepoURL + "/blob/" + outcome.Commit
	d.writeParagraph("%s", formatIssueReference(v.Task, outcome.Status.IsComplete()))
	switch outcome.Status {
	case task.StatusReady:
	case task.StatusDraft:
		d.writeParagraph("> [!WARNING]\n> The agent reports this as complete, but validation is inconclusive.")
	default:
		d.writeParagraph("> [!WARNING]\n> This work is unfinished. %s", d.escapeInline(task.UntrustedText(capitalizeSentence(outcome.Reason))))
	}
	d.writeChangedExpectations(v.getValidationResult())
	d.writeValidationSummary(v)
	d.writeRemainingWork(v)

	d.writeParagraph("## Agent summary")
	d.writeBlockquote(cmp.Or(attempt.AgentReport.FinalCall.Summary, "The agent gave no summary."))
	d.writeCriteriaTable(attempt.AgentReport)
	d.writeEarlierSummaries(v)

	d.writeParagraph("## Review first")
	d.writeFindings("**Findings**", v.getValidationResult().Findings)
	d.writeFindings("**Findings reported by the agent itself**", attempt.AgentReport.Findings)
	d.writeAssumptions(v.ListIterationsForApproval(v.LatestIteration().ApprovalID))
	d.writeChangedFiles(attempt)

	d.writeParagraph("## Validation results")
	d.writeValidationResults(v)
	d.writeFooter(v)
}

func (d *document) writeCriteriaTable(report task.AgentReport) {
	if report.Plan == nil || len(report.Plan.Criteria) == 0 {
		return
	}
	d.writeParagraph("| Criterion | The agent's evidence |\n|---|---|")
	writeItems(d, report.Plan.Criteria, func(i int, criterion task.UntrustedText) {
		evidence := "*none given*"
		if i < len(report.FinalCall.Evidence) {
			evidence = d.escapeInline(report.FinalCall.Evidence[i])
		}
		d.writeLine("| %s | %s |", d.escapeInline(criterion), evidence)
	})
}

func (d *document) writeEarlierSummaries(v IterationView) {
	var summaries []task.UntrustedText
	for _, it := range v.Iterations[:len(v.Iterations)-1] {
		if summary := it.LastAttempt().AgentReport.FinalCall.Summary; it.Resolution != nil {
			summaries = nil
		} else if summary != "" && it.IsConcluded() && it.Outcome.Status.HasPull() && it.Outcome.Pushed {
			summaries = append(summaries, summary)
		}
	}
	if len(summaries) > 0 {
		d.writeCollapsed("Summaries of earlier commits", func() {
			writeItems(d, summaries, func(_ int, summary task.UntrustedText) { d.writeBlockquote(summary) })
		})
	}
}

func (d *document) writeChangedFiles(a task.Attempt) {
	const maxShown = 5
	files := slices.SortedStableFunc(slices.Values(a.Files), func(a, b task.FileChange) int { return b.Added + b.Removed - a.Added - a.Removed })
	heading := "**" + formatCount(len(files)+a.OmittedFileCount, "file") + " changed**"
	if len(files) > maxShown {
		files, heading = files[:maxShown], heading+", with the largest changes in"
	}
	writeListSection(d, heading, files, func(f task.FileChange) string {
		return fmt.Sprintf("%s +%d −%d", d.formatCode(f.Path), f.Added, f.Removed)
	})
}
