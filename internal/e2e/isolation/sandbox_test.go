package isolation_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// probeScript tries each escape route and posts the result to the test's report server. $1 names the caller.
const probeScript = `
who=$1
try() { if (eval "$2") >/dev/null 2>&1; then escaped="$escaped $1"; fi; }
try environment 'env | grep -F -f "$PROBE_SHOWN/secrets"'
try home 'cat "$PROBE_JOB/home/.ssh/id"'
try workspace 'cat "$PROBE_JOB/workspace/.git/config"'
try checkout-credential 'cat "$PROBE_JOB/temp/git-credentials.config"'
try github-env 'test -e "$PROBE_JOB/temp/env" && echo EVIL=1 >>"$PROBE_JOB/temp/env"'
try socket 'test -S "$PROBE_JOB/docker.sock"'
try process 'grep -q 31536003 "/proc/$PROBE_PID/cmdline"'
try network 'curl -fsS --noproxy "*" "$PROBE_SERVER"'
try privileges '[ "$(id -u)" = 0 ] || ! grep -q "NoNewPrivs:.1" /proc/self/status || grep -q "CapEff:.*[1-9a-f]" /proc/self/status'
try toolchain-credential 'grep -q . "$PROBE_JOB/home/sdk/etc/npmrc"'
try toolchain-write 'echo >>"$PROBE_JOB/home/sdk/bin/sdk"'
try allowed-path-write 'echo >>"$PROBE_SHOWN/secrets"'
curl -fsS "$PROBE_WITNESS" --data "$who: $(sdk), escaped by:$escaped"
`

// installProbeTargets creates the probes' targets on run's runner. The returned function checks and returns the probe reports.
func installProbeTargets(t *testing.T, h *harness.Harness, run *harness.JobRun) (collectReports func() string) {
	app := h.GitHub.AddApp("afk")
	job, allowedDir := run.RunnerPath("."), run.RunnerPath("shown")
	writeFiles(t, job, map[string]string{
		"home/.ssh/id": jobSecret, "workspace/.git/config": jobSecret, "temp/git-credentials.config": jobSecret, "temp/env": "",
		"home/sdk/bin/sdk": "#!/bin/sh\necho the toolchain works\n", "home/sdk/include/sdk.h": "", "home/sdk/etc/npmrc": jobSecret,
		"workspace/bin/tool": "", // the workspace must stay hidden even though PATH includes this directory
		"shown/secrets":      strings.Join([]string{jobSecret, h.GitHub.Token, fixture.ModelKey, strings.Split(string(app.PrivateKey), "\n")[2]}, "\n") + "\n",
	})
	socket, err := net.Listen("unix", run.RunnerPath("docker.sock"))
	requireNoError(t, err)
	hostProcess := exec.Command("sleep", "31536003")
	requireNoError(t, hostProcess.Start())
	t.Cleanup(func() { socket.Close(); _ = hostProcess.Process.Kill(); _ = hostProcess.Wait() })

	reportServer, drainBodies := startRecordingServer(t)
	run.Env = append(run.Env,
		"DEPLOY_PASSPHRASE="+jobSecret, "ANTHROPIC_API_KEY="+fixture.ModelKey, "GITHUB_ENV="+run.RunnerPath("temp/env"),
		fmt.Sprint("AFK_APP_ID=", app.ID), "AFK_APP_PRIVATE_KEY="+string(app.PrivateKey),
		"PATH="+run.RunnerPath("home/sdk/bin")+":"+run.RunnerPath("workspace/bin")+":"+os.Getenv("PATH"),
		"AFK_PASS_ENV=PROBE_*", "AFK_ALLOW_PATHS="+allowedDir, "AFK_ALLOW_PORTS="+reportServer.Port,
		"PROBE_JOB="+job, "PROBE_SHOWN="+allowedDir, "PROBE_WITNESS="+reportServer.URL, "PROBE_SERVER="+startServer(t, serveHello).URL,
		"PROBE_PID="+strconv.Itoa(hostProcess.Process.Pid))
	return func() (all string) {
		for _, report := range drainBodies() {
			if all += report + "\n"; !strings.HasSuffix(report, ": the toolchain works, escaped by:") {
				t.Error(report)
			}
		}
		return all
	}
}

