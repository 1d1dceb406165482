// Command afk turns labelled GitHub issues into pull requests.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot/sandbox"
)

// exitError sets afk's exit code. err is nil if there is nothing more to print.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

func main() {
	sandbox.Init()
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, _ := signal.NotifyContext(context.Background(), signals...)
	dir, _ := os.Getwd() // if empty, commands that need the directory fail later
	os.Exit(executeCommand(ctx, processContext{newInterruptibleReader(ctx, os.Stdin), os.Stdout, os.Stderr, os.Environ(), dir}, os.Args[1:]))
}

func executeCommand(ctx context.Context, p processContext, args []string) int {
	root := newRootCommand(p)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if cmd.ValidateArgs(cmd.Flags().Args()) != nil {
		err = fmt.Errorf("%w. Run `%s --help` for usage", err, cmd.CommandPath())
	}
	exit := exitError{code: 2, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		_ = writeSanitized(p.stderr, "afk: "+exit.err.Error()) // a failed write to stderr cannot be reported
	}
	return exit.code
}

// version is set when a release is built.
var version string

func newRootCommand(p processContext) *cobra.Command {
	root := &cobra.Command{
		Use:   "afk",
		Short: "Turn labelled GitHub issues into checked pull requests",
		Long: `afk picks an issue labelled by a user with write access, runs a coding agent on it in a sandbox,
checks the work itself, opens a pull request and reports with a decision log.

Each flag of 'afk run' has a variable: --max-attempts is AFK_MAX_ATTEMPTS, but --prompt-file
is AFK_PROMPT_MD. Secrets have only variables.`,
		Example: `  afk init             write the workflow for this repository
  afk doctor           check that it will work
  afk run --issue 12   work on one issue on this machine`,
		Version:       getVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(p.stdin)
	root.SetOut(p.stdout)
	root.SetErr(p.stderr)
	root.AddCommand(
		newInitCommand(p), newDoctorCommand(p), newCheckCommand(p), newRunCommand(p), newQueueCommand(p), newLogCommand(p), newReportCommand(p), newMemoryCommand(p),
		newLocalCommand(p), newAgentCommand(p), newHookCommand(p), newInstallAgentCommand(p),
	)
	return root
}

func getVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
