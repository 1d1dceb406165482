// Package live_test checks afk's assumptions about GitHub. `make live` runs against a
// scratch repository on GitHub; `make test` runs the same checks against the fake.
package live_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

var liveMode = flag.Bool("live", false, "use the repository that AFK_LIVE_REPOSITORY names, and a real model")

func TestMain(m *testing.M) { harness.RunTests(m) }

// liveCheck tests one assumption. It is skipped if a prerequisite is not met.
type liveCheck struct {
	name          string
	run           func(*testing.T, *scratchRepository)
	prerequisites []prerequisite
}

type prerequisite struct {
	description string
	isMet       func(*scratchRepository) bool
}

func newEnvPrerequisite(name string) prerequisite {
	return prerequisite{name, func(s *scratchRepository) bool { return s.lookupEnv(name) != "" }}
}

var (
	requiresJobToken          = prerequisite{"a job's token", func(s *scratchRepository) bool { return s.viewer.IsBot }}
	requiresPrivateRepository = prerequisite{"a private repository", func(s *scratchRepository) bool { return s.repository.Private }}
	requiresPullsAllowed      = prerequisite{"pull requests to be allowed", func(s *scratchRepository) bool { return s.lookupEnv("AFK_LIVE_PULLS_FORBIDDEN") == "" }}
)

var liveChecks = []liveCheck{
	{"maximum-length titles, bodies and labels are accepted", checkMaxTextLengths, nil},
	{"adding a missing label creates it", checkAddLabelsCreatesLabel, nil},
	{"label lookup is case-insensitive", checkLabelsCaseInsensitive, nil},
	{"the edit history has the full text of each revision", checkEditHistoryHasFullText, nil},
	{"a digest has the most recent label events and comments", checkDigestHasRecentHistory, nil},
	{"an issue form's label has no actor with write access", checkFormLabelLacksWriteAccess, []prerequisite{newEnvPrerequisite("AFK_LIVE_FORM_ISSUE")}},
	{"the token can read write access", newWriteAccessCheck("AFK_LIVE_WRITER"), []prerequisite{newEnvPrerequisite("AFK_LIVE_WRITER")}},
	{"the job's token can read write access granted by a team", newWriteAccessCheck("AFK_LIVE_TEAM_WRITER"), []prerequisite{requiresJobToken, newEnvPrerequisite("AFK_LIVE_TEAM_WRITER")}},
	{"a private attachment can be downloaded", checkAttachmentDownload, []prerequisite{requiresPrivateRepository, newEnvPrerequisite("AFK_LIVE_PICTURE_ISSUE")}},
	{"pushes to afk's refs are atomic", checkAtomicPush, nil},
	{"an API commit is signed only for a bot, and can be fetched", checkAPICommitIsFetchable, nil},
	{"the job's token cannot push a workflow", checkWorkflowPushRejected, []prerequisite{requiresJobToken}},
	{"a draft opens and can be made ready", checkDraftPulls, []prerequisite{requiresPullsAllowed}},
	{"the job's token reads checks, runs and logs", checkCIResultsReadable, []prerequisite{requiresJobToken, requiresPullsAllowed, newEnvPrerequisite("GITHUB_RUN_ID")}},
	{"the setting that forbids pull requests is recognised", checkForbiddenPullError, []prerequisite{requiresJobToken, newEnvPrerequisite("AFK_LIVE_PULLS_FORBIDDEN")}},
	{"an issue becomes a pull request", checkIssueToPullRequest, []prerequisite{requiresPullsAllowed}},
}

// runLiveChecks returns the unmet prerequisites of each skipped check, by check name.
func runLiveChecks(t *testing.T, environ []string) (unchecked map[string]string) {
	s, err := connectToRepository(t, environ)
	if err != nil {
		t.Fatal(err)
	}
	unchecked = map[string]string{}
	for _, f := range liveChecks {
		var missing []string
		for _, n := range f.prerequisites {
			if !n.isMet(s) {
				missing = append(missing, n.description)
			}
		}
		if missing == nil {
			t.Run(f.name, func(t *testing.T) { f.run(t, s) })
			continue
		}
		unchecked[f.name] = strings.Join(missing, " and ")
		t.Logf("UNCHECKED: %s. It requires %s.", f.name, unchecked[f.name])
	}
	return unchecked
}

