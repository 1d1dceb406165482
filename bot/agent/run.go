package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/sandbox"
	"github.com/afk/afk/bot/sandbox/proxy"
	"github.com/afk/afk/bot/task"
)

// TurnResult is the result of one RunTurn.
type TurnResult struct {
	// Report contains the calls of the whole session, but only this turn's final call.
	Report       task.AgentReport
	BlockedHosts []proxy.BlockedHost
	// AgentError is the agent's own error message, if any. It is untrusted text.
	AgentError string
}

// exitTimeouts limits how long an agent that has finished may take to exit.
type exitTimeouts struct{ afterResult, afterFinalCall time.Duration }

// A command agent has no result event, only its final call, after which it may still be cleaning up.
var defaultExitTimeouts = exitTimeouts{afterResult: 2 * time.Second, afterFinalCall: 10 * time.Second}

// killGracePeriod is the time between signalling an agent and killing it.
const killGracePeriod = 500 * time.Millisecond

// RunTurn sends prompt to the agent and waits for the end of its turn. A later call
// with the same instance resumes the conversation, and needs only the new text.
// env is added to the agent's environment.
//
// The TurnResult is valid even with an error, which means that ctx is done, the
// agent could not start, or its hooks did not run.
func (s *Session) RunTurn(ctx context.Context, instance *sandbox.Instance, prompt string, env ...string) (TurnResult, error) {
	s.withLock(s.state.ResetTurn)
	var turn TurnResult
	var err error
	for {
		if err = s.runProcess(ctx, instance, prompt, env, &turn); err != nil || turn.AgentError != "" {
			break
		}
		// For a CLI, the Stop hook has already reached the limit of blocked stops, unless it failed.
		reason, _ := s.handleCall(rpc.Call{Stopping: true})
		if reason == "" {
			break
		}
		prompt = reason
		s.log.logLine("The agent stopped without done, ask or give-up; prompting it again.")
	}
	s.withLock(func() { turn.Report = s.state.CloneReport() })
	return turn, err
}

func (s *Session) runProcess(ctx context.Context, instance *sandbox.Instance, prompt string, extraEnv []string, turn *TurnResult) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	input, err := s.prepareInput(prompt)
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	out := s.watchOutput(stop)

	env := []string{
		"AFK_ROLE=" + string(s.config.Role),
		"AFK_PROMPT_FILE=" + s.getSharedPath(promptFileName),
		rpc.SocketVariable + "=" + s.getSharedPath(socketFileName),
		rpc.CheckoutVariable + "=" + instance.WorkDir(),
	}
	launch := launchConfig{agent: s.agent.config, executable: s.agent.cli.path, modelURL: instance.ModelURL(), conversationID: s.conversationID, env: env}
	var modelHandler http.Handler
	if m := s.config.Model; m != nil {
		launch.modelEnv = m.BuildClientEnv(launch.modelURL)
		if modelHandler, err = m.NewHandler(); err != nil {
			return fmt.Errorf("could not start the agent: %w", err)
		}
	}
	l := s.agent.spec.buildCommand(launch)
	result, err := instance.Run(running, sandbox.Command{
		Args: l.args, Env: slices.Concat(extraEnv, env, l.env), Network: sandbox.NetworkAllowlist, Model: modelHandler, GracePeriod: killGracePeriod,
		Stdin: strings.NewReader(input), Stdout: &out.stdout, Stderr: io.MultiWriter(&out.stderr, out.stderrExcerpt),
	})
	out.flushLines()
	s.recordProcessResult(out, result, turn)

	killed := running.Err() != nil
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && !killed:
		return fmt.Errorf("could not start the agent: %w", err)
	case killed:
		s.log.logLine("The agent had finished but did not exit; afk stopped it.")
		result.ExitCode = 0
	}
	turn.AgentError, err = s.classifyExit(out, result.ExitCode)
	return err
}

