package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot"
	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/agent/client"
	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/local"
	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/bot/policy"
	"github.com/afk/afk/bot/prompt"
)

func newAgentCommand(p processContext) *cobra.Command {
	var cmd *cobra.Command
	cmd = client.NewAgentCommand(func(call rpc.Call) (string, error) {
		truncated := call.Normalize()
		response, err := p.sendAgentCall(cmd.Root().Context(), call)
		if truncated && err == nil {
			response += "\nText over the length limit was truncated, and ends in an ellipsis."
		}
		return response, err
	})
	cmd.SetIn(p.stdin)
	cmd.SetOut(p.stdout)
	return cmd
}

// sendAgentCall sends call to the `afk run` process that started the agent or, in local mode, applies it to the state file.
func (p processContext) sendAgentCall(ctx context.Context, call rpc.Call) (string, error) {
	if p.isInAgentRun() {
		return rpc.NewSocketSender(p.getenv(rpc.SocketVariable))(call)
	}
	clone, err := p.openClone()
	if err != nil {
		return "", local.ErrNoActiveFlow
	}
	if call.SearchQuery != nil {
		return p.searchMemory(ctx, string(*call.SearchQuery))
	}
	return clone.FindFlowWorkTree().HandleCall(call)
}

func (p processContext) searchMemory(ctx context.Context, query string) (episodes string, err error) {
	err = p.withBot(ctx, nil, func(b *bot.Bot) error {
		store, err := b.Repository.OpenMemory(ctx)
		if err != nil {
			return err
		}
		found, err := store.Search(index.Query{Text: query, Now: time.Now()})
		episodes = prompt.FormatEpisodesSection(found)
		return err
	})
	return episodes, err
}

func newHookCommand(p processContext) *cobra.Command {
	events := append([]string{"SessionStart"}, local.ListHookEvents()...)
	return &cobra.Command{
		Use:       "hook EVENT",
		Short:     "Handle a hook event of the agent's CLI",
		Long:      "Handle a hook event of Claude Code or Codex. Its JSON is on standard input.\n\nEvents: " + strings.Join(events, ", "),
		Args:      cobra.ExactArgs(1),
		ValidArgs: events,
		RunE: func(_ *cobra.Command, args []string) error {
			err := fmt.Errorf("unknown hook event %q; use one of %s", args[0], strings.Join(events, ", "))
			if slices.Contains(events, args[0]) {
				err = p.handleHook(args[0])
			}
			if err != nil {
				// The CLIs interpret exit code 2 as "block", and Codex lets a Stop hook block indefinitely.
				return exitError{code: 1, err: err}
			}
			return nil
		},
	}
}

func (p processContext) handleHook(event string) error {
	if p.isInAgentRun() {
		execContext := policy.ExecutionContext{Root: cmp.Or(p.getenv(rpc.CheckoutVariable), p.dir), Home: p.getenv("HOME")}
		return client.HandleHook(event, p.stdin, p.stdout, rpc.NewSocketSender(p.getenv(rpc.SocketVariable)), execContext)
	}
	// CLAUDE_PROJECT_DIR is independent of the agent's working directory. Outside a clone the hook is a no-op.
	if clone, err := local.Open(cmp.Or(p.getenv("CLAUDE_PROJECT_DIR"), p.dir), p.environ); err == nil {
		return clone.FindMarkerWorkTree().HandleHook(event, p.stdin, p.stdout, p.getenv("HOME"))
	}
	return nil
}

// newInstallAgentCommand lets a container image install the pinned agent without duplicating its version.
func newInstallAgentCommand(p processContext) *cobra.Command {
	catalog := agent.BuildCatalog()
	cliNames := slices.DeleteFunc(catalog.Agents, func(name string) bool { return name == catalog.CommandAgent })
	return &cobra.Command{
		Use:       "install-agent " + strings.Join(cliNames, "|") + "...",
		Short:     "Install pinned agents into the cache, and print their paths",
		Hidden:    true,
		ValidArgs: cliNames,
		Args:      cobra.MatchAll(cobra.MinimumNArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, names []string) error {
			for _, name := range names {
				installed, err := agent.Install(cmd.Context(), agent.Config{Name: name, CacheDir: p.getCacheDir(), Environ: p.environ})
				if err != nil {
					return err
				}
				fmt.Fprintln(p.stdout, installed.Executable())
			}
			return nil
		},
	}
}
