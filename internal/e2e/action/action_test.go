package action_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func TestActionOpensPullWithClaudeCode(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"job token": nil, "GitHub App": {"--app"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, actor := newActionFixture(t, flags...), "github-actions[bot]"
			secrets := []string{fixture.ModelKey, f.GitHub.Token}
			if flags != nil {
				app := f.GitHub.AddApp("helper")
				f.actFlags = []string{"--var", fmt.Sprint("AFK_APP_ID=", app.ID), "-s", "AFK_APP_PRIVATE_KEY=" + string(app.PrivateKey)}
				f.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.ForbidActionsPulls = true })
				actor, secrets = "helper[bot]", append(secrets, strings.Split(string(app.PrivateKey), "\n")[1])
			}
			f.UseAgentCLI("claude", []string{harness.PlanScript, harness.FixScript, harness.DoneScript}, []string{harness.ApproveScript})
			f.addInputs("model-url: " + f.Model.URL)
			n := f.CreateIssue()
			before := len(f.GitHub.Requests(ghtest.IsWrite))

			j := f.sendEvent(newLabeledEvent(f.GitHub.Issue(n), "afk")).requireStatus("pr")

			pull := f.RequireSinglePull()
			if greeting, _ := f.GitHub.ReadFile(pull.Branch, "greet.sh"); pull.Draft || !strings.Contains(greeting, "hello") {
				t.Errorf("greet.sh = %q, pull request = %+v; expected hello in a ready pull request", greeting, pull)
			}
			harness.AssertContains(t, f.LastCommentBody(n), "#2", "Total Decisions")
			for _, request := range f.GitHub.Requests(ghtest.IsWrite)[before:] {
				if request.Actor != actor {
					t.Errorf("%s: actor = %q; expected %q", request, request.Actor, actor)
				}
			}
			outputs := maps.Clone(j.outputs)
			delete(outputs, "log-path")
			delete(outputs, "cost-usd")
			if diff := cmp.Diff(map[string]string{
				"status": "pr", "issue": "1", "pull-request": "2", "pull-request-url": f.GitHub.URL + "/" + repositoryName + "/pull/2",
				"branch": pull.Branch, "remaining": "0",
			}, outputs); diff != "" {
				t.Errorf("outputs (-expected +got):\n%s", diff)
			}
			if cost, _ := strconv.ParseFloat(j.outputs["cost-usd"], 64); cost <= 0 {
				t.Errorf("cost-usd = %q; expected a positive value", j.outputs["cost-usd"])
			}
			harness.AssertContains(t, j.log, "log-path: #", "<promise>NO MORE TASKS</promise>")
			harness.AssertNotContains(t, j.log, secrets...)
			harness.AssertNotContains(t, j.log, "\x1b[K") // act allocates a terminal, where a status line would corrupt workflow commands
		})
	}
}

// GitHub's runner passes every `with` key to a composite action, but act passes only declared inputs,
// so this test declares the misspelled one.
func TestActionRejectsUnknownInput(t *testing.T) {
	t.Parallel()
	f := newActionFixture(t)
	path := filepath.Join(f.actionDir, "action.yml")
	manifest, err := os.ReadFile(path)
	requireNoError(t, err)
	writeFile(t, path, strings.Replace(string(manifest), "\ninputs:\n", "\ninputs:\n  max-atempts: { description: x }\n", 1), 0o644)
	f.addInputs("max-atempts: 1")
	n := f.CreateIssue()
	before := len(f.GitHub.Requests())

	j := f.sendEvent(newLabeledEvent(f.GitHub.Issue(n), "afk")).requireStatus("error")

	harness.AssertContains(t, j.log, `unknown option "max-atempts"`, "max-attempts")
	if requests := f.GitHub.Requests()[before:]; len(requests) > 0 {
		t.Errorf("requests = %v; expected none after an invalid input", requests)
	}
}

