// Package harness runs end-to-end scenarios: the real afk binary, on a new runner
// for each job, against a fake GitHub that validates every request.
package harness

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/testenv"
	"github.com/afk/afk/issues/ghtest"
)

// BinaryPath is the afk binary under test. RunTests sets it.
var BinaryPath string

// RunTests implements TestMain: it builds afk, unless AFK_TEST_BINARY names a binary, runs the tests and exits.
func RunTests(m *testing.M) {
	dir, err := os.MkdirTemp("", "afk-e2e-")
	if BinaryPath = os.Getenv("AFK_TEST_BINARY"); BinaryPath == "" && err == nil {
		BinaryPath, err = fixture.BuildBinary(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	_ = os.Chmod(dir, 0o755) // for tests that run afk as another user
	code := m.Run()
	os.RemoveAll(dir)
	os.Exit(code)
}

// SampleProject returns the files of a small project with one bug. Its `make test` runs each tests/*_test.sh in milliseconds.
func SampleProject() map[string]string {
	return map[string]string{
		"Makefile":            "test:\n\tfor t in tests/*_test.sh; do sh $$t || exit 1; done\n",
		"greet.sh":            "echo helo \"$1\"\n",
		"tests/names_test.sh": "sh greet.sh Ada | grep -q Ada\n",
	}
}

// Shell fragments for a command agent or the scripted model.
const (
	PlanScript = "afk agent plan --goal 'Greet properly' --criterion 'It says hello' --approach 'Correct the spelling' --task 'Edit greet.sh'\n"
	FixScript  = "echo 'echo hello \"$1\"' >greet.sh; echo 'sh greet.sh | grep -q hello' >tests/hello_test.sh\n"
	DoneScript = "afk agent done --title 'Spell hello properly' --summary 'The greeting lacked an l.' --evidence 'tests/hello_test.sh'\n"
	// ApproveScript is a complete review with no findings.
	ApproveScript = "afk agent done --summary 'It meets its criterion.'\n"
)

// Harness is an Environment bound to one test.
type Harness struct {
	*fixture.Environment
	t testing.TB
}

var sharedSpec struct {
	sync.Once
	*ghtest.Spec
	err error
}

// New serves a repository with the given files and configures an agent that fixes
// SampleProject. At cleanup it asserts that all requests matched GitHub's published
// API specs and that afk updated only its own refs, by fast-forward, and deleted only temporary ones.
func New(t testing.TB, config ghtest.Config, files map[string]string) *Harness {
	t.Helper()
	modules := testenv.NodeModulesDir(t)
	sharedSpec.Do(func() { sharedSpec.Spec, sharedSpec.err = ghtest.LoadSpec(modules) })
	dir, err := os.MkdirTemp("", "e2e") // short path: Unix sockets are created under it
	if sharedSpec.err != nil || err != nil {
		t.Fatal(sharedSpec.err, err)
	}
	config.Spec = sharedSpec.Spec
	environment, err := fixture.Start(BinaryPath, dir, config, files)
	if err != nil {
		t.Fatal(err)
	}
	h := &Harness{environment, t}
	t.Cleanup(func() {
		h.assertInvariants()
		environment.Close()
		os.RemoveAll(dir)
	})
	h.UseCommandAgent(PlanScript+FixScript+DoneScript, ApproveScript)
	return h
}

func (h *Harness) assertInvariants() {
	for _, violation := range h.GitHub.Violations() {
		h.t.Errorf("GitHub API spec violation: %s", violation)
	}
	for _, push := range h.GitHub.Requests(ghtest.IsPush) {
		for _, ref := range push.Refs {
			if !strings.HasPrefix(ref, "refs/afk/") && !strings.HasPrefix(ref, "refs/heads/afk/") && strings.HasSuffix(push.Actor, "[bot]") {
				h.t.Errorf("afk pushed to %s; expected only refs/afk/* and refs/heads/afk/*", ref)
			}
		}
	}
	for _, update := range h.GitHub.RefUpdates() {
		isTemporary := strings.HasPrefix(update.Ref, "refs/afk/saved/") || strings.HasPrefix(update.Ref, "refs/afk/unsigned/")
		if !update.FastForward && (update.New != "" || !isTemporary) && strings.HasSuffix(update.Actor, "[bot]") {
			h.t.Errorf("afk forced an update, or deleted a ref that is not temporary: %+v", update)
		}
	}
}

// SetEnv adds environment variables, such as AFK_MAX_ATTEMPTS=1, to later runs.
func (h *Harness) SetEnv(env ...string) { h.Env = append(h.Env, env...) }

// UseCommandAgent makes later runs use a command agent with one shell script per role.
func (h *Harness) UseCommandAgent(workScript, reviewScript string) {
	h.SetEnv("AFK_AGENT=command", fmt.Sprintf("AFK_AGENT_COMMAND=if [ \"$AFK_ROLE\" = review ]; then :\n%s\nelse :\n%s\nfi", reviewScript, workScript))
}

// UseAgentCLI makes later runs use the real claude or codex CLI, with a scripted model that runs each role's commands.
func (h *Harness) UseAgentCLI(name string, workCommands, reviewCommands []string) {
	steps := func(commands []string) (steps []modeltest.Step) {
		for _, command := range commands {
			steps = append(steps, modeltest.ShellStep(command))
		}
		return steps
	}
	h.StartModel(modeltest.NewRoleScript(fixture.ReviewPromptMarker, steps(workCommands), steps(reviewCommands)))
	h.SetEnv("AFK_AGENT="+name, "AFK_AGENT_COMMAND=")
}

// CreateIssue creates, as the maintainer, the labelled issue that FixScript resolves, and returns its number.
func (h *Harness) CreateIssue() int {
	return h.Maintainer.CreateIssue("Fix the greeting", "It says helo.", "afk")
}

// JobRun is a job with its captured output.
type JobRun struct {
	*fixture.Job
	t              testing.TB
	stdout, stderr bytes.Buffer

	// Set by Wait.
	ExitCode       int
	Stdout, Stderr string
}

// PrepareCommand returns an unstarted run, so that a test can modify its Cmd.
func (h *Harness) PrepareCommand(args ...string) *JobRun {
	h.t.Helper()
	job, err := h.NewJob(h.t.Context(), args...)
	if err != nil {
		h.t.Fatal(err)
	}
	run := &JobRun{Job: job, t: h.t}
	job.Stdout, job.Stderr = &run.stdout, &run.stderr
	return run
}

// WithEvent writes the event payload of an unstarted run. format is JSON with fmt verbs.
func (run *JobRun) WithEvent(format string, args ...any) *JobRun {
	run.t.Helper()
	if err := os.WriteFile(run.RunnerPath("event.json"), fmt.Appendf(nil, format, args...), 0o644); err != nil {
		run.t.Fatal(err)
	}
	return run
}

// RunCommand runs afk with args and waits for it to exit.
func (h *Harness) RunCommand(args ...string) *JobRun { return h.PrepareCommand(args...).Start().Wait() }

// Run runs `afk run` with flags and waits for it to exit.
func (h *Harness) Run(flags ...string) *JobRun {
	return h.RunCommand(append([]string{"run"}, flags...)...)
}

// Start starts the process without waiting for it.
func (run *JobRun) Start() *JobRun {
	run.t.Helper()
	if err := run.Cmd.Start(); err != nil {
		run.t.Fatal(err)
	}
	return run
}

// Wait waits for the process to exit, marks the workflow run completed and logs the output.
func (run *JobRun) Wait() *JobRun {
	_ = run.Cmd.Wait() // failures are reported through ExitCode
	run.MarkRunCompleted()
	run.ExitCode, run.Stdout, run.Stderr = run.ProcessState.ExitCode(), run.stdout.String(), run.stderr.String()
	run.t.Logf("%s: exit %d\n%s%s", run.Args[1:], run.ExitCode, text.Truncate(run.Stdout, 20000), text.Truncate(run.Stderr, 20000))
	return run
}

// RequireStatus fails the test immediately unless the run ended with status and the corresponding exit code.
func (run *JobRun) RequireStatus(status string) *JobRun {
	run.t.Helper()
	expectedCode := map[string]int{"failed": 1, "error": 2}[status]
	if got := run.ReadOutputs()["status"]; got != status || run.ExitCode != expectedCode {
		run.t.Fatalf("status, exit code = %q, %d; expected %q, %d", got, run.ExitCode, status, expectedCode)
	}
	return run
}

// EndsWithSentinel reports whether the last line of stdout is the completion sentinel.
func (run *JobRun) EndsWithSentinel() bool {
	return strings.HasSuffix("\n"+run.Stdout, "\n"+text.NoMoreTasksSentinel+"\n")
}

// ReadSummary returns the job summary.
func (run *JobRun) ReadSummary() string {
	data, _ := os.ReadFile(run.RunnerPath("summary")) // absent if the job was killed
	return string(data)
}

// RequireSinglePull returns the only pull request, and fails the test immediately unless there is exactly one.
func (h *Harness) RequireSinglePull() ghtest.Pull {
	h.t.Helper()
	pulls := h.GitHub.Pulls()
	if len(pulls) != 1 {
		h.t.Fatalf("pull request count = %d; expected 1", len(pulls))
	}
	return pulls[0]
}

// LastCommentBody returns the body of the newest comment on issue or pull request n.
func (h *Harness) LastCommentBody(n int) string {
	h.t.Helper()
	comments := h.GitHub.Issue(n).Comments
	if len(comments) == 0 {
		h.t.Fatalf("#%d has no comments; expected at least one", n)
	}
	return comments[len(comments)-1].Body
}

// AssertLabels asserts that issue n has exactly the expected labels, in any order.
func (h *Harness) AssertLabels(n int, expected ...string) {
	h.t.Helper()
	if got := h.GitHub.Issue(n).Labels; !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(expected))) {
		h.t.Errorf("labels of #%d = %q; expected %q", n, got, expected)
	}
}

// AssertContains asserts that text contains every substring.
func AssertContains(t testing.TB, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Errorf("expected substring %q in:\n%.6000s", substring, text)
		}
	}
}

// AssertNotContains asserts that text contains none of the substrings.
func AssertNotContains(t testing.TB, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if strings.Contains(text, substring) {
			t.Errorf("unexpected substring %q in:\n%.6000s", substring, text)
		}
	}
}
