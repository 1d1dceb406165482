package memory

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/secrets"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// BuildQuery returns the search query for a task's title and visible body.
func BuildQuery(key task.Key, taskText task.IssueText) index.Query {
	return index.Query{Text: text.CollapseWhitespace(string(taskText.Title)) + "\n" + sanitize.StripHiddenContent(string(taskText.Body)), Task: string(key)}
}

// BuildIterationEpisodes returns one episode per attempt. The iteration must have an Outcome.
func BuildIterationEpisodes(key task.Key, taskText task.IssueText, it task.Iteration) []index.Episode {
	var episodes []index.Episode
	for i, attempt := range it.Attempts {
		status := it.Outcome.Status
		if attempt.FailureReason != "" {
			status = task.StatusFailed
		}
		e := index.Episode{
			ID: fmt.Sprintf("%s-%s-%d", key, it.ID, i+1), Time: attempt.EndedAt, Task: string(key), Text: BuildQuery(key, taskText).Text,
			Outcome: string(status), Attempt: i + 1, Critique: string(attempt.FormatCritique()),
			CostUSD: attempt.CostUSD, Reward: computeReward(status, attempt),
		}
		if plan := attempt.AgentReport.Plan; plan != nil {
			e.Approach = string(plan.Approach)
		}
		for _, file := range attempt.Files {
			e.Files = append(e.Files, file.Path)
		}
		episodes = append(episodes, e)
	}
	return episodes
}

// computeReward scores afk's observations from 0 to 0.8. Only a merge scores higher.
func computeReward(status task.Status, attempt task.Attempt) float64 {
	baseReward := map[task.Status]float64{task.StatusReady: 0.8, task.StatusDraft: 0.5, task.StatusPartial: 0.3, task.StatusNeedsHuman: 0.2}[status]
	penalty := 0.05 * float64(len(attempt.Remediations))
	if attempt.Validation != nil {
		penalty += 0.02 * float64(len(attempt.Validation.Findings))
	}
	return math.Round(100*max(baseReward-penalty, baseReward/2)) / 100
}

// BuildResolutionEpisodes returns the episode that opened a pull request, updated with
// its resolution and review comments, or nil if there is none.
func BuildResolutionEpisodes(j task.Journal, taskText task.IssueText, resolution task.PullResolution) []index.Episode {
	var episode []index.Episode
	var reviewComments []string
	reviewRounds := 0
	for _, it := range j.Iterations {
		if !it.IsConcluded() {
			continue
		}
		if attemptEpisodes := BuildIterationEpisodes(j.Task, taskText, it); episode == nil && it.Outcome.Status.HasPull() && len(attemptEpisodes) > 0 {
			episode = attemptEpisodes[len(attemptEpisodes)-1:]
		}
		if slices.ContainsFunc(it.Feedback, task.Feedback.RequiresReply) {
			reviewRounds++
		}
		for _, f := range it.Feedback {
			if f.RequiresReply() {
				reviewComments = append(reviewComments, strings.TrimPrefix(string(f.Path)+": ", ": ")+text.CollapseWhitespace(sanitize.StripHiddenContent(string(f.Text))))
			}
		}
		if it.Resolution != nil && it.Resolution.PullNumber != resolution.PullNumber { // resolves an earlier pull request
			episode, reviewComments, reviewRounds = nil, nil, 0
		}
	}
	if episode == nil {
		return nil
	}
	e := &episode[0]
	e.Outcome, e.Reward = "merged", max(100-5*float64(reviewRounds), 85)/100
	if !resolution.Merged {
		e.Outcome, e.Reward = "closed", 0
		reviewComments = append([]string{"Closed unmerged. " + sanitize.StripHiddenContent(string(resolution.ClosingComment))}, reviewComments...)
	}
	e.Review = strings.Join(reviewComments, "\n")
	return episode
}

// BuildCommitEpisode converts a commit of the repository's history to an episode.
func BuildCommitEpisode(c git.LogEntry) index.Episode {
	// Remove trailers that contain personal data.
	lines := slices.DeleteFunc(strings.Split(c.Message, "\n"), func(line string) bool {
		key, _, _ := strings.Cut(strings.ToLower(line), ": ")
		return strings.HasSuffix(key, "-by") || key == "cc"
	})
	return index.Episode{ID: c.ID[:12], Time: c.AuthoredAt, Text: strings.Join(lines, "\n"), Files: c.Files, Outcome: "history", Reward: 1}
}

// RedactEpisodes removes secrets, e-mail addresses and @mentions from episodes in place.
func RedactEpisodes(episodes []index.Episode, redact func(string) string) []index.Episode {
	for i := range episodes {
		e := &episodes[i]
		for _, field := range []*string{&e.Text, &e.Approach, &e.Critique, &e.Review} {
			*field = secrets.RedactPersonalData(redact(*field))
		}
	}
	return episodes
}
