package bench_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/bot/sandbox/proxy"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
)

// BenchmarkCommands times the read-only commands after 5 and 100 tasks.
func BenchmarkCommands(b *testing.B) {
	for _, tasks := range []int{5, 100} {
		b.Run(fmt.Sprint(tasks, "-tasks"), func(b *testing.B) {
			s, f := newEnvironment(b, harness.SampleProject()), metricSamples{}
			useCommandAgent(s, harness.PlanScript+harness.FixScript+harness.DoneScript)
			for range tasks {
				createIssue(s)
			}
			runTimed(b, s, []string{"run", "--loop"})
			importEpisodes(b, s, 100*tasks)
			for range sampleCount {
				for _, command := range []string{"queue", "log", "log 1", "report", "doctor", "memory search greeting", "memory export"} {
					f.addDuration(strings.ReplaceAll(command, " ", "-"), runTimed(b, s, strings.Fields(command)).duration)
				}
			}
			f.reportMedians(b)
		})
	}
}

// BenchmarkHook times the PreToolUse hook, which blocks each command of the agent CLI.
func BenchmarkHook(b *testing.B) {
	socket, f := filepath.Join(b.TempDir(), "s"), metricSamples{}
	listener := mustSucceed(net.Listen("unix", socket))
	defer listener.Close()
	go rpc.Serve(context.Background(), listener, func(rpc.Call) (string, error) { return "", nil })
	for name, command := range map[string]string{"short": "go test ./... | tail", "100KB": strings.Repeat("echo a line of a long script;", 3500)} {
		for range 10 * sampleCount {
			cmd := exec.Command(harness.BinaryPath, "hook", "PreToolUse")
			cmd.Env = []string{rpc.SocketVariable + "=" + socket}
			cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"cwd": "/w", "tool_name": "Bash", "tool_input": {"command": %q}}`, command))
			started := time.Now()
			mustSucceed(cmd.Output())
			f.addDuration(name, time.Since(started))
		}
	}
	f.reportMedians(b)
}

// BenchmarkAgentOutput times an iteration whose agent prints 100 MB.
func BenchmarkAgentOutput(b *testing.B) {
	s, f := newEnvironment(b, harness.SampleProject()), metricSamples{}
	useCommandAgent(s, "yes a line of the output of a talkative agent | head -c 100000000\n"+harness.PlanScript+harness.FixScript+harness.DoneScript)
	for range 3 {
		createIssue(s)
		var peak peakMemory
		f.addDuration("total", runIteration(b, s, peak.sampleUntilExit).duration)
		peak.recordPeaks(f)
	}
	f.reportMedians(b)
}

// BenchmarkProxy measures the latency that the key proxy adds to one model request.
func BenchmarkProxy(b *testing.B) {
	server := modeltest.Start(fixture.ModelKey, modeltest.NewScript())
	defer server.Close()
	keyed := model.Model{Provider: model.Anthropic, URL: server.URL, Key: fixture.ModelKey, Meter: model.NewMeter(1e6), Transport: proxy.NewUpstream(func(string) string { return "" })}
	proxied := httptest.NewServer(mustSucceed(keyed.NewHandler()))
	defer proxied.Close()
	m := metricSamples{}
	for name, size := range map[string]int{"30KB": 30_000, "1MB": 1_000_000} {
		body := fmt.Sprintf(`{"model": "claude-sonnet", "stream": true, "messages": [{"role": "user", "content": %q}]}`, strings.Repeat("x", size))
		call := func(url string) time.Duration {
			request := mustSucceed(http.NewRequest(http.MethodPost, url+"/v1/messages", strings.NewReader(body)))
			request.Header.Set("X-Api-Key", fixture.ModelKey)
			started := time.Now()
			response, err := http.DefaultClient.Do(request)
			if err != nil || response.StatusCode != http.StatusOK {
				b.Fatal(err, response)
			}
			defer response.Body.Close()
			mustSucceed(io.Copy(io.Discard, response.Body))
			return time.Since(started)
		}
		for range 5 * sampleCount {
			m.addDuration(name, call(proxied.URL)-call(server.URL))
		}
	}
	m.reportMedians(b)
}
