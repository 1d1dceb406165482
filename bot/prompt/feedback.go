package prompt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// BuildRemediation returns the prompt that asks the agent to fix failures.
func BuildRemediation(failures []task.Feedback) string {
	var b builder
	b.out.WriteString("afk cannot publish your work as it is. Fix what follows, then end with `afk agent done` again, " +
		"with a summary of the whole change. You may also ask or give up.\n")
	b.writeFeedbackList(failures)
	if slices.ContainsFunc(failures, func(f task.Feedback) bool { return f.Kind == task.FeedbackGateRejection }) {
		b.writeParagraph("If the task needs a rejected change, leave it in place and call `done`: afk commits the other changes, and escalates the rejected one to a maintainer.")
	}
	return b.out.String()
}

func (b *builder) writeHistory(w Work) {
	if w.Plan != nil {
		b.writeParagraph("# The work so far")
		b.writeParagraph("Earlier work is in your checkout; `git diff %s` shows it. This was its plan.", w.Base)
		if len(w.FailedAttempts) == 0 {
			b.writeParagraph("It still stands, unless you make a new one.")
		}
		b.writeFenced(fmt.Sprintf("Goal: %s\nCriteria:\n%sApproach: %s\nTasks:\n%s", w.Plan.Goal, formatBulletList(w.Plan.Criteria), w.Plan.Approach, formatBulletList(w.Plan.Tasks)))
	}
	for _, it := range w.EarlierIterations {
		if it.Checkpoint != nil && !it.IsConcluded() {
			b.writeParagraph("An earlier iteration was interrupted. Its changes are in your checkout, and may be unfinished.")
		}
		if summary := summarizeIteration(it); summary != "" {
			b.writeParagraph("An earlier iteration ended as %s:", it.Outcome.Status)
			b.writeFenced(summary)
		}
	}
	for i, attempt := range w.FailedAttempts {
		b.writeParagraph("# Attempt %d failed", i+1)
		b.writeParagraph("Its changes are gone. Plan an approach that says what you will do differently.")
		approach := cmp.Or(attempt.AgentReport.Plan, &task.Plan{}).Approach
		b.writeFenced(fmt.Sprintf("Approach: %s\nCritique: %s", approach, attempt.FormatCritique()))
		if attempt.Validation != nil {
			b.writeFeedbackList(attempt.Validation.BlockingFailures())
		}
	}
}

func summarizeIteration(it task.Iteration) string {
	if it.Outcome == nil || len(it.Attempts) == 0 {
		return ""
	}
	var summary strings.Builder
	addField := func(name string, value task.UntrustedText) {
		if value != "" {
			fmt.Fprintf(&summary, "%s: %s\n", name, text.Truncate(string(value), 4000))
		}
	}
	attempt := it.LastAttempt()
	for i, d := range attempt.AgentReport.Decisions {
		if summary.Len() > maxDecisionsBytes { // leave space for the final call
			fmt.Fprintf(&summary, "[afk omitted %d more decisions]\n", len(attempt.AgentReport.Decisions)-i)
			break
		}
		addField("Decided", d.Question+" → "+d.Decision+" ("+d.Rationale+")")
		for _, assumption := range d.Assumptions {
			addField("Assumed", assumption)
		}
	}
	finalCall := attempt.AgentReport.FinalCall
	addField("Summary", finalCall.Summary)
	addField("Remaining work", finalCall.RemainingWork)
	addField("Asked", finalCall.Question)
	addField("Options", task.UntrustedText(strings.TrimSpace(formatNumberedList(finalCall.Options))))
	addField("afk said", task.UntrustedText(it.Outcome.Reason))
	if validation := attempt.Validation; validation != nil {
		addField("afk saw", task.UntrustedText(strings.Join(validation.UnverifiedReasons, " ")))
		for _, failure := range validation.BlockingFailures() {
			addField("Still wrong", failure.Subject+" "+failure.Path+"\n"+failure.Text)
		}
	}
	for _, rejection := range attempt.RejectedFiles {
		addField("Not published", task.UntrustedText(rejection.Path))
	}
	return summary.String()
}

