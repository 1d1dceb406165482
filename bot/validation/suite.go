package validation

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/bot/validation/testreport"
	"github.com/afk/afk/bot/workspace"
)

const (
	exitNotFound           = 127
	maxRetainedOutputBytes = 1 << 20
)

// A suiteSpec describes a run of checks on one fresh checkout.
type suiteSpec struct {
	target   Target
	tree     string // if set, replaces the tree of target.Commit
	checks   []ecosystem.Check
	useProxy bool // for every check, not only those that needed it on the base
}

func (s suiteSpec) isHookSuite() bool {
	return len(s.checks) > 0 && s.checks[0].Kind == ecosystem.KindHook
}

// A suiteRun is what a suiteSpec's run observed.
type suiteRun struct {
	checkout      *workspace.Checkout // nil once removed
	failedSetup   *checkRun           // the setup command that prevented the checks
	ignoredSetup  []string            // optional setup commands that failed
	checks        []checkRun
	modifiedFiles []string // tracked files that setup or the checks changed
}

// A checkRun is one execution of a check. The zero value stands for a check that did not run.
type checkRun struct {
	check      ecosystem.Check
	result     workspace.CommandResult
	report     testreport.Report
	timeout    time.Duration
	hadProxy   bool
	fullOutput []byte // the start of a failed command's output, unredacted
}

func (r checkRun) hasFailed() bool { return r.result.ExitCode != 0 }

func (s *suiteRun) findCheck(name string) (checkRun, bool) {
	if i := slices.IndexFunc(s.checks, func(r checkRun) bool { return r.check.Name == name }); i >= 0 {
		return s.checks[i], true
	}
	return checkRun{}, false
}

func (s *suiteRun) hasReport() bool {
	return slices.ContainsFunc(s.checks, func(r checkRun) bool { return r.report.HasReport })
}

func (s *suiteRun) removeCheckout() {
	if s.checkout != nil {
		s.checkout.Remove()
		s.checkout = nil
	}
}

// An interruptedError wraps the error that stopped a check, such as the iteration's timeout.
type interruptedError struct {
	cause     error
	checkName string
}

func (e interruptedError) Error() string { return e.cause.Error() }
func (e interruptedError) Unwrap() error { return e.cause }

// runSuite runs spec and removes its checkout.
func (v *Validator) runSuite(ctx context.Context, spec suiteSpec, base *baseline) (suiteRun, error) {
	run, err := v.startSuite(ctx, spec, base)
	run.removeCheckout()
	return run, err
}

// startSuite runs spec, and leaves the checkout for the caller to remove. base is nil while the baseline is measured.
func (v *Validator) startSuite(ctx context.Context, spec suiteSpec, base *baseline) (run suiteRun, err error) {
	target := spec.target
	checkoutSpec := git.CheckoutSpec{
		Branch: target.Branch, Head: target.Commit, BaseBranch: target.Base, MergeBase: target.MergeBase,
		Tree: cmp.Or(spec.tree, v.Workspace.Repo.ResolveTree(target.Commit)),
	}
	if spec.isHookSuite() { // hooks expect the whole change to be staged, as in `git commit`
		checkoutSpec.Head = target.MergeBase
	}
	if run.checkout, err = v.Workspace.CreateCheckout(ctx, checkoutSpec); err != nil {
		return run, err
	}
	run.checkout.IsBaseline = target.Commit == target.MergeBase
	if spec.tree != "" && !spec.isHookSuite() { // commands such as `cargo package` reject uncommitted changes
		if _, err := run.checkout.RunInspectionScript(ctx, "git commit --quiet --no-verify --message 'Replace files for validation' || true"); err != nil {
			return run, err
		}
	}
	if err := run.runSetup(ctx, v.Workspace.BuildConfig().IsSetupOptional, base); err != nil || run.failedSetup != nil {
		return run, err
	}
	remainingTime := v.Config.IterationTimeout / 3
	for _, check := range spec.checks {
		pending := checkRun{check: check, timeout: v.selectTimeout(check, base), hadProxy: spec.useProxy || base.needsProxy(check)}
		if base == nil && check.IsDeferrable && v.Config.CheckTimeout == 0 && v.Config.IterationTimeout > 0 { // many slow CI steps must leave time for the agent
			pending.timeout = max(min(pending.timeout, remainingTime), time.Millisecond)
		}
		var done checkRun
		if check.Kind == ecosystem.KindHook {
			done, err = runHook(ctx, run.checkout, pending, target.Message, checkoutSpec.Tree)
		} else {
			done, err = runCheck(ctx, run.checkout, pending)
		}
		if err != nil {
			return run, interruptedError{err, check.Name}
		}
		v.redactLongNames(done.report.Tests)
		run.checks, remainingTime = append(run.checks, done), remainingTime-done.result.Duration
	}
	if spec.tree == "" && !spec.isHookSuite() {
		// LFS files may differ right after checkout.
		var paths prefixBuffer
		err := run.checkout.StreamScriptOutput(ctx, "git diff --name-only -- . ':(exclude,attr:filter=lfs)' || echo .git", &paths)
		run.modifiedFiles = strings.FieldsFunc(string(paths), func(r rune) bool { return r == '\n' })
		return run, err
	}
	return run, nil
}

