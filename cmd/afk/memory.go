package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot"
	"github.com/afk/afk/bot/memory"
	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/bot/prompt"
)

func newMemoryCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{
		Use: "memory", Short: "Search, import, export or forget the episodes of past attempts",
		Example: "  afk memory import\n  afk memory search invoice rounding", Args: cobra.NoArgs,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(newMemorySearchCommand(p), newMemoryImportCommand(p), newMemoryExportCommand(p), newMemoryForgetCommand(p), &cobra.Command{
		Use:   "replay",
		Short: "Run the ranker offline on JSON lines",
		Long: `Run the ranker on JSON lines from standard input, with no repository:

  {"op": "add", "id", "time", "text", "files"}   no reply
  {"op": "query", "time", "text", "k": 5}        one line: a JSON array of IDs`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return index.Replay(p.stdin, p.stdout) },
	})
	return cmd
}

// bindMemoryHandler makes cmd fetch the memory store and then call use.
func (p processContext) bindMemoryHandler(cmd *cobra.Command, use func(context.Context, *bot.Bot, *memory.Store, []string) error) *cobra.Command {
	return p.bindBotHandler(cmd, []string{"app-id", "base"}, func(ctx context.Context, b *bot.Bot, args []string) error {
		store, err := b.Repository.OpenMemory(ctx)
		if err != nil {
			return err
		}
		return use(ctx, b, store, args)
	})
}

func newMemorySearchCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{
		Use: "search QUERY...", Short: "Show the episodes that a task with this text would be given",
		Example: "  afk memory search invoice rounding", Args: cobra.MinimumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "Print whole episodes, as JSON.")
	return p.bindMemoryHandler(cmd, func(_ context.Context, _ *bot.Bot, store *memory.Store, args []string) error {
		found, err := store.Search(index.Query{Text: strings.Join(args, " "), Now: time.Now()})
		switch {
		case err != nil:
			return err
		case *asJSON:
			return writeJSON(p.stdout, append([]index.Episode{}, found...))
		}
		return writeSanitized(p.stdout, prompt.SummarizeEpisodes(found))
	})
}

func newMemoryImportCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{
		Use: "import [FILE]", Short: "Add an export's episodes or, with no file, the repository's own history",
		Example: "  afk memory import\n  afk memory import episodes.jsonl\n  afk memory import - <episodes.jsonl", Args: cobra.MaximumNArgs(1),
	}
	commits := cmd.Flags().Uint16("commits", 2000, "How many of the base branch's newest commits to import.")
	return p.bindMemoryHandler(cmd, func(ctx context.Context, b *bot.Bot, store *memory.Store, args []string) error {
		var episodes []index.Episode
		var err error
		if len(args) == 0 {
			episodes, err = b.BuildHistoryEpisodes(ctx, int(*commits))
		} else {
			episodes, err = p.readExport(args[0])
		}
		if err != nil {
			return err
		}
		before := store.Len()
		if err := store.Add(ctx, memory.RedactEpisodes(episodes, b.Config.Console.Redact)...); err != nil {
			return err
		}
		_, err = fmt.Fprintf(p.stdout, "Read %d episodes, of which %d are new. The memory holds %d.\n", len(episodes), store.Len()-before, store.Len())
		return err
	})
}

func (p processContext) readExport(name string) ([]index.Episode, error) {
	if name == "-" {
		return index.ReadExport(p.stdin)
	}
	file, err := os.Open(p.resolvePath(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	episodes, err := index.ReadExport(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; nothing was imported", name, err)
	}
	return episodes, nil
}

func newMemoryExportCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{Use: "export", Short: "Print every episode as JSON lines", Example: "  afk memory export >episodes.jsonl", Args: cobra.NoArgs}
	return p.bindMemoryHandler(cmd, func(_ context.Context, _ *bot.Bot, store *memory.Store, _ []string) error {
		out := bufio.NewWriter(p.stdout)
		encoder := json.NewEncoder(out)
		if err := store.ForEachEpisode(func(e index.Episode) error { return encoder.Encode(e) }); err != nil {
			return err
		}
		return out.Flush()
	})
}

func newMemoryForgetCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{Use: "forget ID...", Short: "Keep episodes from ever being recalled or exported", Args: cobra.MinimumNArgs(1)}
	return p.bindMemoryHandler(cmd, func(ctx context.Context, _ *bot.Bot, store *memory.Store, ids []string) error {
		if err := store.Remove(ctx, ids...); err != nil {
			return err
		}
		_, err := fmt.Fprintln(p.stdout, "Forgotten. The text is still in the history of refs/afk/memory; docs/memory.md says how to purge that.")
		return err
	})
}
