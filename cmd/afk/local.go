package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot"
	"github.com/afk/afk/bot/local"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/text"
)

func newLocalCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "local",
		Short: "Autonomous mode in your own interactive Claude Code",
		Long: `Autonomous mode in your own interactive Claude Code.

It has no sandbox: the agent runs as you, with your files and your credentials.`,
		Example: "  afk local install\n  afk local on --loop   then, in Claude Code: /loop /afk\n  afk local off",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var loop bool
	on := p.newLocalSubcommand("on", "Grant permissions, guard pushes, and keep the agent working until it has finished",
		func(_ context.Context, clone local.Clone) error { return p.runLocalOn(clone, loop) })
	on.Flags().BoolVar(&loop, "loop", false, "Stay on from one /afk to the next, until no task is left.")

	var flags flagValues
	prompt := p.newLocalSubcommand("prompt", "Print the instructions for one iteration, as /afk does",
		func(ctx context.Context, clone local.Clone) error { return p.runLocalPrompt(ctx, clone, flags) })
	flags = addOptionFlags(prompt, "issue", "file", "label", "base", "prompt-file", "verify", "trusted-bots")

	cmd.AddCommand(p.newLocalSubcommand("install", "Add afk's hooks, deny rules and /afk skill to .claude/", p.runLocalInstall),
		on, p.newLocalSubcommand("off", "End autonomous mode", p.runLocalOff), prompt)
	return cmd
}

func (p processContext) newLocalSubcommand(name, short string, run func(context.Context, local.Clone) error) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		if p.isInAgentRun() {
			return fmt.Errorf("`afk local %s` is for a developer's own session. afk has already assigned you a task; continue with it", name)
		}
		clone, err := p.openClone()
		if err != nil {
			return err
		}
		return run(cmd.Context(), clone)
	}}
}

func (p processContext) runLocalInstall(_ context.Context, clone local.Clone) error {
	result, err := clone.Install()
	if err != nil {
		return err
	}
	out := p.newConsole(p.stdout)
	if len(result.ChangedFiles) == 0 {
		out.Logf("Already installed; nothing changed.")
	} else {
		out.Logf("Wrote %s. Commit them, so that they stay out of the agent's work.", strings.Join(result.ChangedFiles, ", "))
		out.Logf("Now restart Claude Code with `claude --resume`: it loads hooks when it starts.")
	}
	for _, warning := range result.Warnings {
		out.Log(warning)
	}
	onPath := slices.ContainsFunc(filepath.SplitList(p.getenv("PATH")), func(dir string) bool { return isFile(filepath.Join(dir, "afk")) })
	if !onPath {
		out.Logf("afk is not on your PATH. The hooks do nothing until it is.")
	}
	return nil
}

func (p processContext) runLocalOn(clone local.Clone, loop bool) error {
	if err := clone.EnableAutonomousMode(loop); err != nil {
		return err
	}
	until := "the agent finishes or asks"
	if loop {
		until = "no task is left"
	}
	out := p.newConsole(p.stdout)
	out.Logf("Autonomous mode is on until %s, or `afk local off`.", until)
	out.Logf("There is no sandbox: the agent runs as you, with your files and your credentials.")
	if !clone.IsInstalled() {
		out.Logf("The hooks are not in this work tree's settings. Run `afk local install`, and restart Claude Code.")
	}
	return nil
}

func (p processContext) runLocalOff(_ context.Context, clone local.Clone) error {
	wasOn, err := clone.FindMarkerWorkTree().DisableAutonomousMode()
	if err != nil {
		return err
	}
	out := p.newConsole(p.stdout)
	if wasOn {
		out.Logf("Autonomous mode is now off.")
	} else {
		out.Logf("Autonomous mode was already off.")
	}
	if other := clone.FindFlowWorkTree(); isFile(filepath.Join(other.Root, local.MarkerFile)) {
		out.Logf("It is still on in %s, so pushes are still guarded.", other.Root)
	}
	return nil
}

func (p processContext) runLocalPrompt(ctx context.Context, clone local.Clone, flags flagValues) error {
	markerTree := clone.FindMarkerWorkTree()
	getSkipReason, err := markerTree.LoadTaskFilter()
	if err != nil {
		return err
	}
	return p.withBot(ctx, flags, func(b *bot.Bot) error {
		promptFile, instructions, err := p.findRepositoryInstructions(clone, b.Config)
		if err != nil {
			return err
		}
		selected, err := b.SelectInteractiveTask(ctx, getSkipReason)
		if err != nil {
			return err
		}
		header := clone.BuildPromptHeader(b.Repository.Metadata, promptFile) + "\n"
		if selected.Prompt == nil {
			return p.endLoop(markerTree, header, selected.Waiting)
		}
		selected.Prompt.RepositoryInstructions = instructions
		remaining, err := markerTree.StartTask(selected.Candidate)
		if err != nil {
			return err
		}
		return writeSanitized(p.stdout, header+b.Config.Console.Redact(clone.BuildPrompt(b.Repository.Metadata, *selected.Prompt, remaining)))
	})
}

// endLoop disables autonomous mode, and prints why each remaining task is waiting.
func (p processContext) endLoop(markerTree local.Clone, output string, waiting []render.WaitingTask) error {
	const maxListed = 20
	if _, err := markerTree.DisableAutonomousMode(); err != nil {
		return err
	}
	for _, w := range waiting[:min(len(waiting), maxListed)] {
		output += fmt.Sprintf("%s is waiting: %s.\n", w.Task.DisplayName(), text.CollapseWhitespace(w.Reason))
	}
	out := p.newConsole(p.stdout)
	out.Log(output + "Nothing is left to do. End your reply with the line below.")
	out.PrintSentinel()
	return nil
}
