package backlog_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/harness"
)

var (
	seedCount = flag.Int("seeds", 2, "number of simulations to run")
	firstSeed = flag.Int("first-seed", 1, "seed of the first simulation")
)

const (
	day               = 24 * time.Hour
	simulatedDuration = 30 * day

	maxParallel    = 2
	issueBudgetUSD = 4
	dailyBudgetUSD = 8
	callUSD        = 0.75 // the list price of callUsage
)

var callUsage = modeltest.Usage{Output: 50_000}

// callModelScript calls the model for the issue whose body is in the agent's prompt, and exits if the call fails.
const callModelScript = `curl -fsS "$ANTHROPIC_BASE_URL/v1/messages" -d '{"model":"claude-sonnet-4-5","messages":[{"role":"user","content":"'` +
	`$(grep -om1 'issue-index-[0-9]*' "$AFK_PROMPT_FILE")'"}]}' || exit 1` + "\n"

// simulation is a random sequence of user actions, faults and jobs. The seed determines the
// choices, but not the interleaving of concurrent requests. Its clock is the fake GitHub's.
type simulation struct {
	*backlogFixture
	startedAt time.Time

	stateMu      sync.Mutex // guards the rest; the test holds it except while jobs run
	rand         *rand.Rand
	events       []string
	issues       []*simulatedIssue
	maxOpenPulls int
	isDraining   bool // users and faults have stopped, and the agent always finishes
	step         simulationStep
	calls        []time.Time // when the model served each paid call

	leakCommit     string         // is on the base, until the next force-push
	removedCommits map[string]int // the number of ref updates that preceded each removal

	checkedUpdateCount int
	ledger             task.Ledger // as of the last checked update
}

// simulationStep is the state of one group of concurrent jobs.
type simulationStep struct {
	index      int
	jobs       []*harness.JobRun
	onTurn     func()
	onCall     func() (response modeltest.Step, isServed bool)
	renewals   []*simulatedIssue // a job that has started spends the budget that it started with
	hasStarted bool

	lastCallIssue *simulatedIssue
	wasSignalled  bool
}

// simulatedIssue is what the simulation knows of an issue, independently of afk's records.
type simulatedIssue struct {
	number           int
	spentUSD         float64        // since a maintainer last acted
	editSteps        map[string]int // the step in which the agent created each file
	pushedEdits      map[string]bool
	discardedAtStep  int  // edits up to this step were given up, or belong to a pull request that has ended
	isRestartPending bool // it was labelled after its last pull request ended
	mayBeFailing     bool
}

func TestSimulatedMonthPreservesInvariants(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s := newSimulation(t, seed)
			s.stateMu.Lock()
			defer s.stateMu.Unlock()
			for range 3 {
				s.openIssue()
			}
			for s.getElapsed() < simulatedDuration {
				for range 1 + s.rand.IntN(2) {
					s.performUserAction()
				}
				s.runRandomJobs()
				// Short gaps fall within a lease, a backoff or the daily budget's window.
				s.advanceClock(pickRandom(s, 2*time.Minute, 20*time.Minute, 3*time.Hour, 20*time.Hour, 4*day, 7*day))
			}
			s.drainQueue()
			s.assertFinalState()
		})
	}
}

func newSimulation(t *testing.T, seed int) *simulation {
	s := &simulation{rand: rand.New(rand.NewPCG(uint64(seed), 0)), maxOpenPulls: 4, removedCommits: map[string]int{}}
	t.Cleanup(func() { // registered first, so that it follows the harness's assertion that no forbidden ref moved
		if t.Failed() {
			t.Logf("seed %d failed; repeat it with `make soak FIRST_SEED=%[1]d SEEDS=1`. Event log:\n%s", seed, strings.Join(s.events, "\n"))
		}
	})
	s.backlogFixture = newBacklogFixture(t)
	s.startedAt = s.GitHub.Now()
	s.StartModel(s.serveModelCall)
	s.setAgentScriptFunc(s.selectAgentScript)
	s.UseCommandAgent(`eval "$(curl -sS `+s.scriptURL+`/$(git branch --show-current))"`, callModelScript+harness.ApproveScript)
	s.SetEnv("AFK_REVIEW=true", "AFK_MAX_ATTEMPTS=1", fmt.Sprint("AFK_MAX_PARALLEL=", maxParallel),
		fmt.Sprint("AFK_MAX_BUDGET_USD=", issueBudgetUSD), fmt.Sprint("AFK_DAILY_BUDGET_USD=", dailyBudgetUSD))
	return s
}

func pickRandom[T any](s *simulation, choices ...T) T { return choices[s.rand.IntN(len(choices))] }

func (s *simulation) getElapsed() time.Duration { return s.GitHub.Now().Sub(s.startedAt) }

func (s *simulation) logEvent(format string, args ...any) {
	elapsed := s.getElapsed()
	event := fmt.Sprintf("day %2d %s  ", elapsed/day, time.Time{}.Add(elapsed).Format("15:04")) + fmt.Sprintf(format, args...)
	s.events = append(s.events, event)
	s.t.Log(event) // between the jobs' output
}

func (s *simulation) reportViolation(format string, args ...any) {
	s.logEvent("VIOLATION: "+format, args...)
	s.t.Fail()
}

func (s *simulation) findIssue(number int) *simulatedIssue {
	for _, issue := range s.issues {
		if issue.number == number {
			return issue
		}
	}
	panic(fmt.Sprintf("#%d is not a simulated issue", number))
}