// redactLongNames redacts the names that formatTestName truncates, since part of a secret would not be recognized later.
func (v *Validator) redactLongNames(tests []testreport.Test) {
	for i, test := range tests {
		if len(test.Suite)+len(": ")+len(test.Name) > maxNameBytes {
			tests[i].Suite, tests[i].Name = v.Workspace.Console.Redact(test.Suite), v.Workspace.Console.Redact(test.Name)
		}
	}
}

// runSetup sets failedSetup if a command fails, unless it is optional and also fails on the base.
func (s *suiteRun) runSetup(ctx context.Context, isOptional bool, base *baseline) error {
	failures, err := s.checkout.RunSetup(ctx)
	if err != nil {
		return interruptedError{err, "setup"}
	}
	for _, failure := range failures {
		if !isOptional || base != nil && !slices.Contains(base.run.ignoredSetup, failure.Command) {
			name := "setup: " + text.Truncate(text.CollapseWhitespace(failure.Command), maxNameBytes)
			s.failedSetup = &checkRun{check: ecosystem.Check{Name: name}, result: failure, hadProxy: true}
			break
		}
		s.ignoredSetup = append(s.ignoredSetup, failure.Command)
	}
	return nil
}

// selectTimeout allows a check three times its duration on the base and a minute more.
func (v *Validator) selectTimeout(check ecosystem.Check, base *baseline) time.Duration {
	if v.Config.CheckTimeout > 0 {
		return v.Config.CheckTimeout
	}
	defaultTimeout := v.Config.IterationTimeout / 6
	onBase, ran := base.findCheck(check.Name)
	derived := (3*onBase.result.Duration + time.Minute).Round(time.Second)
	switch {
	case !ran || onBase.result.TimedOut:
		return defaultTimeout
	case onBase.hasFailed(): // it may have stopped early
		return max(derived, defaultTimeout)
	}
	return derived
}

// runCheck completes run, whose check, timeout and hadProxy are set.
func runCheck(ctx context.Context, checkout *workspace.Checkout, run checkRun) (_ checkRun, err error) {
	script, mayRunTests := run.check.Command, run.check.Kind != ecosystem.KindStatic
	if mayRunTests {
		script = testreport.Instrument(script)
	}
	// A pipeline or substitution can hide a missing program's exit code.
	for _, program := range run.check.Programs {
		script = fmt.Sprintf("command -v %[1]s >/dev/null || { echo %[1]s: command not found; exit %d; }\n", quoteShellWord(program), exitNotFound) + script
	}
	collector := testreport.NewCollector()
	var output prefixBuffer
	run.result, err = checkout.RunCommand(ctx, workspace.Command{
		Name: run.check.Name, Script: script, Timeout: run.timeout, OmitProxy: !run.hadProxy, Output: io.MultiWriter(collector, &output),
	})
	if err == nil && mayRunTests {
		err = collector.CollectFiles(func(stdout io.Writer) error {
			return checkout.StreamScriptOutput(ctx, testreport.CollectScript, stdout)
		})
		run.report = collector.Report()
	}
	if run.hasFailed() {
		run.fullOutput = output
	}
	return run, err
}

// prefixBuffer retains the first maxRetainedOutputBytes written to it.
type prefixBuffer []byte

func (b *prefixBuffer) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), maxRetainedOutputBytes-len(*b))]...)
	return len(p), nil
}

func quoteShellWord(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
