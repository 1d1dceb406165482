package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = 10 * time.Second
	// A server that was killed with the previous command takes a moment to release its port.
	portReleaseTimeout = time.Second
	// A service without a port counts as ready if it is still running after this delay.
	portlessStartDelay = 200 * time.Millisecond
	pollInterval       = 5 * time.Millisecond
	maxLogBytes        = 2000
)

// watchdogScript leads a server's process group, and kills it once stdin closes.
// That also happens if the supervisor is killed, so no server is left behind when the sandbox is disabled.
const watchdogScript = `trap '' INT TERM; read -r _; kill -s KILL 0`

// server is one run of a Service.
type server struct {
	service    Service
	dir        string
	searchPath string

	watchdog     *exec.Cmd
	watchdogPipe io.Closer
	cmd          *exec.Cmd
	exited       chan struct{} // nil until cmd has started
}

func (s *server) startProcess(ctx context.Context) error {
	// Another server on the port would pass the readiness check, and the tests would then write to it.
	if !waitUntil(ctx, portReleaseTimeout, func() bool { return !s.isListening() }) {
		return fmt.Errorf("service `%s` cannot start: port %d is in use. Stop the server that has it, or name the port in `allow-ports` to use that server", s.service.Name, s.service.Port)
	}
	if err := s.startProcesses(); err != nil {
		return fmt.Errorf("service `%s` cannot start: %w", s.service.Name, err)
	}
	startTime := time.Now()
	isFinished := waitUntil(ctx, startTimeout, func() bool { return s.hasExited() || s.isReady(startTime) })
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !isFinished:
		return s.newError(fmt.Sprintf("was not ready on port %d after %s", s.service.Port, startTimeout))
	case s.hasExited() && s.cmd.ProcessState.Success():
		return s.newError("exited at startup; its command must stay in the foreground")
	case s.hasExited():
		return s.newError(fmt.Sprintf("failed at startup (%s)", s.cmd.ProcessState))
	}
	return nil
}

func (s *server) startProcesses() error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	log, err := os.Create(s.getLogPath())
	if err != nil {
		return err
	}
	defer log.Close()
	s.watchdog = exec.Command("/bin/sh", "-c", watchdogScript)
	s.watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if s.watchdogPipe, err = s.watchdog.StdinPipe(); err != nil {
		return err
	}
	if err := s.watchdog.Start(); err != nil {
		return err
	}
	s.cmd = exec.Command("bash", "-eo", "pipefail", "-c", s.service.Script)
	s.cmd.Dir, s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = s.dir, s.buildEnv(), log, log
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: s.watchdog.Process.Pid}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	s.exited = make(chan struct{})
	go func() {
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	return nil
}

// buildEnv keeps a check's client settings, such as PGPORT, from a built-in server. A nil result inherits the environment.
func (s *server) buildEnv() (env []string) {
	if s.service.Env == nil {
		return nil
	}
	for name, value := range s.service.Env {
		env = append(env, name+"="+value)
	}
	return append(env, "PATH="+s.searchPath, "HOME="+s.dir, "LC_ALL=C", "TZ=UTC")
}

// stopProcess lets the server save its data, and then kills its process group.
func (s *server) stopProcess() {
	if s.exited == nil {
		return
	}
	_ = syscall.Kill(-s.watchdog.Process.Pid, s.service.StopSignal)
	// The shell may exit before a server that is its child, hence the port check.
	waitUntil(context.Background(), stopTimeout, func() bool { return s.hasExited() && !s.isListening() })
	s.watchdogPipe.Close()
	_ = s.watchdog.Wait()
}

func (s *server) hasExited() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

func (s *server) isReady(startTime time.Time) bool {
	if s.service.Port == 0 {
		return time.Since(startTime) > portlessStartDelay
	}
	return strings.Contains(s.readLogTail(1<<16), s.service.ReadyText) && s.isListening()
}

func (s *server) isListening() bool {
	if s.service.Port == 0 {
		return false
	}
	for _, address := range []string{"127.0.0.1", "::1"} {
		if conn, err := net.DialTimeout("tcp", net.JoinHostPort(address, strconv.Itoa(s.service.Port)), time.Second); err == nil {
			conn.Close()
			return true
		}
	}
	return false
}

func (s *server) getLogPath() string { return s.dir + ".log" }

func (s *server) readLogTail(maxBytes int64) string {
	log, err := os.Open(s.getLogPath())
	if err != nil {
		return ""
	}
	defer log.Close()
	_, _ = log.Seek(-maxBytes, io.SeekEnd) // fails for a shorter log, which is then read from the start
	tail, _ := io.ReadAll(io.LimitReader(log, maxBytes))
	return strings.ToValidUTF8(strings.TrimSpace(string(tail)), "")
}

func (s *server) newError(problem string) error {
	message := fmt.Sprintf("service `%s` %s", s.service.Name, problem)
	if log := s.readLogTail(maxLogBytes); log != "" {
		message += ". Its log ends with:\n" + log
	}
	return errors.New(message)
}

// waitUntil polls condition, and reports whether it held before the timeout and before ctx was done.
func waitUntil(ctx context.Context, timeout time.Duration, condition func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for !condition() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pollInterval):
		}
	}
	return true
}
