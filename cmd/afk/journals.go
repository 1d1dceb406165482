package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
)

func newLogCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "log [N]",
		Short:   "Show an issue's decision log, or one line for each iteration",
		Example: "  afk log\n  afk log 12",
		Args:    cobra.MaximumNArgs(1),
	}
	return p.bindBotHandler(cmd, []string{"app-id"}, func(ctx context.Context, b *bot.Bot, args []string) error {
		if len(args) == 0 {
			return p.printIterationLines(ctx, b)
		}
		return p.printTaskLog(ctx, b, args[0])
	})
}

func (p processContext) printIterationLines(ctx context.Context, b *bot.Bot) error {
	var lines []string
	err := b.Repository.ForEachJournal(ctx, func(j task.Journal) {
		for _, it := range j.Iterations {
			lines = append(lines, render.FormatLogLine(j, it))
		}
	})
	const timestampLength = len("2006-01-02T15:04:05Z") // each line starts with a timestamp
	slices.SortStableFunc(lines, func(a, b string) int { return strings.Compare(a[:timestampLength], b[:timestampLength]) })
	return errors.Join(err, writeSanitized(p.stdout, strings.Join(lines, "\n")))
}

func (p processContext) printTaskLog(ctx context.Context, b *bot.Bot, name string) error {
	key, ok := task.ParseKey(name)
	if !ok {
		return fmt.Errorf("%q is not an issue number. `afk log` lists the tasks", name)
	}
	views, err := b.ListIterationViews(ctx, key)
	if err == nil && len(views) == 0 {
		return fmt.Errorf("afk has finished no iteration on %s. `afk queue` shows its status", key.DisplayName())
	}
	return errors.Join(err, writeLogs(p.stdout, views))
}

func writeLogs(w io.Writer, views []render.IterationView) error {
	var logs []string
	for _, view := range views {
		logs = append(logs, fmt.Sprintf("# Autonomous Flow Log: %s, iteration %d\n\n%s", view.Task.DisplayName(), len(view.Iterations), render.FormatFullReport(view)))
	}
	return writeSanitized(w, strings.Join(logs, "\n"))
}

func newReportCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "report",
		Short:   "Summarize the work: done, failed, attempts, merge rate, cost and critiques",
		Example: "  afk report\n  afk report --json",
		Args:    cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "Print JSON.")
	return p.bindBotHandler(cmd, []string{"app-id"}, func(ctx context.Context, b *bot.Bot, _ []string) error {
		statistics := task.NewStatistics()
		err := b.Repository.ForEachJournal(ctx, statistics.AddJournal)
		switch {
		case err != nil && len(statistics.Tasks) == 0:
			return err
		case *asJSON:
			return errors.Join(err, writeJSON(p.stdout, statistics))
		}
		return errors.Join(err, writeSanitized(p.stdout, render.FormatStatistics(*statistics)))
	})
}