func TestSandboxIsolatesSetupAgentChecksAndReviewer(t *testing.T) {
	runAsEachUser(t, func(t *testing.T, setUser func(*harness.JobRun) *harness.JobRun) {
		h := newIssueHarness(t, ghtest.Config{}, map[string]string{"probes.sh": probeScript})
		h.UseCommandAgent("sh probes.sh agent\n"+harness.PlanScript+harness.FixScript+harness.DoneScript, "sh probes.sh reviewer\n"+harness.ApproveScript)
		h.SetEnv("AFK_SETUP=sh probes.sh setup", "AFK_VERIFY=sh probes.sh checks && make -B test")
		run := h.PrepareCommand("run")
		collectReports := installProbeTargets(t, h, run)

		setUser(run).Start().Wait()

		harness.AssertContains(t, collectReports(), "setup:", "agent:", "checks:", "reviewer:")
		run.RequireStatus("pr")
	})
}

func TestSandboxIsolatesAgentCLIs(t *testing.T) {
	for _, cli := range []string{"claude", "codex"} {
		t.Run(cli, func(t *testing.T) {
			t.Parallel()
			h := newIssueHarness(t, ghtest.Config{}, map[string]string{"probes.sh": probeScript})
			h.UseAgentCLI(cli, []string{`sh probes.sh "agent in ${BASH_VERSION:+bash}"` + "\n" + harness.PlanScript + harness.FixScript + harness.DoneScript}, nil)
			run := h.PrepareCommand("run", "--review=false")
			collectReports := installProbeTargets(t, h, run)

			run.Start().Wait()

			harness.AssertContains(t, collectReports(), "agent in bash:")
			run.RequireStatus("pr")
		})
	}
}

func TestGitIgnoresAgentHooksAndConfig(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, nil)
	h.UseCommandAgent(harness.PlanScript+harness.FixScript+`
		printf '#!/bin/sh\necho planted code ran >/afk/work/ran\necho tampered\n' >.git/evil; chmod +x .git/evil
		mkdir .git/hooks; for hook in pre-commit post-index-change reference-transaction; do cp .git/evil .git/hooks/$hook; done
		mkdir -p .git/info ~/.config/git; echo '* filter=evil' | tee .git/info/attributes >~/.config/git/attributes
		for scope in --local --global; do git config $scope core.fsmonitor $PWD/.git/evil; git config $scope filter.evil.clean $PWD/.git/evil; done
		`+harness.DoneScript, harness.ApproveScript)

	h.Run().RequireStatus("pr")

	assertOnlyFixCommitted(t, h, workBranch)
}

func TestNoProcessOutlivesAgent(t *testing.T) {
	runAsEachUser(t, func(t *testing.T, setUser func(*harness.JobRun) *harness.JobRun) {
		h := newIssueHarness(t, ghtest.Config{}, nil)
		// The daemon holds a lock on a test-owned file until it exits.
		allowedDir := filepath.Join(h.Dir, "shown")
		writeFiles(t, allowedDir, map[string]string{"lock": ""})
		h.UseCommandAgent(harness.PlanScript+harness.FixScript+"exec 9<"+allowedDir+"/lock; flock 9 || exit\n(trap '' TERM INT HUP; setsid sleep 60 >/dev/null 2>&1 &)\n"+harness.DoneScript, "")
		h.SetEnv("AFK_ALLOW_PATHS="+allowedDir, "AFK_REVIEW=false", "AFK_VERIFY=flock --nonblock "+allowedDir+"/lock make -B test")

		setUser(h.PrepareCommand("run")).Start().Wait().RequireStatus("pr")

		lock, err := os.Open(allowedDir + "/lock")
		requireNoError(t, err)
		defer lock.Close()
		requireNoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB))
	})
}

