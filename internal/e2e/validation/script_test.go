package validation_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// TestIterationOutcomeScripts runs the scripts in testdata: one per iteration outcome, including its recovery.
// Each starts with harness.SampleProject, no issue, and an agent that fixes the greeting. Commands:
//
//	USER file TITLE | comment N TEXT | label N | unlabel N | close N | merge N
//	                     USER is maintainer (write access) or outsider (no write access)
//	agent FILE           later runs use this script, which may call plan, fix, finish and pause
//	option NAME=VALUE    later runs get this variable
//	run STATUS [FLAG]... afk on a new runner, which must end with this status and its exit code
//	cancel STATUS        the same, cancelled once the agent calls pause
//	afk ARG...           any other command of afk's
//	show issue N | pull N | pulls | commit | file PATH
//
// The last four write to stdout.
func TestIterationOutcomeScripts(t *testing.T) {
	t.Parallel()
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, command := range map[string]func(scenario, []string){
		"maintainer": func(s scenario, args []string) { s.performUserAction(s.Maintainer, args) },
		"outsider":   func(s scenario, args []string) { s.performUserAction(s.GitHub.User("outsider"), args) },
		"agent":      scenario.setAgentScript,
		"option":     func(s scenario, args []string) { s.SetEnv(args...) },
		"run":        func(s scenario, args []string) { s.printLine(s.Run(args[1:]...).RequireStatus(args[0]).Stdout) },
		"cancel":     scenario.runAndCancel,
		"afk":        func(s scenario, args []string) { s.printLine(s.RunCommand(args...).Stdout) },
		"show":       scenario.printState,
	} {
		commands[name] = func(ts *testscript.TestScript, _ bool, args []string) {
			s := ts.Value(scenarioKey{}).(scenario)
			s.ts = ts
			command(s, args)
		}
	}
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: commands, Setup: func(env *testscript.Env) error {
		t := env.T().(testing.TB)
		s := scenario{Harness: harness.New(t, ghtest.Config{}, harness.SampleProject()), paused: make(chan struct{}, 1)}
		var option string
		option, s.pauseCommand = startAllowedServer(t, func(http.ResponseWriter, *http.Request) { s.paused <- struct{}{} })
		s.SetEnv(option)
		env.Values[scenarioKey{}] = s
		return nil
	}})
}

type scenarioKey struct{}

type scenario struct {
	*harness.Harness
	ts           *testscript.TestScript
	pauseCommand string
	paused       chan struct{}
}

func (s scenario) printLine(text string) { fmt.Fprintln(s.ts.Stdout(), text) }

func (s scenario) parseNumber(arg string) int {
	n, err := strconv.Atoi(arg)
	s.ts.Check(err)
	return n
}

func (s scenario) performUserAction(user ghtest.User, args []string) {
	switch args[0] {
	case "file":
		user.CreateIssue(args[1], "It says helo.", "afk")
	case "comment":
		user.AddComment(s.parseNumber(args[1]), args[2])
	case "label":
		user.AddLabels(s.parseNumber(args[1]), "afk")
	case "unlabel":
		user.RemoveLabels(s.parseNumber(args[1]), "afk")
	case "close":
		user.CloseIssue(s.parseNumber(args[1]))
	case "merge":
		s.ts.Check(user.MergePull(s.parseNumber(args[1])))
	default:
		s.ts.Fatalf("unknown user action %q", args[0])
	}
}

func (s scenario) setAgentScript(args []string) {
	shellFunctions := fmt.Sprintf("plan() {\n%s}\nfix() {\n%s}\nfinish() {\n%s}\npause() { %s; sleep 1h; }\n", harness.PlanScript, harness.FixScript, harness.DoneScript, s.pauseCommand)
	s.UseCommandAgent(shellFunctions+s.ts.ReadFile(args[0]), harness.ApproveScript)
}

func (s scenario) runAndCancel(args []string) {
	run, ended := s.PrepareCommand("run").Start(), make(chan struct{})
	go func() {
		select {
		case <-s.paused:
			_ = run.Process.Signal(os.Interrupt) // the run status verifies delivery
		case <-ended:
		}
	}()
	run.Wait()
	close(ended)
	s.printLine(run.RequireStatus(args[0]).Stdout)
}

func (s scenario) printState(args []string) {
	switch args[0] {
	case "issue":
		issue := s.GitHub.Issue(s.parseNumber(args[1]))
		s.printLine(fmt.Sprintf("open: %v\nlabels: %s\ncomments: %d", issue.Open, strings.Join(slices.Sorted(slices.Values(issue.Labels)), " "), len(issue.Comments)))
		if len(issue.Comments) > 0 {
			s.printLine(s.LastCommentBody(issue.Number))
		}
	case "pull":
		pull := s.GitHub.Pull(s.parseNumber(args[1]))
		s.printLine(fmt.Sprintf("draft: %v\n%s", pull.Draft, pull.Body))
	case "pulls":
		s.printLine(fmt.Sprintf("pulls: %d", len(s.GitHub.Pulls())))
	case "commit":
		s.printLine(readTipMessage(s.Harness))
	case "file":
		content, err := s.GitHub.ReadFile(workBranch, args[1])
		s.ts.Check(err)
		s.printLine(content)
	default:
		s.ts.Fatalf("unknown show target %q", args[0])
	}
}

// readTipMessage returns the commit message of the work branch's tip, or git's error output.
func readTipMessage(h *harness.Harness) string {
	out, _ := exec.Command("git", "--git-dir", h.GitHub.GitDir(), "log", "-1", "--format=%B", workBranch).CombinedOutput()
	return string(out)
}
