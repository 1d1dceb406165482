package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot"
	"github.com/afk/afk/bot/queue"
	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/text"
)

// queueOptions are the options that affect task selection.
var queueOptions = []string{
	"app-id", "label", "issue", "file", "all", "trusted-bots", "max-parallel", "max-open-prs", "max-budget-usd", "daily-budget-usd",
}

func newQueueCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "queue",
		Short:   "Show the ready tasks in order, and why the others are waiting",
		Example: "  afk queue\n  afk queue --all --json",
		Args:    cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "Print JSON.")
	return p.bindBotHandler(cmd, queueOptions, func(ctx context.Context, b *bot.Bot, _ []string) error {
		entries, err := b.ListQueue(ctx)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return writeJSON(p.stdout, buildQueueRows(entries))
		}
		return writeQueue(p.stdout, entries)
	})
}

type queueRow struct {
	Issue  int    `json:"issue"`
	Plan   string `json:"plan,omitempty"`
	Ready  bool   `json:"ready"`
	Reason string `json:"reason"`
}

func buildQueueRows(entries []*queue.Entry) []queueRow {
	rows := make([]queueRow, len(entries))
	for i, e := range entries {
		rows[i] = queueRow{Issue: e.Key.IssueNumber(), Ready: e.IsReady(), Reason: e.Describe()}
		if e.Key.IssueNumber() == 0 {
			rows[i].Plan = string(e.Key)
		}
	}
	return rows
}

func writeQueue(w io.Writer, entries []*queue.Entry) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(entries) == 0 {
		fmt.Fprintln(table, "The queue is empty.")
	}
	for _, e := range entries {
		state := "waiting"
		if e.IsReady() {
			state = "ready"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", e.Key.DisplayName(), state, formatCell(text.Truncate(e.Title(), 50)), formatCell(e.Describe()))
	}
	return table.Flush()
}

func formatCell(s string) string { return sanitize.EscapeLogLine(text.CollapseWhitespace(s)) }
