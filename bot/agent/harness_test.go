package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afk/afk/bot/agent/client"
	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/bot/policy"
	"github.com/afk/afk/bot/sandbox"
	"github.com/afk/afk/bot/sandbox/proxy"
	"github.com/afk/afk/internal/testenv"
)

// TestMain acts as the afk binary when the sandbox runs it with an afk subcommand.
func TestMain(m *testing.M) {
	sandbox.Init()
	send := rpc.NewSocketSender(os.Getenv(rpc.SocketVariable))
	var err error
	switch append(os.Args, "")[1] {
	case "agent":
		cmd := client.NewAgentCommand(send)
		cmd.SetArgs(os.Args[2:])
		cmd.SilenceErrors = true
		err = cmd.Execute()
	case "hook":
		err = client.HandleHook(os.Args[2], os.Stdin, os.Stdout, send, policy.ExecutionContext{Root: os.Getenv(rpc.CheckoutVariable), Home: os.Getenv("HOME")})
	case "tiny-agent":
		err = runMinimalAgent()
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type jsonObject = map[string]any

// runMinimalAgent is the command agent for the contract tests: it runs each command that the model returns.
func runMinimalAgent() error {
	prompt, _ := io.ReadAll(os.Stdin)
	messages := []jsonObject{{"role": "user", "content": string(prompt)}}
	for {
		body, _ := json.Marshal(jsonObject{"model": os.Getenv("AFK_MODEL"), "messages": messages})
		response, err := http.Post(os.Getenv("ANTHROPIC_BASE_URL")+"/v1/messages", "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		var answer struct {
			Error   struct{ Message string }
			Content []struct {
				Text  string
				Input struct{ Command string }
			}
		}
		err = json.NewDecoder(response.Body).Decode(&answer)
		if response.Body.Close(); err != nil || len(answer.Content) == 0 {
			return errors.Join(err, errors.New(answer.Error.Message))
		}
		block := answer.Content[0]
		if block.Input.Command == "" {
			fmt.Println(block.Text)
			return nil
		}
		fmt.Println("$", block.Input.Command)
		result, _ := exec.Command("bash", "-c", block.Input.Command).CombinedOutput()
		messages = append(messages, jsonObject{"role": "assistant", "content": "…"},
			jsonObject{"role": "user", "content": []jsonObject{{"type": "tool_result", "content": string(result)}}})
	}
}

const (
	realKey  = "the-real-key"
	planCall = "afk agent plan --goal g --criterion c --approach a --task t"
	doneCall = planCall + " && afk agent done --summary finished"
)

// A scenario configures an agent, its session and the scripted model.
type scenario struct {
	Config
	SessionConfig
	sandboxOff   bool
	apiKey       string            // the key that the proxy adds; default realKey
	oauth        bool              // apiKey is a subscription token
	budgetUSD    float64           // default 100
	files        map[string]string // of the checkout
	steps        []modeltest.Step  // served in order across all conversations, then "Finished."
	retryTimeout time.Duration     // default model.DefaultRetryTimeout
	script       func(modeltest.Request) modeltest.Step
}

// A sessionHarness runs a scenario's session in the real sandbox.
type sessionHarness struct {
	*Session
	t        testing.TB
	instance *sandbox.Instance
	model    *modeltest.Server

	mu            sync.Mutex
	progressLines []string
}

func startHarness(t testing.TB, s scenario) *sessionHarness {
	t.Helper()
	h := &sessionHarness{t: t}
	if s.script == nil {
		s.script = newSequentialScript(s.steps)
	}
	h.model = modeltest.Start(realKey, s.script)
	t.Cleanup(h.model.Close)

	s.Command = cmp.Or(s.Command, "afk tiny-agent")
	s.CacheDir, s.Environ, s.Sandboxed = testenv.AgentCacheDir(t), os.Environ(), !s.sandboxOff
	installMutex.Lock()
	a, err := Install(t.Context(), s.Config)
	installMutex.Unlock()
	requireNoError(t, err)

	provider := model.ListProviders(a.spec.APIs...)[0]
	if s.oauth {
		provider = model.ClaudeSubscription
	}
	s.SessionConfig.Model = &model.Model{Provider: provider, URL: h.model.URL, Key: cmp.Or(s.apiKey, realKey), Transport: proxy.NewUpstream(func(string) string { return "" }), Meter: model.NewMeter(cmp.Or(s.budgetUSD, 100))}
	s.SessionConfig.Model.RetryTimeout = cmp.Or(s.retryTimeout, model.DefaultRetryTimeout)
	s.Role = cmp.Or(s.Role, rpc.RoleWork)
	s.OnProgress = func(line string) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.progressLines = append(h.progressLines, line)
	}
	h.Session, err = OpenSession(a, t.TempDir(), s.SessionConfig) // a long test name makes it too long for a socket
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, h.Close()) })
	h.createInstance(s)
	return h
}

