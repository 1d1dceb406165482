package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// FormatTitle returns the title of the commit and of a new pull request.
func FormatTitle(j task.Journal, finalCall task.FinalCall) string {
	return text.Truncate(text.CollapseWhitespace(sanitize.EscapeCommitText(string(cmp.Or(finalCall.Title, j.Title, "Work by afk")))), 200)
}

// formatIssueReference returns the line that links the work to its issue. It closes the issue only if complete is true.
func formatIssueReference(key task.Key, complete bool) string {
	switch {
	case key.IssueNumber() == 0:
		return ""
	case complete:
		return "Fixes " + key.DisplayName()
	}
	return "Progress on " + key.DisplayName()
}

// FormatCommitMessage returns the message of afk's commit.
func FormatCommitMessage(j task.Journal, finalCall task.FinalCall, complete bool) string {
	parts := []string{FormatTitle(j, finalCall), sanitize.EscapeCommitText(text.Truncate(strings.TrimSpace(string(finalCall.Summary)), 4000)), formatIssueReference(j.Task, complete)}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n") + "\n"
}