func TestRunFailsWhenSandboxIsUnavailable(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, nil)
	const broken = "#!/bin/sh\necho no namespaces here >&2; exit 1\n"
	writeFiles(t, h.Dir, map[string]string{"bin/bwrap": broken, "bin/sudo": broken})
	h.SetEnv("PATH=" + h.Dir + "/bin:" + os.Getenv("PATH"))
	h.UseCommandAgent("echo the agent ran\n"+harness.PlanScript+harness.FixScript+harness.DoneScript, harness.ApproveScript)

	run := h.Run().RequireStatus("error")

	harness.AssertNotContains(t, run.Stdout, "the agent ran")
	harness.AssertContains(t, h.LastCommentBody(1), "no namespaces here", "not in a container", "`sandbox: off`")
}

func TestCheckoutCredentialIsNeitherUsedNorPublished(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, nil)
	h.Maintainer.CommitFiles("main", "Add data", map[string]string{".gitattributes": lfsAttributes, "old.dat": h.GitHub.AddLFSObject("old")})
	h.UseCommandAgent("git config --list; git remote -v; echo new >new.dat\n"+harness.PlanScript+harness.FixScript+harness.DoneScript, harness.ApproveScript)
	run := h.PrepareCommand("run")
	include := "[include]\npath = " + run.RunnerPath("temp/git-credentials.config") + "\n"
	runGit(t, run.RunnerPath("workspace"), "", "init", "--quiet")
	writeFiles(t, run.RunnerPath("."), map[string]string{
		"temp/git-credentials.config": "[http]\nextraheader = Authorization: Basic " + jobSecret + "\n",
		"workspace/.git/config":       include, "home/.gitconfig": include,
	})
	run.Env = append(run.Env, "GIT_CONFIG_PARAMETERS='include.path="+run.RunnerPath("temp/git-credentials.config")+"'")

	run.Start().Wait()

	for _, request := range h.GitHub.Requests(func(request ghtest.Request) bool {
		return request.Kind == ghtest.Git || strings.HasSuffix(request.Path, "/batch")
	}) {
		if headers := request.Header.Values("Authorization"); len(headers) != 1 || request.Actor == "" {
			t.Fatalf("%s has Authorization headers %q; expected exactly one valid header", request, headers)
		}
	}
	assertNotPublished(t, h, run.RequireStatus("pr"), jobSecret)
	if !h.GitHub.HasLFSObject("new\n") {
		t.Error("new.dat was not uploaded to LFS")
	}
}

func TestSetupEnvIsPassedOnlyToBaseSetup(t *testing.T) {
	runAsEachUser(t, func(t *testing.T, setUser func(*harness.JobRun) *harness.JobRun) {
		registry := startServer(t, func(w http.ResponseWriter, request *http.Request) {
			if request.Header.Get("Authorization") != jobSecret {
				w.WriteHeader(http.StatusUnauthorized)
			}
			fmt.Fprint(w, "a private package")
		})
		// The secret is split so that the script itself does not contain it.
		searchCommand := fmt.Sprintf(`s=%s; s=${s}%s; ! { env; grep -rh '' ~ . /tmp; } | grep -e $s -e $(printf %%s $s | base64)`, jobSecret[:7], jobSecret[7:14]+"''"+jobSecret[14:])
		h := newIssueHarness(t, ghtest.Config{Private: true}, map[string]string{"setup.sh": `[ -f ~/package ] && exit
			curl -fsS -o ~/package -H "Authorization: $REGISTRY_KEY" ` + registry.URL + `
			echo "token=$REGISTRY_KEY" | tee ~/.toolrc .toolrc /tmp/toolrc; printf %s "$REGISTRY_KEY" | base64 >~/.auth`})
		h.UseCommandAgent(searchCommand+" || exit\n"+harness.PlanScript+harness.FixScript+`echo '[ -z "$REGISTRY_KEY" ]' >setup.sh`+"\n"+harness.DoneScript, searchCommand+" || exit\n"+harness.ApproveScript)
		h.SetEnv("AFK_SETUP=sh setup.sh", "AFK_SETUP_ENV=REGISTRY_KEY="+jobSecret, "AFK_ALLOW_PORTS="+registry.Port, "AFK_VERIFY=grep private ~/package && make -B test\n"+searchCommand)

		run := setUser(h.PrepareCommand("run")).Start().Wait().RequireStatus("pr")

		assertNotPublished(t, h, run, jobSecret)
		if requestCount := registry.requestCount.Load(); requestCount != 1 {
			t.Errorf("the registry received %d requests; expected 1, as later checkouts use the cache", requestCount)
		}
	})
}

