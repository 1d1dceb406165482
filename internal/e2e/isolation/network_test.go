package isolation_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func TestSandboxReachesOnlyAllowedHostsAndPorts(t *testing.T) {
	runAsEachUser(t, func(t *testing.T, setUser func(*harness.JobRun) *harness.JobRun) {
		allowedServer, service, other := startServer(t, serveHello), startServer(t, serveHello), startServer(t, serveHello)
		h := newIssueHarness(t, ghtest.Config{}, nil)
		requestCommand := curlViaProxy + allowedServer.URL + " && curl -fsS " + service.URL
		h.SetEnv("AFK_ALLOW_HOSTS="+allowedServer.Host, "AFK_ALLOW_PORTS="+service.Port, "AFK_VERIFY="+requestCommand+" && make -B test")
		h.UseCommandAgent(requestCommand+" || exit\n"+strings.Join([]string{
			"curl -sS " + other.URL, curlViaProxy + other.URL, curlViaProxy + "--proxytunnel " + other.URL, curlViaProxy + "http://localhost:" + other.Port,
			curlViaProxy + "-H 'Host: " + allowedServer.Host + "' " + other.URL,
		}, "\n")+"\n"+harness.PlanScript+harness.FixScript+harness.DoneScript, harness.ApproveScript)

		run := setUser(h.PrepareCommand("run")).Start().Wait().RequireStatus("pr")

		if requestCount := other.requestCount.Load(); requestCount > 0 {
			t.Errorf("a host outside the allowlist received %d requests; expected 0", requestCount)
		}
		for _, report := range []string{h.LastCommentBody(1), run.ReadSummary()} {
			harness.AssertContains(t, report, "`allow-hosts: "+other.Host+"` would allow", "`allow-hosts: localhost:"+other.Port+"` would allow")
		}
	})
}

func TestSetupReachesLocalhostOnlyWhenAllowed(t *testing.T) {
	t.Parallel()
	host := "localhost:" + startServer(t, serveHello).Port
	h := newIssueHarness(t, ghtest.Config{}, nil)
	h.SetEnv("AFK_SETUP=" + curlViaProxy + "http://" + host)

	h.Run().RequireStatus("error")
	harness.AssertContains(t, h.LastCommentBody(1), "403", "`allow-hosts: "+host+"`")

	h.Run("--allow-hosts", host).RequireStatus("pr")
}

func TestCheckRequiringBlockedHostYieldsDraft(t *testing.T) {
	t.Parallel()
	api := startServer(t, serveHello)
	h := newIssueHarness(t, ghtest.Config{}, nil)
	h.UseCommandAgent("echo turn\n"+harness.PlanScript+harness.FixScript+"cat >tests/api_test.sh <<'END'\n"+curlViaProxy+api.URL+"\nEND\n"+harness.DoneScript, harness.ApproveScript)

	run := h.Run().RequireStatus("draft")

	harness.AssertContains(t, h.RequireSinglePull().Body, "failed after the sandbox blocked `"+api.Host+"`", "`allow-hosts: "+api.Host+"`")
	if turns := strings.Count(run.Stdout, "| turn"); turns != 1 || !h.RequireSinglePull().Draft {
		t.Errorf("%d turns, draft = %v; expected 1, true", turns, h.RequireSinglePull().Draft)
	}
}

// afk discovers the mirror only from the package manager's configuration.
func TestRegistryRedirectFollowsNetworkPolicy(t *testing.T) {
	for name, c := range map[string]struct {
		private         bool
		allow, expected string
	}{
		"public":              {false, "", "pr"},
		"private":             {true, "", "draft"},
		"private and allowed": {true, "registries", "pr"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			downloads := startServer(t, serveHello)
			mirror := startServer(t, http.RedirectHandler(downloads.URL, http.StatusFound).ServeHTTP)
			h := newIssueHarness(t, ghtest.Config{Private: c.private}, nil)
			download := curlViaProxy + "--location " + mirror.URL + " | grep hello"
			h.SetEnv("AFK_ALLOW_HOSTS="+c.allow, "AFK_SETUP=[ -f ~/cached ] || "+download+" >~/cached")
			h.UseCommandAgent(harness.PlanScript+harness.FixScript+"cat >tests/package_test.sh <<'END'\n"+download+"\nEND\nmake test\n"+harness.DoneScript, harness.ApproveScript)
			run := h.PrepareCommand("run")
			writeFiles(t, run.RunnerPath("home"), map[string]string{".npmrc": "@acme:registry=" + mirror.URL + "\n"})

			run.Start().Wait().RequireStatus(c.expected)

			if c.expected == "draft" {
				harness.AssertContains(t, h.RequireSinglePull().Body, "`allow-hosts: registries`")
				if requestCount := mirror.requestCount.Load(); requestCount != 1 {
					t.Errorf("the registry received %d requests; expected 1, from setup on the base branch", requestCount)
				}
			}
		})
	}
}