var installMutex sync.Mutex // prevents duplicate downloads into a cold cache

func (h *sessionHarness) createInstance(s scenario) {
	self, err := os.Executable()
	requireNoError(h.t, err)
	dir, err := os.MkdirTemp("", "afk-test-")
	requireNoError(h.t, err)
	h.t.Cleanup(func() { os.RemoveAll(dir) })
	sb, err := sandbox.Open(h.t.Context(), sandbox.Config{Disabled: s.sandboxOff, Dir: dir, ExecutablePath: self, Environ: []string{"PATH=/usr/bin:/bin"}})
	requireNoError(h.t, err)
	h.t.Cleanup(func() { requireNoError(h.t, sb.Close()) })
	h.instance, err = sb.NewInstance(sandbox.InstanceSpec{ReadOnlyPaths: h.ListMounts()})
	requireNoError(h.t, err)
	h.runShell("git init -q")
	for path, content := range s.files {
		h.runShell(`mkdir -p "$(dirname "$1")" && printf %s "$2" > "$1"`, path, content)
	}
}

func newSequentialScript(steps []modeltest.Step) func(modeltest.Request) modeltest.Step {
	var mu sync.Mutex
	return func(modeltest.Request) modeltest.Step {
		mu.Lock()
		defer mu.Unlock()
		if len(steps) == 0 {
			return modeltest.TextStep("Finished.")
		}
		step := steps[0]
		steps = steps[1:]
		return step
	}
}

func newShellSteps(commands ...string) (steps []modeltest.Step) {
	for _, command := range commands {
		steps = append(steps, modeltest.ShellStep(command))
	}
	return steps
}

func (h *sessionHarness) runShell(script string, args ...string) string {
	h.t.Helper()
	var out strings.Builder
	result, err := h.instance.Run(h.t.Context(), sandbox.Command{Args: append([]string{"sh", "-c", script, "sh"}, args...), Stdout: &out, Stderr: io.Discard})
	if requireNoError(h.t, err); result.ExitCode != 0 {
		h.t.Fatalf("%s: exit %d", script, result.ExitCode)
	}
	return out.String()
}

// requireSuccessfulTurn runs a turn, and fails the test if afk or the agent reports an error.
func (h *sessionHarness) requireSuccessfulTurn(prompt string) TurnResult {
	h.t.Helper()
	turn, err := h.RunTurn(h.t.Context(), h.instance, prompt)
	if err != nil || turn.AgentError != "" {
		h.t.Fatalf("error: %v\nagent error: %s\nlog:\n%s", err, turn.AgentError, h.getLog())
	}
	return turn
}

// requireAgentError runs a turn, and asserts that its AgentError contains expected.
func (h *sessionHarness) requireAgentError(expected string) TurnResult {
	h.t.Helper()
	turn, err := h.RunTurn(h.t.Context(), h.instance, "Fix it.")
	requireNoError(h.t, err)
	assertContains(h.t, "the agent error", turn.AgentError, expected)
	return turn
}

func (h *sessionHarness) getLog() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(h.progressLines, "\n")
}

// getRequest returns the model request at index. A negative index counts from the end.
func (h *sessionHarness) getRequest(index int) modeltest.Request {
	h.t.Helper()
	requests := h.model.Requests()
	if index < 0 {
		index += len(requests)
	}
	if index < 0 || index >= len(requests) {
		h.t.Fatalf("the model received only %d requests; log:\n%s", len(requests), h.getLog())
	}
	return requests[index]
}

func assertContains(t testing.TB, description, got string, expected ...string) {
	t.Helper()
	if i := slices.IndexFunc(expected, func(expected string) bool { return !strings.Contains(got, expected) }); i >= 0 {
		t.Errorf("%s does not contain %q:\n%.2000s", description, expected[i], got)
	}
}

func assertNotContains(t testing.TB, description, got string, unexpected ...string) {
	t.Helper()
	if i := slices.IndexFunc(unexpected, func(s string) bool { return strings.Contains(got, s) }); i >= 0 {
		t.Errorf("%s unexpectedly contains %q:\n%.2000s", description, unexpected[i], got)
	}
}

func runForEachAgent(t *testing.T, names string, test func(*testing.T, Config)) {
	t.Parallel()
	for name := range strings.FieldsSeq(names) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, Config{Name: name})
		})
	}
}
