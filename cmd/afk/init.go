package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot"
	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/ci"
	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/bot/workflow"
)

// initializer holds the state of one `afk init`.
type initializer struct {
	process          processContext
	flags            flagValues
	force, printOnly bool
	workflow         workflow.Workflow

	log         *console.Console
	manualSteps []string
}

func newInitCommand(p processContext) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write the workflow for this repository, and create the labels",
		Long: `Write ` + workflow.Path + `, configured for this clone's toolchains and CI workflows,
create afk's labels on GitHub, and list the remaining manual steps.

It exits with 1 if it leaves a different workflow in place.`,
		Example: `  afk init                       Claude Code, with the job's token
  afk init --app --agent codex   Codex, as a GitHub App
  afk init --print | diff ` + workflow.Path + ` -`,
		Args: cobra.NoArgs,
	}
	in := &initializer{process: p, flags: addOptionFlags(cmd, "label", "base", "agent", "agent-command", "model", "setup", "verify")}
	in.workflow.Version = getVersion()
	cmd.Flags().BoolVar(&in.workflow.UsesApp, "app", false, "Act as a GitHub App, so that CI runs on afk's pull requests.")
	cmd.Flags().StringVar(&in.workflow.RunnerLabel, "runs-on", "ubuntu-latest", "The runner's `label`.")
	cmd.Flags().BoolVar(&in.force, "force", false, "Replace an existing workflow.")
	cmd.Flags().BoolVar(&in.printOnly, "print", false, "Only print the workflow.")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return in.initRepository(cmd.Context()) }
	return cmd
}

func (in *initializer) initRepository(ctx context.Context) (err error) {
	in.log = in.process.newConsole(in.process.stdout)
	in.workflow.Options, err = agent.BuildCatalog().Parse(in.flags, in.process.environ)
	if in.log.AddSecrets(in.workflow.Secrets()...); err != nil {
		return redactError(in.log, err)
	}
	if in.workflow.RunnerLabel = strings.TrimSpace(in.workflow.RunnerLabel); in.workflow.RunnerLabel == "" {
		return errors.New("--runs-on is empty. Give a runner's label, such as self-hosted")
	}
	clone, err := in.process.openClone()
	if err != nil {
		return err
	}
	rootProcess := in.process
	rootProcess.dir = clone.Root
	existing, err := in.configureWorkflow(ctx, rootProcess)
	if err != nil {
		return err
	}
	if in.printOnly {
		_, err := io.WriteString(in.process.stdout, in.workflow.String())
		return err
	}
	writeErr := in.writeWorkflow(filepath.Join(clone.Root, workflow.Path), existing)
	if writeErr != nil && !errors.As(writeErr, &exitError{}) {
		return writeErr
	}
	in.createLabels(ctx)
	if writeErr == nil {
		in.printManualSteps()
	}
	return writeErr
}

// configureWorkflow detects the toolchains and CI workflows in the clone or its base branch.
func (in *initializer) configureWorkflow(ctx context.Context, rootProcess processContext) (existing workflow.ScanResult, err error) {
	w := &in.workflow
	if w.Tree, err = rootProcess.readWorkTree(ctx); err != nil {
		return existing, err
	}
	existing = workflow.ScanTree(w.Tree)
	onBase := existing
	if w.Base != "" {
		if w.Tree, err = rootProcess.readBranchTree(ctx, w.Base); err != nil {
			return existing, err
		}
		onBase = workflow.ScanTree(w.Tree)
	}
	buildConfig, plan, err := validation.DetectBuildConfig(w.Tree, validation.DetectionOptions{
		Setup: w.Setup, Verify: w.Verify, BaseBranch: cmp.Or(w.Base, rootProcess.findDefaultBranch(ctx)), Repository: rootProcess.findRepositoryName(ctx),
	})
	for _, problem := range listInvalidWorkflows(plan, onBase) {
		in.manualSteps = append(in.manualSteps, "A workflow is invalid ("+problem+"). If it is CI, fix it and run `afk init --force`.")
	}
	switch {
	case err != nil:
		in.manualSteps = append(in.manualSteps, "afk detected no toolchain: "+err.Error()+". Then run `afk init --force`.")
	case len(buildConfig.Checks) == 0:
		in.manualSteps = append(in.manualSteps, "afk found no checks, so its pull requests would be drafts. List some in the workflow's `verify`.")
	}
	w.Toolchains, w.CIPlan, w.CIWorkflows = buildConfig.Toolchains, plan, onBase.CIWorkflows
	in.manualSteps = append(in.manualSteps, w.ListManualSteps()...)
	return existing, nil
}

