package render

import (
	"cmp"
	"fmt"

	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
)

// ErrorClearedComment replaces the error comment once a later run has no error.
const ErrorClearedComment = "An earlier run ended in an error. It did not recur in a later run.\n"

// FormatReply returns the reply to one or more feedback items on the pull request.
func FormatReply(v IterationView, feedback []task.Feedback) string {
	return renderWithinLimit(maxBodyBytes, func(d *document) {
		report, outcome := v.getLastAttempt().AgentReport, v.getOutcome()
		summarised := false
		writeItems(d, feedback, func(_ int, f task.Feedback) {
			answer, answered := report.Replies[f.ID]
			switch {
			case !answered && summarised:
				return
			case !answered: // use the final call's text instead, once
				summarised = true
			case len(feedback) > 1:
				d.writeParagraph("On [this](%s):", f.URL)
			}
			d.writeParagraph("%s", sanitize.EscapeMarkdown(d.truncateText(cmp.Or(answer, report.FinalCall.Summary, report.FinalCall.Question, report.FinalCall.Critique), d.limits.maxTextBytes)))
		})
		switch {
		case outcome.Status.RequiresHuman():
			d.writeParagraph("<sub>afk could not finish this. See %s for the reason.</sub>", v.Task.DisplayName())
		case outcome.Pushed && outcome.Status == task.StatusPartial:
			d.writeParagraph("<sub>afk pushed %s and will continue.</sub>", v.formatCommitLink())
		case outcome.Pushed:
			d.writeParagraph("<sub>afk pushed %s.</sub>", v.formatCommitLink())
		default:
			d.writeParagraph("<sub>afk made no code changes.</sub>")
		}
	})
}

// FormatNotice returns a one-time notice for a pull request.
func FormatNotice(n task.Notify) string {
	return renderWithinLimit(maxBodyBytes, func(d *document) {
		writeListSection(d, n.Text, n.CheckNames, func(name task.UntrustedText) string { return d.formatCode(string(name)) })
		if len(n.CheckNames) == 0 {
			d.writeParagraph("%s", n.Text)
		}
	})
}

// FormatPullClosedComment returns the issue comment for a pull request that was closed unmerged.
func FormatPullClosedComment(j task.Journal, issueOpen bool) string {
	body := fmt.Sprintf("Pull request #%d was closed without merging, so afk has stopped. "+
		"To restart, remove the %s label and add it again.\n", j.PullNumber, sanitize.FormatInlineCode(j.Label))
	if !issueOpen {
		body += "Reopen this issue first: afk closed it for that pull request.\n"
	}
	return body
}
