// Package backlog_test tests multi-issue runs: ordering, concurrency, budgets and exactly-once processing.
package backlog_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // these tests are mostly blocked on I/O; a command-line flag overrides this
	harness.RunTests(m)
}

// Agent scripts, each for one turn.
const (
	editScript    = harness.PlanScript + "date +%N >>\"work-$(git branch --show-current | tr -dc 0-9).txt\"\n"
	doneScript    = editScript + "afk agent done --summary 'It is done.'\n"
	partialScript = editScript + "afk agent done --summary 'It is begun.' --remaining 'The rest.'\n"
	askScript     = "afk agent ask 'Which greeting?'\n"
	giveUpScript  = "afk agent give-up --critique 'It is too hard.'\n"
	crashScript   = "echo 'out of cheese' >&2; exit 3\n"
)

// backlogFixture is a harness whose agent fetches its script from the test on each turn.
type backlogFixture struct {
	*harness.Harness
	t         *testing.T
	scriptURL string

	mu           sync.Mutex
	turnIssues   []int // the issue number of each turn, in order
	selectScript func(issue int) string
	agentBlocked chan struct{}
}

// newBacklogFixture omits the sandbox, which is slow to start and does not affect the queue.
func newBacklogFixture(t *testing.T) *backlogFixture {
	b := newSandboxedFixture(t)
	b.SetEnv("AFK_SANDBOX=off")
	return b
}

func newSandboxedFixture(t *testing.T) *backlogFixture {
	b := &backlogFixture{Harness: harness.New(t, ghtest.Config{}, harness.SampleProject()), t: t, agentBlocked: make(chan struct{}, 1)}
	server := httptest.NewServer(http.HandlerFunc(b.serveAgentScript))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	b.scriptURL = server.URL
	b.UseCommandAgent(`eval "$(curl -sS `+b.scriptURL+`/$(git branch --show-current))"`, harness.ApproveScript)
	b.SetEnv("AFK_REVIEW=false", "AFK_VERIFY=true", "AFK_ALLOW_PORTS="+b.scriptURL[strings.LastIndex(b.scriptURL, ":")+1:])
	b.setAgentScript(doneScript)
	return b
}

func (b *backlogFixture) serveAgentScript(w http.ResponseWriter, r *http.Request) {
	key, ok := task.ParseBranchKey(r.URL.Path[1:])
	if !ok {
		b.agentBlocked <- struct{}{}
		<-r.Context().Done()
		return
	}
	b.mu.Lock()
	b.turnIssues = append(b.turnIssues, key.IssueNumber())
	script := b.selectScript
	b.mu.Unlock()
	_, _ = io.WriteString(w, script(key.IssueNumber()))
}

func (b *backlogFixture) setAgentScriptFunc(script func(issue int) string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.selectScript = script
}

func (b *backlogFixture) setAgentScript(script string) {
	b.setAgentScriptFunc(func(int) string { return script })
}

// startBlockedRun starts a run and returns once its agent has edited a file and blocked indefinitely.
func (b *backlogFixture) startBlockedRun(flags ...string) *harness.JobRun {
	b.t.Helper()
	b.setAgentScript(editScript + "curl -s " + b.scriptURL + "/hold\n")
	run := b.PrepareCommand(append([]string{"run"}, flags...)...).Start()
	<-b.agentBlocked
	b.setAgentScript(doneScript)
	return run
}

// killRun simulates a lost runner. GitHub still reports the run as in progress.
func killRun(run *harness.JobRun) { _ = run.Process.Kill() }

func (b *backlogFixture) listTurnIssues() []int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.turnIssues)
}

func (b *backlogFixture) assertTurnIssues(issues ...int) {
	b.t.Helper()
	if got := b.listTurnIssues(); !slices.Equal(got, issues) {
		b.t.Errorf("issues by turn = %v; expected %v", got, issues)
	}
}

func (b *backlogFixture) createIssue(body string, labels ...string) int {
	return b.Maintainer.CreateIssue("Change it", body, append(labels, "afk")...)
}

func (b *backlogFixture) createIssues(count int) (numbers []int) {
	for range count {
		numbers = append(numbers, b.createIssue(""))
	}
	return numbers
}

func (b *backlogFixture) runConcurrently(jobCount int, flags ...string) []*harness.JobRun {
	runs := make([]*harness.JobRun, jobCount)
	for i := range runs {
		runs[i] = b.PrepareCommand(append([]string{"run"}, flags...)...)
	}
	var all sync.WaitGroup
	for _, run := range runs {
		all.Add(1)
		run.Start()
		go func() { defer all.Done(); run.Wait() }()
	}
	all.Wait()
	return runs
}

