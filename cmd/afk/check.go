package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot"
	"github.com/afk/afk/bot/check"
	"github.com/afk/afk/bot/render"
)

// validationOptions are the options that affect how a change is validated.
var validationOptions = []string{
	"prompt-file", "setup", "verify", "services", "check-timeout", "timeout", "sandbox", "allow-hosts", "allow-ports", "allow-paths", "pass-env",
}

func newCheckCommand(h processContext) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate this clone's working tree as afk would validate a pull request",
		Long: `Run the base branch's checks on the working tree, uncommitted and untracked files included,
and print the verdict that a pull request would get without a review.
It needs no token, model or agent, and does not modify the clone.

It exits with 0 if the change is ready, with 1 if it is not, and with 2 if it could not run.`,
		Example: `  afk check
  afk check --base HEAD~1 --json | jq .verdict`,
		Args: cobra.NoArgs,
	}
	flags := addOptionFlags(cmd, append([]string{"protected-paths"}, validationOptions...)...)
	// Unlike the option of the same name, this flag accepts any revision.
	base := cmd.Flags().String("base", "", "The `revision` to compare with. Default: AFK_BASE, origin's default branch, main or master.")
	asJSON := cmd.Flags().Bool("json", false, "Print the result as one JSON object.")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := h.checkWorkTree(cmd.Context(), flags, *base)
		switch {
		case err != nil:
		case *asJSON:
			err = writeJSON(h.stdout, report)
		default:
			err = writeSanitized(h.stdout, render.FormatCheckReport(report))
		}
		if err == nil && report.Verdict != render.VerdictReady {
			return exitError{code: 1}
		}
		return err
	}
	return cmd
}

func (p processContext) checkWorkTree(ctx context.Context, flags flagValues, base string) (render.CheckReport, error) {
	log := p.newConsole(p.stderr)
	config, err := p.loadSettings(flags, log)
	if err != nil {
		return render.CheckReport{}, redactError(log, err)
	}
	b := bot.New(config)
	defer b.Close()
	report, err := b.CheckWorkTree(ctx, check.Request{
		Dir: p.dir, Base: cmp.Or(strings.TrimSpace(base), config.Options.Base), Repository: p.findRepositoryName(ctx), Environ: p.environ,
	})
	return report, redactError(log, err)
}

// findRepositoryName returns the clone's owner/name on GitHub, or "" if it has none.
func (p processContext) findRepositoryName(ctx context.Context) string {
	name := strings.TrimSpace(p.getenv("GITHUB_REPOSITORY"))
	if name == "" {
		_, name, _ = p.resolveOrigin(ctx)
	}
	return name
}