// advanceClock moves GitHub's clock forward. afk uses the real clock, so the timestamps that it compares with that move back.
func (s *simulation) advanceClock(elapsed time.Duration) {
	s.GitHub.ShiftClock(elapsed)
	if s.resolveRef(ledgerRef) == "" {
		return
	}
	s.editLedger(func(ledger *task.Ledger) {
		for key, lease := range ledger.Leases {
			lease.AcquiredAt, lease.ExpiresAt = lease.AcquiredAt.Add(-elapsed), lease.ExpiresAt.Add(-elapsed)
			ledger.Leases[key] = lease
		}
		for key, failure := range ledger.Failures {
			failure.At = failure.At.Add(-elapsed)
			ledger.Failures[key] = failure
		}
		for i, charge := range ledger.Charges {
			ledger.Charges[i].At = charge.At.Add(-elapsed)
		}
	})
	for _, issue := range s.issues {
		issue.mayBeFailing = issue.mayBeFailing && s.backdateFailure(issue.number, elapsed)
	}
}

// runJobs runs jobCount concurrent jobs as one step, checks the invariants, and returns the jobs.
func (s *simulation) runJobs(jobCount int, flags ...string) []*harness.JobRun {
	s.step.index++
	s.step.hasStarted = true
	for range jobCount {
		s.step.jobs = append(s.step.jobs, s.PrepareCommand(append([]string{"run", "--max-open-prs", fmt.Sprint(s.maxOpenPulls)}, flags...)...).Start())
	}
	jobs := s.step.jobs
	s.stateMu.Unlock()
	var waiting sync.WaitGroup
	for _, job := range jobs {
		waiting.Go(func() { job.Wait() })
	}
	waiting.Wait()
	s.stateMu.Lock()
	for _, job := range jobs {
		outputs := job.ReadOutputs()
		s.logEvent("run %d: exit code %d, status %q, issue %q", job.RunID, job.ExitCode, outputs["status"], outputs["issue"])
		if job.EndsWithSentinel() && outputs["status"] == "error" {
			s.reportViolation("run %d reported both an error and that no task is left", job.RunID)
		}
		_ = os.RemoveAll(job.RunnerPath("temp")) // a killed job leaves its checkouts
	}
	s.checkRefUpdates()
	s.assertEditsRetained()
	s.exemptCallInFlight()
	for _, issue := range s.step.renewals {
		issue.spentUSD = 0
	}
	s.step = simulationStep{index: s.step.index + 1}
	return jobs
}

// selectAgentScript returns a worker's turn. Each turn that edits creates a file with a unique name.
func (s *simulation) selectAgentScript(number int) string {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	issue := s.findIssue(number)
	if s.readLedger().Leases[task.IssueKey(number)].BudgetUSD == 0 {
		s.reportViolation("the agent ran on #%d without a lease", number)
	}
	if onTurn := s.step.onTurn; onTurn != nil {
		s.step.onTurn = nil
		onTurn()
	}
	ending, callCount := "done", 1
	if !s.isDraining {
		ending = pickRandom(s, "done", "done", "done", "done", "done", "done", "partial", "partial", "partial", "ask", "give up", "crash")
		callCount = pickRandom(s, 1, 1, 2, 3, 7)
	}
	if ending == "give up" {
		issue.discardedAtStep = s.step.index
	}
	file := fmt.Sprintf("edit-%d-%d.txt", number, len(issue.editSteps))
	issue.editSteps[file] = s.step.index
	s.logEvent("#%d: the agent creates %s, makes %d calls and ends with %q", number, file, callCount, ending)
	return fmt.Sprintf("afk agent plan --goal 'Change it' --criterion 'It is changed' --approach '%x' --task 'Edit'\n", s.rand.Uint64()) +
		fmt.Sprintf("echo %[1]s | tee %[1]s >>work-%d.txt; sed -i '/^[<=>|]\\{7\\}/d' work-%[2]d.txt\n", file, number) + // resolves conflicts
		strings.Repeat(callModelScript, callCount) + map[string]string{
		"done": "afk agent done --summary 'It is done.'\n", "partial": "afk agent done --summary 'It is begun.' --remaining 'The rest.'\n",
		"ask": askScript, "give up": giveUpScript, "crash": crashScript,
	}[ending]
}

func (s *simulation) serveModelCall(r modeltest.Request) modeltest.Step {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	var index int
	if _, err := fmt.Sscanf(r.Prompt, "issue-index-%d", &index); err != nil {
		s.reportViolation("the model's prompt %q names no issue", r.Prompt)
	}
	if s.step.onCall != nil {
		if response, isServed := s.step.onCall(); !isServed {
			return response
		}
	}
	s.chargeModelCall(s.issues[index])
	return modeltest.Step{Text: "Fine.", Usage: callUsage}
}

// drainQueue restores each withdrawn issue, and runs one loop a day without faults until a run changes nothing.
func (s *simulation) drainQueue() {
	s.logEvent("users and faults stop")
	s.isDraining, s.maxOpenPulls = true, len(s.issues)
	for _, issue := range s.issues {
		s.restoreIssue(issue)
	}
	for range len(s.issues) + task.MaxConsecutiveErrors {
		s.advanceClock(day + time.Hour)
		writeCount := s.countWrites()
		if job := s.runJobs(1, "--loop")[0]; job.EndsWithSentinel() && s.countWrites() == writeCount {
			return
		}
	}
	s.reportViolation("the queue did not become idle")
}