// specialCharacters would break or execute if an input were interpolated into a script.
const specialCharacters = `it's "quoted", $HOME, $(false), ` + "`false`" + `, \n, 100% é

  and indented`

// lifecycleAgentScript handles each kind of feedback. Its first change writes specialCharacters,
// to verify that the input arrived unmodified.
const lifecycleAgentScript = `if [ "$AFK_ROLE" = review ]; then
` + harness.ApproveScript + `exit; fi
` + harness.PlanScript + `if grep -q '^<<<<<<<' greet.sh; then
  printf '# Greets.\necho hello "$1"\n' >greet.sh
elif grep -q 'CHANGELOG is missing' "$AFK_PROMPT_FILE"; then
  echo 'Spell hello properly.' >CHANGELOG
elif grep -q 'Please test a name too' "$AFK_PROMPT_FILE"; then
  echo 'sh greet.sh Ada | grep -q "hello Ada"' >tests/hello_name_test.sh
else
` + harness.FixScript + "cat >odd.txt <<'END'\n" + specialCharacters + "\nEND\nfi\n" + harness.DoneScript

func TestActionHandlesLifecycleFromLabelToReward(t *testing.T) {
	t.Parallel()
	f := newActionFixture(t, "--agent", "command", "--agent-command", lifecycleAgentScript)
	assertBranchFileContains := func(path, expected string) {
		t.Helper()
		content, err := f.GitHub.ReadFile(f.RequireSinglePull().Branch, path)
		requireNoError(t, err)
		harness.AssertContains(t, content, expected)
	}
	assertNoJobStarted := func(e webhookEvent) {
		t.Helper()
		if f.sendEvent(e).started {
			t.Errorf("afk's own %s started a job", e.name)
		}
	}

	n := f.CreateIssue()
	f.sendEvent(newLabeledEvent(f.GitHub.Issue(n), "afk")).requireStatus("pr")
	assertBranchFileContains("odd.txt", specialCharacters+"\n")
	assertNoJobStarted(newCommentEvent(f.GitHub.Issue(n), f.LastCommentBody(n)))
	pull := f.RequireSinglePull()

	f.Maintainer.AddReview(pull.Number, "CHANGES_REQUESTED", "", ghtest.InlineComment{Path: "greet.sh", Line: 1, Body: "Please test a name too."})
	f.sendEvent(newReviewEvent(f.RequireSinglePull(), repositoryName, "maintainer")).requireStatus("pr")
	assertBranchFileContains("tests/hello_name_test.sh", "hello Ada")
	thread := f.RequireSinglePull().Threads[0].Comments
	if len(thread) != 2 {
		t.Fatalf("thread = %+v; expected one reply", thread)
	}
	assertNoJobStarted(newReviewEvent(f.RequireSinglePull(), repositoryName, thread[1].Author))

	f.GitHub.AddCheck(ghtest.Check{Commit: pull.Branch, Workflow: "CI", Name: "test", State: "failure", Log: "error: CHANGELOG is missing\n"})
	f.sendEvent(newWorkflowRunEvent("CI", repositoryName, pull.Branch, "failure")).requireStatus("pr")
	assertBranchFileContains("CHANGELOG", "hello")

	f.Maintainer.CommitFiles("main", "Explain the script", map[string]string{"greet.sh": "# Greets.\necho helo \"$1\" # sic\n"})
	f.sendEvent(newScheduleEvent()).requireStatus("pr")
	assertBranchFileContains("greet.sh", "# Greets.\necho hello")

	requireNoError(t, f.Maintainer.MergePull(pull.Number))
	if f.GitHub.Issue(n).Open {
		t.Fatal("the merge did not close the issue")
	}
	f.sendEvent(newClosedEvent(f.GitHub.Issue(n))).requireStatus("idle")
	f.AssertLabels(n, "afk")
	f.AssertLabels(pull.Number)
	harness.AssertContains(t, f.RunCommand("memory", "export").Stdout, `"outcome":"merged"`, `"reward":0.95`, "Please test a name too")
}
