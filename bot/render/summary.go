package render

import (
	"fmt"

	"github.com/afk/afk/bot/task"
)

// maxSummaryBytes keeps a job summary under the runner's limit of 1 MiB.
const maxSummaryBytes = 900 << 10

// WaitingTask is a task that a run left in the queue.
type WaitingTask struct {
	Task   task.Key
	Reason string
}

// RunSummary is the input of FormatJobSummary.
type RunSummary struct {
	Status     task.Status
	Err        error
	Iterations []IterationView
	Waiting    []WaitingTask
	Statistics *task.Statistics // nil unless the run was a loop
}

// FormatJobSummary returns the Markdown for the job summary.
func FormatJobSummary(run RunSummary) string {
	return renderWithinLimit(maxSummaryBytes, func(d *document) {
		d.writeParagraph("## afk: %s", run.Status)
		if run.Err != nil {
			d.writeCodeBlock(task.UntrustedText(run.Err.Error()))
		} else if len(run.Iterations) == 0 && run.Status == task.StatusIdle {
			d.writeParagraph("There was nothing to do.")
		}
		writeItems(d, run.Iterations, func(_ int, v IterationView) {
			d.writeParagraph("%s %s", v.formatTaskLinks(), d.escapeInline(v.Title))
			d.writeReport(v)
			d.writeCollapsedDecisionLog(v)
			d.writeFooter(v)
			d.writeParagraph("---")
		})
		writeListSection(d, "### Waiting", run.Waiting, func(w WaitingTask) string {
			return w.Task.DisplayName() + ": " + d.escapeInline(task.UntrustedText(w.Reason))
		})
		if run.Statistics != nil {
			d.writeParagraph("### Totals for this run")
			d.writeStatistics(*run.Statistics)
		}
	})
}

// FormatStatistics returns the output of `afk report`.
func FormatStatistics(stats task.Statistics) string {
	return renderWithinLimit(maxSummaryBytes, func(d *document) { d.writeStatistics(stats) })
}

func (d *document) writeStatistics(stats task.Statistics) {
	rate := "no pull request has been merged or closed yet"
	if stats.MergeRate != nil {
		rate = fmt.Sprintf("%.0f%% (%d of %d)", 100**stats.MergeRate, stats.Merged, stats.Merged+stats.Closed)
	}
	d.writeParagraph("- Done: %d", stats.Done)
	d.writeLine("- Failed: %d", stats.Failed)
	d.writeLine("- Maintainer input required: %d", stats.NeedsHuman)
	d.writeLine("- Unfinished: %d", stats.Unfinished)
	d.writeLine("- Attempts per task: %.1f", stats.AttemptsPerTask)
	d.writeLine("- Merge rate: %s", rate)
	d.writeLine("- Cost: $%.2f", stats.CostUSD)
	writeListSection(d, "Tasks:", stats.Tasks, func(row task.StatisticsRow) string {
		return fmt.Sprintf("%s: %s, %s, $%.2f", row.Task.DisplayName(), row.Status, formatCount(row.Attempts, "attempt"), row.CostUSD)
	})
	writeListSection(d, "Recent critiques:", stats.Critiques, func(c task.CritiqueEntry) string { return c.Task.DisplayName() + ": " + d.escapeInline(c.Critique) })
}