func (b *builder) writeFeedbackSection(w Work) {
	if len(w.Feedback) > 0 || len(w.ConflictedFiles) > 0 {
		b.writeParagraph("# What you must answer now")
	}
	if slices.ContainsFunc(w.Feedback, task.Feedback.RequiresReply) {
		b.writeParagraph("Answer each item that has an ID with `afk agent reply ID TEXT`: what you changed, or why you did not. " +
			"A question needs no change. A `suggestion` block is the reviewer's replacement for the lines that its thread is on. " +
			"In `done`, the summary describes the whole pull request as it now stands, and the title this round.")
	}
	b.writeFeedbackList(w.Feedback)
	if len(w.ConflictedFiles) > 0 {
		b.writeParagraph("Merging left conflicts in these files, marked where git could. Resolve them, keeping the intent of both sides:")
		b.writeFenced(strings.Join(w.ConflictedFiles, "\n"))
	}
}

func (b *builder) writeFeedbackList(feedback []task.Feedback) {
	// Each item gets an equal share, so that a long item cannot displace another.
	for _, f := range feedback {
		b.writeFeedbackItem(truncateFeedback(stripHiddenFeedback(f), maxFeedbackBytes/len(feedback)))
	}
}

// stripHiddenFeedback removes hidden content from comments. It must precede truncation, which could split an HTML comment and expose it.
func stripHiddenFeedback(f task.Feedback) task.Feedback {
	if f.Kind == task.FeedbackAnswer || f.Kind == task.FeedbackPullComment || f.Kind == task.FeedbackReviewThread {
		f.Text, f.PriorComments = task.UntrustedText(sanitize.StripHiddenContent(string(f.Text))), task.UntrustedText(sanitize.StripHiddenContent(string(f.PriorComments)))
	}
	return f
}

// truncateFeedback limits the texts of f to maxBytes in total. Text has priority over PriorComments.
func truncateFeedback(f task.Feedback, maxBytes int) task.Feedback {
	f.DiffHunk = keepLastLines(f.DiffHunk, min(maxBytes/4, 2000))
	remaining := maxBytes - len(f.DiffHunk)
	f.Text = task.UntrustedText(text.Truncate(string(f.Text), remaining-min(len(f.PriorComments), maxBytes/4)))
	f.PriorComments = task.UntrustedText(text.Truncate(string(f.PriorComments), remaining-len(f.Text)))
	return f
}

func (b *builder) writeFeedbackItem(f task.Feedback) {
	subject, location := sanitize.FormatInlineCode(string(f.Subject)), ""
	if f.Path != "" {
		location = " on " + sanitize.FormatInlineCode(string(f.Path))
	}
	if f.StartLine > 0 {
		location += fmt.Sprintf(", lines %d to %d", f.StartLine, f.Line)
	} else if f.Line > 0 {
		location += fmt.Sprintf(", line %d", f.Line)
	}
	switch f.Kind {
	case task.FeedbackAnswer:
		b.writeParagraph("%s answered:", f.Author)
		b.writeFenced(string(f.Text))
	case task.FeedbackPullComment:
		if f.PriorComments != "" {
			b.writeParagraph("Earlier on the pull request, and already answered:")
			b.writeFenced(string(f.PriorComments))
		}
		b.writeParagraph("ID %s: %s wrote on the pull request:", f.ID, f.Author)
		b.writeFenced(string(f.Text))
	case task.FeedbackReviewThread:
		b.writeParagraph("ID %s: a review thread%s:", f.ID, location)
		b.writeFenced(string(f.DiffHunk))
		if f.PriorComments != "" {
			b.writeFenced(string(f.PriorComments))
		}
		b.writeParagraph("%s wrote:", f.Author)
		b.writeFenced(string(f.Text))
	case task.FeedbackMergeConflict:
		b.writeParagraph("The pull request conflicted with its base, which afk has merged into your checkout.")
	case task.FeedbackCIFailure, task.FeedbackCheckFailure:
		b.writeParagraph("%s failed%s:", subject, map[task.FeedbackKind]string{task.FeedbackCIFailure: " in CI"}[f.Kind])
		b.writeFenced(cmp.Or(string(f.Text), "(no output)"))
	case task.FeedbackReviewFinding:
		b.writeParagraph("The reviewer found a %s defect%s:", f.Subject, location)
		b.writeFenced(string(f.Text))
	case task.FeedbackGateRejection:
		b.writeParagraph("The publish gate rejected the change%s:", location)
		b.writeFenced(string(f.Text))
	}
}

// keepLastLines returns the whole lines within the last limit bytes of s. A review comment refers to the end of its hunk.
func keepLastLines(s task.UntrustedText, limit int) task.UntrustedText {
	if len(s) <= limit {
		return s
	}
	_, rest, _ := strings.Cut(string(s[len(s)-limit:]), "\n")
	return task.UntrustedText(rest)
}
