package gh

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

func TestHasRunEnded(t *testing.T) {
	h := newHarness(t)
	ended := func(id int64, attempt int) bool {
		got, err := h.client.HasRunEnded(h.ctx, id, attempt)
		requireNoError(t, err)
		return got
	}
	h.createBranch("afk/1")
	id := h.SetRun(ghtest.WorkflowRun{State: "in_progress"})
	assertEqual(t, []bool{ended(id, 1), ended(id+1000, 1)}, []bool{false, false})
	h.SetRun(ghtest.WorkflowRun{ID: id, State: "cancelled"})
	assertEqual(t, ended(id, 1), true)
	h.SetRun(ghtest.WorkflowRun{ID: id, Attempt: 2, State: "in_progress"})
	assertEqual(t, []bool{ended(id, 1), ended(id, 2)}, []bool{true, false})
}

func TestDownloadJobLog(t *testing.T) {
	h := newHarness(t)
	h.createBranch("afk/1")
	expected := strings.Repeat("a line of the log\n", 100_000)
	job := h.AddCheck(ghtest.Check{Name: "test", State: "failure", Workflow: "CI", Log: expected})
	h.FailRequests(isDownload, 1, ghtest.FaultResponse{Status: 503})
	var got strings.Builder
	requireNoError(t, h.client.DownloadJobLog(h.ctx, job, &got))
	assertEqual(t, got.String() == expected, true)
	h.assertAnonymousDownloads(2)

	h.FailRequests(isDownload, 1, ghtest.FaultResponse{Status: 403})
	err := h.client.DownloadJobLog(h.ctx, job, &got)
	requireError(t, err, nil, "403")
	assertEqual(t, strings.Contains(err.Error(), "jwt"), false)

	expired := h.AddCheck(ghtest.Check{Name: "old", State: "failure", Workflow: "CI"})
	requireError(t, h.client.DownloadJobLog(h.ctx, expired, &got), issues.ErrNotFound)
}

type byteCounter int

func (n *byteCounter) Write(p []byte) (int, error) { *n += byteCounter(len(p)); return len(p), nil }

func TestDownloadJobLogTruncatesAtLimit(t *testing.T) {
	h := newHarness(t)
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		block := make([]byte, 1<<20)
		for range maxLogBytes/len(block) + 1 {
			_, _ = w.Write(block)
		}
	}))
	defer storage.Close()
	h.FailRequests(ghtest.AnyRequest, 1, newRedirect(302, storage.URL))
	var got byteCounter
	requireNoError(t, h.client.DownloadJobLog(h.ctx, 1, &got))
	assertEqual(t, got, maxLogBytes)
	h.assertLogged("truncated at 256 MiB")
}

func TestCreateSignedCommit(t *testing.T) {
	h := newHarness(t)
	out, err := exec.Command("git", "--git-dir", h.GitDir(), "rev-parse", h.createBranch("afk/1")+"^{tree}").Output()
	requireNoError(t, err)
	tree, parents := strings.TrimSpace(string(out)), []string{h.BranchTip("main"), h.BranchTip("afk/1")}
	sha, err := h.client.CreateSignedCommit(h.ctx, "Merge", tree, parents)
	requireNoError(t, err)
	assertEqual(t, h.IsVerified(sha), true)

	for _, created := range [][3]string{{"other", parents[0], parents[1]}, {tree, parents[1], parents[0]}} {
		h.FailRequests(ghtest.IsWrite, 1, ghtest.FaultResponse{Status: 201, Body: fmt.Sprintf(
			`{"tree": {"sha": %q}, "parents": [{"sha": %q}, {"sha": %q}], "verification": {"verified": true}}`, created[0], created[1], created[2])})
		_, err = h.client.CreateSignedCommit(h.ctx, "Merge", tree, parents)
		requireError(t, err, nil, "does not match the validated tree")
	}

	h.reconnectClient(func(c *Config) { c.Token = h.alice.CreateToken(0) })
	_, err = h.client.CreateSignedCommit(h.ctx, "By a person", tree, parents)
	requireError(t, err, nil, "did not sign", "sign-commits")
}

func TestListBranchRules(t *testing.T) {
	h := newHarness(t)
	h.UpdateSettings(func(s *ghtest.Settings) {
		s.Rules = []ghtest.Rule{{Type: "required_signatures", BranchPattern: "afk/**"}, {Type: "deletion", BranchPattern: "main"}, {Type: "merge_queue"}, {Type: "merge_queue"}}
	})
	got, err := h.client.ListBranchRules(h.ctx, "afk/1-fix")
	requireNoError(t, err)
	assertEqual(t, got, []string{"merge_queue", "required_signatures"})

	h.FailRequests(ghtest.AnyRequest, 1, ghtest.RESTError(403, "Upgrade to GitHub Pro or make this repository public to enable this feature."))
	got, err = h.client.ListBranchRules(h.ctx, "main")
	requireNoError(t, err)
	assertEqual(t, len(got), 0)
}

func TestCanPushAndCanActionsOpenPulls(t *testing.T) {
	h := newHarness(t)
	formatResult := func(allowed, known bool, err error) string {
		t.Helper()
		requireNoError(t, err)
		return map[[2]bool]string{{true, true}: "yes", {false, true}: "no", {false, false}: "unknown"}[[2]bool{allowed, known}]
	}
	assertEqual(t, formatResult(h.client.CanActionsOpenPulls(h.ctx)), "unknown")
	assertEqual(t, formatResult(h.client.CanPush(h.ctx)), "yes")
	h.setJobPermissions(map[string]string{"contents": "read"})
	assertEqual(t, formatResult(h.client.CanPush(h.ctx)), "no")
	h.FailRequests(ghtest.AnyRequest, 1, ghtest.FaultResponse{Status: 503})
	assertEqual(t, formatResult(h.client.CanPush(h.ctx)), "unknown")
	assertEqual(t, len(h.Requests(ghtest.IsWrite)), 0)

	h.reconnectClient(func(c *Config) { c.Token = h.User("root").GrantRole("admin").CreateToken(0) })
	assertEqual(t, formatResult(h.client.CanActionsOpenPulls(h.ctx)), "yes")
	h.UpdateSettings(func(s *ghtest.Settings) { s.ForbidActionsPulls = true })
	assertEqual(t, formatResult(h.client.CanActionsOpenPulls(h.ctx)), "no")
}
