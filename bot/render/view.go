package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/afk/afk/bot/task"
)

// IterationView is a task's journal up to and including the iteration to render.
type IterationView struct {
	task.Journal
	RepoURL    string
	JournalURL string // linked from truncated output
}

func (v IterationView) getOutcome() task.Outcome     { return *v.LatestIteration().Outcome }
func (v IterationView) getLastAttempt() task.Attempt { return v.LatestIteration().LastAttempt() }

func (v IterationView) getValidationResult() task.ValidationResult {
	return *cmp.Or(v.getLastAttempt().Validation, &task.ValidationResult{})
}

func (v IterationView) formatBranchLink() string {
	return fmt.Sprintf("[`%s`](%s/tree/%s)", v.Branch, v.RepoURL, v.Branch)
}

func (v IterationView) formatCommitLink() string {
	commit := v.getOutcome().Commit
	return fmt.Sprintf("[`%.7s`](%s/commit/%s)", commit, v.RepoURL, commit)
}

func (v IterationView) formatTaskLinks() string {
	links := "**" + v.Task.DisplayName() + "**"
	if n := v.Task.IssueNumber(); n != 0 {
		links = fmt.Sprintf("[%s](%s/issues/%d)", links, v.RepoURL, n)
	}
	if v.PullNumber != 0 {
		links += fmt.Sprintf(" · [pull request](%s/pull/%d) ·", v.RepoURL, v.PullNumber)
	}
	return links
}

func (d *document) writeFooter(v IterationView) {
	it := v.LatestIteration()
	parts := []string{"afk", fmt.Sprintf("cost $%.2f", it.Outcome.CostUSD), formatDuration(it.Outcome.At.Sub(it.StartedAt))}
	if it.Run.URL != "" {
		parts = append(parts, "[job log]("+it.Run.URL+")")
	}
	if d.isTruncated {
		parts = append(parts, "shortened: see the [full text]("+v.JournalURL+") or run `afk log "+string(v.Task)+"`")
	}
	d.writeParagraph("<sub>%s</sub>", strings.Join(parts, " · "))
}
