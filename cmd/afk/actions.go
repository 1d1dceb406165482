package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/afk/afk/bot"
	"github.com/afk/afk/bot/actions"
	"github.com/afk/afk/bot/options"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues/gh"
)

func (p processContext) readWorkflowRun(github gh.Config) task.WorkflowRun {
	id, _ := strconv.ParseInt(p.getenv("GITHUB_RUN_ID"), 10, 64)
	if id == 0 {
		return task.WorkflowRun{}
	}
	attempt, _ := strconv.Atoi(p.getenv("GITHUB_RUN_ATTEMPT"))
	url := fmt.Sprintf("%s/%s/%s/actions/runs/%d", cmp.Or(github.ServerURL, "https://github.com"), github.Owner, github.Name, id)
	return task.WorkflowRun{ID: id, Attempt: max(attempt, 1), URL: url}
}

// readEventIssue ignores errors, since the event affects only the queue order.
func (p processContext) readEventIssue() int {
	var event struct {
		Issue struct{ Number int }
	}
	data, _ := os.ReadFile(p.getenv("GITHUB_EVENT_PATH"))
	_ = json.Unmarshal(data, &event)
	return event.Issue.Number
}

func (p processContext) writeOutputsAndSummary(result bot.Result, loop bool) error {
	outputs, err := p.buildOutputs(result)
	var lines strings.Builder
	for _, output := range options.ListOutputs() {
		lines.WriteString(actions.FormatOutput(output.Name, outputs[output.Name]))
	}
	run := render.RunSummary{Status: result.Status, Err: result.Err, Iterations: result.Iterations, Waiting: result.Waiting}
	if loop && len(result.Iterations) > 0 {
		run.Statistics = computeStatistics(result.Iterations)
	}
	return errors.Join(err, actions.AppendToFile(p.getenv("GITHUB_OUTPUT"), lines.String()), actions.AppendToFile(p.getenv("GITHUB_STEP_SUMMARY"), render.FormatJobSummary(run)))
}

func (p processContext) buildOutputs(result bot.Result) (map[string]string, error) {
	outputs := map[string]string{"status": string(result.Status), "remaining": strconv.Itoa(result.RemainingCount)}
	outputs["cost-usd"] = strconv.FormatFloat(computeStatistics(result.Iterations).CostUSD, 'f', 4, 64)
	if len(result.Iterations) == 0 || p.getenv("GITHUB_OUTPUT") == "" {
		return outputs, nil
	}
	last := result.Iterations[len(result.Iterations)-1]
	if last.Task.IssueNumber() != 0 {
		outputs["issue"] = string(last.Task)
	}
	if last.LatestIteration().Outcome.Commit != "" {
		outputs["branch"] = last.Branch
	}
	if last.PullNumber != 0 {
		outputs["pull-request"], outputs["pull-request-url"] = strconv.Itoa(last.PullNumber), fmt.Sprintf("%s/pull/%d", last.RepoURL, last.PullNumber)
	}
	file, err := os.CreateTemp(p.getenv("RUNNER_TEMP"), "autonomous-log-*.md")
	if err != nil {
		return outputs, err
	}
	outputs["log-path"] = file.Name()
	return outputs, errors.Join(writeLogs(file, result.Iterations), file.Close())
}

// computeStatistics counts only the latest iteration of each view.
func computeStatistics(views []render.IterationView) *task.Statistics {
	var journals []task.Journal
	for _, view := range views {
		i := slices.IndexFunc(journals, func(j task.Journal) bool { return j.Task == view.Task })
		if i < 0 {
			i, journals = len(journals), append(journals, task.Journal{Task: view.Task})
		}
		journals[i].Iterations = append(journals[i].Iterations, *view.LatestIteration())
	}
	statistics := task.NewStatistics()
	for _, journal := range journals {
		statistics.AddJournal(journal)
	}
	return statistics
}