func TestLive(t *testing.T) {
	if *liveMode {
		runLiveChecks(t, os.Environ())
		return
	}
	t.Run("in a job", func(t *testing.T) {
		t.Parallel()
		if _, environ := newFakeScratchRepository(t); len(runLiveChecks(t, environ)) != 1 {
			t.Error("expected only the check for forbidden pull requests to be skipped")
		}
	})
	t.Run("in a job that may not open pull requests", func(t *testing.T) {
		t.Parallel()
		r, environ := newFakeScratchRepository(t)
		r.GitHub.UpdateSettings(func(s *ghtest.Settings) { s.ForbidActionsPulls = true })
		runLiveChecks(t, append(environ, "AFK_LIVE_PULLS_FORBIDDEN=1"))
	})
	t.Run("with a personal token", func(t *testing.T) {
		t.Parallel()
		r, environ := newFakeScratchRepository(t)
		runLiveChecks(t, append(environ, "AFK_LIVE_TOKEN="+r.Maintainer.CreateToken(0)))
	})
}

// newFakeScratchRepository configures a fake GitHub as docs/live.md describes.
func newFakeScratchRepository(t *testing.T) (*harness.Harness, []string) {
	r := harness.New(t, ghtest.Config{Private: true}, map[string]string{scratchMarkerFile: ""})
	r.UseCommandAgent(harness.PlanScript+"echo hello >"+greetingFile+"\nafk agent done --summary 'Added the file.'", harness.ApproveScript)
	r.GitHub.UpdateSettings(func(s *ghtest.Settings) {
		s.RejectWorkflowChanges = true
		s.JobPermissions = map[string]string{"contents": "write", "issues": "write", "pull-requests": "write", "checks": "read", "statuses": "read", "actions": "read"}
	})
	r.GitHub.User("teammate").GrantRole("write")
	run := r.GitHub.SetRun(ghtest.WorkflowRun{Workflow: "live", Event: "workflow_dispatch", State: "in_progress"})
	r.GitHub.AddCheck(ghtest.Check{Name: "action", RunID: run, State: "success", Log: "done\n"})
	imageURL := r.GitHub.AddAttachment([]byte("\x89PNG\r\n\x1a\n"))
	return r, append(r.Env,
		"AFK_LIVE_REPOSITORY="+r.GitHub.FullName(), "AFK_LIVE_TOKEN="+r.GitHub.Token, fmt.Sprint("GITHUB_RUN_ID=", run),
		"AFK_LIVE_WRITER=maintainer", "AFK_LIVE_TEAM_WRITER=teammate",
		fmt.Sprint("AFK_LIVE_PICTURE_ISSUE=", r.Maintainer.CreateIssue("A picture", "![it]("+imageURL+")")),
		fmt.Sprint("AFK_LIVE_FORM_ISSUE=", r.GitHub.User("visitor").GrantRole("read").CreateIssue("From a form", "Hello", "bug")))
}

func TestConnectRequiresScratchRepository(t *testing.T) {
	r := harness.New(t, ghtest.Config{}, harness.SampleProject()) // r.Env sets GITHUB_REPOSITORY and GITHUB_TOKEN, as in a job
	name, token := "AFK_LIVE_REPOSITORY="+r.GitHub.FullName(), "AFK_LIVE_TOKEN="+r.GitHub.Token
	for _, c := range []struct {
		env           []string
		expectedError string
		allowsReads   bool
	}{
		{[]string{token}, "set AFK_LIVE_REPOSITORY", false},
		{[]string{name}, "set AFK_LIVE_TOKEN", false},
		{[]string{name, token}, "has no file " + scratchMarkerFile, true},
	} {
		_, err := connectToRepository(t, append(r.Env, c.env...))
		harness.AssertContains(t, fmt.Sprint(err), c.expectedError)
		if len(r.GitHub.Requests(ghtest.IsWrite)) > 0 || !c.allowsReads && len(r.GitHub.Requests()) > 0 {
			t.Errorf("unexpected requests before error %q: %v", c.expectedError, r.GitHub.Requests())
		}
	}
}
