package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot"
	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
)

func newRunCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Do one iteration, or many with --loop",
		Long: `Pick one task, work on it, validate it, and open or update its pull request.
afk works in a checkout of its own, and does not change your files, index or branches.

It needs ANTHROPIC_API_KEY (or CLAUDE_CODE_OAUTH_TOKEN, or OPENAI_API_KEY for Codex),
and GITHUB_TOKEN or a gh login. To disable a flag that is on by default, write --review=false.

It exits with 1 if a task failed, and with 2 if it could not run.`,
		Example: `  afk run                        the highest-priority ready issue
  afk run --issue 12 --dry-run   show the prompt for one issue
  afk run --file PLAN.md         a plan file as the task
  afk run --all --loop           every open issue by a user with write access`,
		Args: cobra.NoArgs,
	}
	flags := addOptionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return p.runBot(cmd.Context(), flags) }
	return cmd
}

func (p processContext) runBot(ctx context.Context, flags flagValues) error {
	log := p.newConsole(p.stdout)
	config, err := p.loadConfig(ctx, flags, log)
	result := bot.Result{Status: task.StatusError, Err: err}
	if err == nil {
		config.OnIteration = func(view render.IterationView) { p.logIteration(log, view) }
		b := bot.New(config)
		defer b.Close()
		result = b.Run(ctx)
	}
	result.Err = redactError(log, result.Err)
	if err := p.writeOutputsAndSummary(result, config.Options.Loop); err != nil {
		result.Status, result.Err = task.StatusError, errors.Join(result.Err, err)
	}
	if result.Err != nil {
		log.AnnotateError(result.Err)
	}
	if result.Finished {
		log.PrintSentinel()
	}
	if code := result.ExitCode(); code != 0 {
		return exitError{code, result.Err}
	}
	return nil
}

// logIteration prints the log of a plan that has no pull request and, outside Actions, appends to the clone's branch log.
func (p processContext) logIteration(log *console.Console, view render.IterationView) {
	if view.PlanFile != nil && !view.LatestIteration().Outcome.Status.HasPull() {
		log.Log(render.FormatFullReport(view)) // there is no issue or pull request to post it on
	}
	if p.isInActions() {
		return
	}
	if clone, err := p.openClone(); err == nil {
		if err := clone.AppendBranchLog(render.FormatLogLine(view.Journal, *view.LatestIteration())); err != nil {
			log.Logf("The line was not added to afk/logs: %v", err)
		}
	}
}