// listInvalidWorkflows returns "file:line: message", or only the file if the line is unknown. It omits the file that init replaces.
func listInvalidWorkflows(plan ci.Plan, scanned workflow.ScanResult) (problems []string) {
	for _, err := range plan.Errors {
		problems = append(problems, err.Error())
	}
	for _, path := range scanned.UnreadablePaths {
		if !slices.ContainsFunc(problems, func(problem string) bool { return strings.HasPrefix(problem, path+":") }) {
			problems = append(problems, path)
		}
	}
	return slices.DeleteFunc(problems, func(problem string) bool { return strings.HasPrefix(problem, workflow.Path) })
}

// findDefaultBranch returns origin's default branch. If the clone does not record it, it returns main or master.
func (p processContext) findDefaultBranch(ctx context.Context) string {
	if ref, err := p.runProgram(ctx, "git", "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"); err == nil {
		return strings.TrimPrefix(ref, "refs/remotes/origin/")
	}
	name, _ := p.runProgram(ctx, "git", "for-each-ref", "--count=1", "--format=%(refname:lstrip=2)", "refs/heads/main", "refs/heads/master")
	return cmp.Or(name, "main")
}

// writeWorkflow returns an exitError if it leaves a different workflow in place.
func (in *initializer) writeWorkflow(path string, existing workflow.ScanResult) error {
	content := in.workflow.String()
	old, _ := os.ReadFile(path) // an unreadable file counts as different
	_, statErr := os.Lstat(path)
	switch {
	case strings.ReplaceAll(string(old), "\r\n", "\n") == content:
		in.log.Logf("%s is up to date.", workflow.Path)
		return nil
	case in.force:
	case statErr == nil:
		return exitError{1, fmt.Errorf("%s differs, and was left unchanged. --print shows the new one, and --force replaces it", workflow.Path)}
	case len(existing.AFKJobs) > 0:
		return exitError{1, fmt.Errorf("%s already runs afk, so no workflow was written. --force writes a second", existing.AFKJobs[0].Path)}
	}
	err := os.Remove(path) // replace a symlink instead of following it
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	}
	if err != nil {
		return fmt.Errorf("the workflow could not be written: %w", err)
	}
	in.log.Logf("Wrote %s.", workflow.Path)
	if in.workflow.ActionRef() == workflow.SourceRef {
		in.log.Logf("This afk is not a release, so the workflow uses @%s, which follows every commit and is built in the job.", workflow.SourceRef)
	}
	return nil
}

func (in *initializer) createLabels(ctx context.Context) {
	var created []string
	err := in.process.withBot(ctx, in.flags, func(b *bot.Bot) (err error) {
		created, err = b.CreateLabels(ctx)
		return err
	})
	if len(created) > 0 {
		in.log.Logf("Created the labels %s.", strings.Join(created, ", "))
	} else if err == nil {
		in.log.Logf("The labels already exist.")
	}
	if err != nil {
		in.log.Logf("The labels were not created: %v.", err)
		in.manualSteps = append(in.manualSteps, fmt.Sprintf("Run `afk init` again with a token, or create the label %q. afk creates the others when needed.", in.workflow.Label))
	}
}

func (in *initializer) printManualSteps() {
	var steps []string
	if secret := in.workflow.ModelSecretName(); secret != "" {
		steps = append(steps, "Store the model's key: gh secret set "+secret)
	}
	if in.workflow.UsesApp {
		steps = append(steps, "Create a GitHub App and install it here, as docs/getting-started.md in afk's repository shows.",
			"Store its ID and its key: gh variable set "+workflow.AppIDVariable+"; gh secret set "+workflow.AppKeySecret+" <key.pem")
	} else {
		steps = append(steps, `Turn on "Allow GitHub Actions to create and approve pull requests" under Settings > Actions > General.`)
	}
	in.log.Logf("\nRemaining manual steps, unless already done:")
	for i, step := range slices.Concat(steps, in.manualSteps, []string{"Commit " + workflow.Path + " to the default branch."}) {
		in.log.Logf("  %d. %s", i+1, step)
	}
	in.log.Logf("\nThen run `afk doctor`, and give an issue the label %q.", in.workflow.Label)
}
