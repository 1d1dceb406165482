package validation

import (
	"context"
	"slices"
	"strings"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/workspace"
)

// BaselineCommitMessage has the format of afk's commit messages. If a hook rejects it, no other title would pass either.
const BaselineCommitMessage = "fix: correct a fault\n\nIt was wrong.\n\nFixes #1\n"

func (v *Validator) listHookChecks() (checks []ecosystem.Check) {
	config := v.Workspace.BuildConfig()
	for _, hook := range config.Hooks {
		checks = append(checks, ecosystem.Check{
			Name: "hook: " + hook.Name, Command: hook.Command, Kind: ecosystem.KindHook, ReadsCommitMessage: hook.IsCommitMessageHook,
			IsDeferrable: isHookRunByCI(hook, config.Checks),
		})
	}
	return checks
}

// isHookRunByCI reports whether a CI step runs hook too, so that it can be left to CI with that step.
func isHookRunByCI(hook ecosystem.Hook, checks []ecosystem.Check) bool {
	tool, _, _ := strings.Cut(hook.Name, " ")
	return !hook.IsCommitMessageHook && slices.ContainsFunc(checks, func(check ecosystem.Check) bool {
		return check.IsDeferrable && strings.Contains(check.Command, tool+" run")
	})
}

// runHook completes run. A hook that passes by changing the index, as a formatter
// does, fails, because only the agent's files are published.
func runHook(ctx context.Context, checkout *workspace.Checkout, run checkRun, message, tree string) (_ checkRun, err error) {
	run.hadProxy = true
	run.result, err = checkout.RunCommitHook(ctx, workspace.Command{Script: run.check.Command, Timeout: run.timeout}, message)
	if err != nil || run.hasFailed() || run.check.ReadsCommitMessage {
		return run, err
	}
	diff, err := checkout.RunInspectionScript(ctx, "git diff --cached "+tree+" || echo 'git can no longer read the checkout'")
	if diff != "" {
		run.result.ExitCode, run.result.Output = 1, "The hook would change the commit. The files need this change:\n"+diff
	}
	return run, err
}
