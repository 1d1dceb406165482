package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot"
	"github.com/afk/afk/bot/doctor"
	"github.com/afk/afk/bot/sanitize"
)

func newDoctorCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that a run would work, and show how to fix each problem",
		Long: `Check the credentials, the permissions, the workflow, the branch rules, afk's records,
the sandbox and the agent, and run the repository's checks on the unmodified base branch.
It lists the checks that will run and the steps that are left to CI.
Give it the options and the variables that a run would have.

It writes nothing to GitHub and spends nothing on the model. It exits with 1 if it finds a problem.`,
		Example: `  afk doctor
  afk doctor --agent codex --verify 'make check'`,
		Args: cobra.NoArgs,
	}
	flags := addOptionFlags(cmd, append([]string{"app-id", "agent", "agent-path", "agent-command", "model-url", "base", "sign-commits"}, validationOptions...)...)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		diagnoses, err := p.runDiagnostics(cmd.Context(), flags)
		if err != nil {
			return err
		}
		return writeDiagnoses(p.stdout, diagnoses)
	}
	return cmd
}

// runDiagnostics continues without a repository or a token, since the machine can still be checked.
func (p processContext) runDiagnostics(ctx context.Context, flags flagValues) ([]doctor.Diagnosis, error) {
	log := p.newConsole(p.stderr)
	invalid := func(err error) []doctor.Diagnosis {
		return []doctor.Diagnosis{{Subject: "Options", Status: doctor.StatusFault, Text: log.Redact(err.Error())}}
	}
	config, err := p.loadSettings(flags, log)
	if err != nil {
		return invalid(err), nil
	}
	github, githubErr := p.resolveGitHubConfig(ctx, config.Options)
	if githubErr == nil {
		if config, err = p.attachGitHubClient(config, github); err != nil {
			return invalid(err), nil
		}
	}
	b := bot.New(config)
	defer b.Close()
	return b.Diagnose(ctx, githubErr)
}

// writeDiagnoses returns an exitError with code 1 if any diagnosis is a failure.
func writeDiagnoses(w io.Writer, diagnoses []doctor.Diagnosis) error {
	var table strings.Builder
	count := map[doctor.Status]int{}
	for _, d := range diagnoses {
		count[d.Status]++
		status, subject := d.Status, d.Subject
		for line := range strings.SplitSeq(strings.TrimSpace(d.Text), "\n") {
			table.WriteString(sanitize.EscapeLogLine(fmt.Sprintf("%-9s%-15s%s", status, subject, line)) + "\n")
			status, subject = "", ""
		}
	}
	_, err := fmt.Fprintf(w, "%s\n%d ok, %d unknown, %d to fix.\n", &table, count[doctor.StatusOK], count[doctor.StatusUnknown], count[doctor.StatusFault])
	if err == nil && count[doctor.StatusFault] > 0 {
		return exitError{code: 1}
	}
	return err
}