type queueEntry struct {
	Issue  int
	Ready  bool
	Reason string
}

func (b *backlogFixture) listQueue() (rows []queueEntry) {
	b.t.Helper()
	if err := json.Unmarshal([]byte(b.RunCommand("queue", "--json").Stdout), &rows); err != nil {
		b.t.Fatal(err)
	}
	return rows
}

func (b *backlogFixture) runGit(stdin string, args ...string) string {
	b.t.Helper()
	cmd := exec.Command("git", append([]string{"--git-dir", b.GitHub.GitDir(), "-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.Output()
	if err != nil {
		b.t.Fatalf("git %v: %v", args, err)
	}
	return strings.TrimSpace(string(out))
}

func (b *backlogFixture) commitFileToRef(ref, file, content string) string {
	args := []string{"commit-tree", "-m", "Edit by hand", b.runGit(fmt.Sprintf("100644 blob %s\t%s\n", b.runGit(content, "hash-object", "-w", "--stdin"), file), "mktree")}
	if parent := b.resolveRef(ref); parent != "" {
		args = append(args, "-p", parent)
	}
	commit := b.runGit("", args...)
	b.runGit("", "update-ref", ref, commit)
	return commit
}

func (b *backlogFixture) resolveRef(ref string) string {
	return b.runGit("", "for-each-ref", "--format=%(objectname)", ref)
}

const ledgerRef = "refs/afk/ledger"

func readJSON[T any](b *backlogFixture, revision, file string) (value T) {
	b.t.Helper()
	data, err := b.GitHub.ReadFile(revision, file)
	if err == nil {
		err = json.Unmarshal([]byte(data), &value)
	}
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

func (b *backlogFixture) readLedger() task.Ledger {
	return readJSON[task.Ledger](b, ledgerRef, "ledger.json")
}

// editLedger commits a modified ledger, for example to simulate elapsed time.
func (b *backlogFixture) editLedger(change func(*task.Ledger)) {
	stored := struct {
		Version int `json:"version"`
		task.Ledger
	}{1, b.readLedger()}
	change(&stored.Ledger)
	data, _ := json.Marshal(stored)
	b.commitFileToRef(ledgerRef, "ledger.json", string(data))
}

func (b *backlogFixture) assertNoLeases() {
	b.t.Helper()
	if leases := b.readLedger().Leases; len(leases) > 0 {
		b.t.Errorf("leases = %+v; expected none", leases)
	}
}

func (b *backlogFixture) countWrites() int { return len(b.GitHub.Requests(ghtest.IsWrite)) }

func (b *backlogFixture) assertIdle(flags ...string) {
	b.t.Helper()
	before := b.countWrites()
	if run := b.Run(flags...).RequireStatus("idle"); !run.EndsWithSentinel() || b.countWrites() != before {
		b.t.Errorf("finished = %v, writes = %v; expected true and no writes", run.EndsWithSentinel(), b.GitHub.Requests(ghtest.IsWrite)[before:])
	}
}

func (b *backlogFixture) listMarkedComments(n int, markerPrefix string) []ghtest.Comment {
	return slices.DeleteFunc(b.GitHub.Issue(n).Comments, func(c ghtest.Comment) bool { return !strings.HasPrefix(c.Body, "<!-- afk:"+markerPrefix) })
}

func (b *backlogFixture) assertPullReady(n int) {
	b.t.Helper()
	pull := b.RequireSinglePull()
	if pull.Draft || !slices.Equal(pull.Reviewers, []string{"maintainer"}) || len(b.listMarkedComments(n, "log")) != 1 {
		b.t.Errorf("%d log comments, pull request = %+v; expected 1, and a ready pull request with the maintainer as reviewer", len(b.listMarkedComments(n, "log")), pull)
	}
	b.AssertLabels(n, "afk", "afk:review")
	b.AssertLabels(pull.Number, "afk:review")
}

func (b *backlogFixture) assertWorkPushed(n int) {
	b.t.Helper()
	if _, err := b.GitHub.ReadFile(fmt.Sprintf("afk/%d-change-it", n), fmt.Sprintf("work-%d.txt", n)); err != nil {
		b.t.Errorf("work file is missing from the branch: %v", err)
	}
}
