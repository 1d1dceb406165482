package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/task"
)

// SessionConfig configures a Session. Its functions may be nil, and are called from other goroutines.
type SessionConfig struct {
	Role  rpc.Role
	Model *model.Model // may be nil for a command agent
	// OnProgress receives one line at a time. Lines are untrusted and not redacted.
	OnProgress func(line string)
	// AcceptedPlan comes from an earlier attempt. The agent may replace it.
	AcceptedPlan *task.Plan
	// CheckPlan rejects a plan by returning an error, which the agent reads.
	CheckPlan func(task.Plan) error
	// SearchEpisodes returns the episodes that match query, or "".
	SearchEpisodes func(query string) string
	FeedbackIDs    []string
}

// Session is one agent's conversation, for one attempt. It runs one turn at a time.
type Session struct {
	agent  Agent
	config SessionConfig
	log    progressLog

	sharedDir    string // mounted in the sandbox; contains the socket and the prompt file
	fallbackDir  string // created if the given directory's path is too long for a socket
	stopServer   func()
	exitTimeouts exitTimeouts

	fullPrompt     string // the prompts of all turns so far
	conversationID string

	mu           sync.Mutex // guards the fields below
	state        rpc.State
	onFinalCall  func()
	callReceived bool // from the agent or its hooks
}

const (
	socketFileName     = "sock"
	promptFileName     = "prompt.md"
	maxSocketPathBytes = 103 // on macOS; Linux allows 107
)

// OpenSession starts a session that stores its files in dir, which no other session may use.
func OpenSession(a Agent, dir string, config SessionConfig) (*Session, error) {
	s := &Session{
		agent: a, config: config, log: progressLog{printLine: config.OnProgress}, exitTimeouts: defaultExitTimeouts,
		state: rpc.State{Role: config.Role, FeedbackIDs: config.FeedbackIDs, Report: task.AgentReport{Plan: config.AcceptedPlan}},
	}
	listener, err := s.listenOnSocket(dir)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("could not open the agent's socket: %w", err), os.RemoveAll(s.fallbackDir))
	}
	ctx, cancel := context.WithCancel(context.Background())
	var server sync.WaitGroup
	server.Go(func() { rpc.Serve(ctx, listener, s.handleCall) })
	s.stopServer = func() { cancel(); server.Wait() }
	return s, nil
}

// listenOnSocket makes the socket accessible to the sandbox's user, which may differ from afk's.
// The mode of the parent directory excludes the host's other users.
func (s *Session) listenOnSocket(dir string) (net.Listener, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	const shared = "agent"
	if len(filepath.Join(dir, shared, socketFileName)) > maxSocketPathBytes {
		if dir, err = os.MkdirTemp("/tmp", "afk-"); err != nil { // $TMPDIR itself may be too long
			return nil, err
		}
		s.fallbackDir = dir
	}
	s.sharedDir = filepath.Join(dir, shared)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chmod(dir, 0o700), os.Mkdir(s.sharedDir, 0o755), os.Chmod(s.sharedDir, 0o755)); err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", s.getSharedPath(socketFileName))
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(s.getSharedPath(socketFileName), 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func (s *Session) getSharedPath(name string) string { return filepath.Join(s.sharedDir, name) }

// ListMounts returns the host paths that the session's sandbox instance must mount read-only.
func (s *Session) ListMounts() []string { return append(s.agent.listMounts(), s.sharedDir) }

// GetReport returns the agent's calls so far. It may be called during a turn.
func (s *Session) GetReport() (report task.AgentReport) {
	s.withLock(func() { report = s.state.CloneReport() })
	return report
}

// Close stops serving the agent's calls and removes the session's files.
func (s *Session) Close() error {
	s.stopServer()
	return errors.Join(os.RemoveAll(s.sharedDir), os.RemoveAll(s.fallbackDir))
}

func (s *Session) handleCall(c rpc.Call) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callReceived = true
	if c.Stopping && !s.isModelAvailable() { // the agent cannot continue, so allow the stop
		s.state.HookCalled = true
		return "", nil
	}
	response, err := s.state.HandleCall(c, rpc.Dependencies{Now: time.Now().UTC(), CheckPlan: s.config.CheckPlan, SearchEpisodes: s.config.SearchEpisodes})
	if err == nil && c.FinalCall != nil && s.onFinalCall != nil {
		s.onFinalCall()
	}
	return response, err
}

func (s *Session) withLock(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// isModelAvailable reports whether the budget is not exhausted and the provider has not failed.
func (s *Session) isModelAvailable() bool {
	m := s.config.Model
	return m == nil || !m.Meter.IsExhausted() && m.Meter.ProviderError() == nil
}