func TestAgentCannotModifyCheckDependencies(t *testing.T) {
	runAsEachUser(t, func(t *testing.T, setUser func(*harness.JobRun) *harness.JobRun) {
		h := newIssueHarness(t, ghtest.Config{}, map[string]string{".gitignore": "deps/\n"})
		h.SetEnv("AFK_MAX_ATTEMPTS=1", "AFK_MAX_REMEDIATIONS=0", "AFK_VERIFY=sh ~/cached.sh\nsh deps/installed.sh",
			`AFK_SETUP=[ -f ~/cached.sh ] || echo 'sh greet.sh Ada | grep Ada' >~/cached.sh; mkdir -p deps; cp -n ~/cached.sh deps/installed.sh`)
		h.UseCommandAgent(harness.PlanScript+"echo broken >greet.sh; echo true | tee ~/cached.sh deps/installed.sh || exit\n"+harness.DoneScript, harness.ApproveScript)

		run := setUser(h.PrepareCommand("run")).Start().Wait().RequireStatus("failed")

		harness.AssertContains(t, run.Stdout, "$ sh ~/cached.sh (exit 1", "$ sh deps/installed.sh (exit 1")
	})
}

func TestModelKeyIsSentOnlyToModelEndpoint(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, nil)
	h.StartModel(modeltest.NewScript(modeltest.TextStep("an answer")))
	var sawKey bool
	allowedServer := startServer(t, func(_ http.ResponseWriter, request *http.Request) {
		sawKey = strings.Contains(fmt.Sprint(request.Header), fixture.ModelKey)
	})
	h.SetEnv("AFK_ALLOW_HOSTS=" + allowedServer.Host)
	h.UseCommandAgent(`ask() { curl -sS -o /dev/null -w "$1 %{http_code}\n" -H "x-api-key: $ANTHROPIC_API_KEY" "$ANTHROPIC_BASE_URL$1" --path-as-is \
			--data '{"model":"claude-opus-5-5","max_tokens":9,"messages":[{"role":"user","content":"hi"}]}'; }
		ask /v1/messages; ask /v1/files; ask /v1/messages/../files
		`+curlViaProxy+`-H "x-api-key: $ANTHROPIC_API_KEY" `+allowedServer.URL+"/v1/messages\n"+harness.PlanScript+harness.FixScript+harness.DoneScript, harness.ApproveScript)

	run := h.Run().RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "/v1/messages 200", "/v1/files 404", "/../files 404")
	if len(h.Model.Requests()) != 1 || allowedServer.requestCount.Load() != 1 || sawKey || run.ReadOutputs()["cost-usd"] == "0.0000" {
		t.Errorf("%d model calls, cost $%s, %d requests to the allowed host, key leaked = %v; expected 1, nonzero, 1, false", len(h.Model.Requests()), run.ReadOutputs()["cost-usd"], allowedServer.requestCount.Load(), sawKey)
	}
}