// prepareInput appends unseen to the prompt file, and returns the standard input for the next process.
// That is the whole prompt if there is no conversation to resume.
func (s *Session) prepareInput(unseen string) (string, error) {
	if s.fullPrompt != "" {
		s.fullPrompt = strings.TrimRight(s.fullPrompt, "\n") + "\n\n"
	}
	if s.fullPrompt += unseen; s.conversationID == "" {
		unseen = s.fullPrompt
	}
	file := s.getSharedPath(promptFileName)
	if err := errors.Join(os.WriteFile(file, []byte(s.fullPrompt), 0o644), os.Chmod(file, 0o644)); err != nil {
		return "", fmt.Errorf("could not write the agent's prompt: %w", err)
	}
	if !s.agent.spec.isCLI() {
		return unseen, nil
	}
	if strings.HasPrefix(strings.TrimSpace(unseen), "/") {
		unseen = "From afk:\n" + unseen // otherwise the CLI runs it as a slash command
	}
	return s.agent.spec.encodePrompt(unseen), nil
}

// watchOutput returns a collector for a process's output, and calls stop if the process exceeds its exit timeout.
func (s *Session) watchOutput(stop func()) *outputCollector {
	stopAfter := func(d time.Duration) func() { return sync.OnceFunc(func() { time.AfterFunc(d, stop) }) }
	if !s.agent.spec.isCLI() {
		s.withLock(func() { s.onFinalCall = stopAfter(s.exitTimeouts.afterFinalCall) })
	}
	return newOutputCollector(s.agent.spec.parseEvent, &s.log, stopAfter(s.exitTimeouts.afterResult))
}

func (s *Session) recordProcessResult(out *outputCollector, result sandbox.Result, turn *TurnResult) {
	s.conversationID = cmp.Or(out.conversationID, s.conversationID)
	for _, subject := range out.result.deniedCalls { // denials by afk's hooks are already recorded, and keep their reason
		_, _ = s.handleCall(rpc.Call{Denial: &rpc.Denial{Subject: subject, Reason: "refused by the CLI's permission rules or the repository's hooks"}})
	}
	for _, blocked := range result.BlockedHosts {
		if !slices.Contains(turn.BlockedHosts, blocked) {
			turn.BlockedHosts = append(turn.BlockedHosts, blocked)
		}
	}
}

// classifyExit returns agentError if the agent failed, and err if afk could not run it.
func (s *Session) classifyExit(out *outputCollector, exitCode int) (agentError string, err error) {
	var hookCalled, callReceived bool
	s.withLock(func() { hookCalled, callReceived = s.state.HookCalled, s.callReceived })
	isCLI, name := s.agent.spec.isCLI(), s.agent.Name()
	const cannotExecute, notFound = 126, 127

	switch {
	case !isCLI && !callReceived && (exitCode == cannotExecute || exitCode == notFound):
		return "", errors.New(out.appendStderr(fmt.Sprintf("could not start `agent-command` (exit %d); "+
			"its program must be on PATH or under `allow-paths`", exitCode)))
	case isCLI && !hookCalled && out.conversationID == "":
		return "", errors.New(out.appendStderr(fmt.Sprintf("could not start %s (exit %d) %s", name, exitCode, out.result.errorMessage)))
	case isCLI && !hookCalled && out.result.errorMessage == "": // an early failure can precede the first hook
		return "", errors.New(out.appendStderr(name + " ran without afk's hooks; " +
			"look for managed settings that turn hooks off, or unset `agent-path` to use the pinned version"))
	case out.result.errorMessage != "":
		return out.appendStderr(out.result.errorMessage), nil
	case out.result.isResult: // the result takes precedence over the exit code
		return "", nil
	case exitCode != 0:
		return out.appendStderr(fmt.Sprintf("the agent exited with code %d", exitCode)), nil
	case isCLI:
		return out.appendStderr(name + " exited without a result"), nil
	}
	return "", nil
}
