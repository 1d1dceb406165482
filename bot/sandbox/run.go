package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/afk/afk/bot/sandbox/proxy"
)

// NetworkAccess is the set of hosts that a command can connect to.
type NetworkAccess int

const (
	// NetworkOffline allows only Command.Model.
	NetworkOffline NetworkAccess = iota
	// NetworkAllowlist adds the allowed hosts and ports, and the registries if they are allowed.
	NetworkAllowlist
	// NetworkInternet adds every public host.
	NetworkInternet
)

// Command is a program to run in an Instance.
type Command struct {
	Args           []string
	Env            []string // NAME=value entries that override the sandbox environment
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Network        NetworkAccess
	OmitProxy      bool          // set no proxy variables; a disabled sandbox has no proxy, and always passes the job's
	Model          http.Handler  // served at Instance.ModelURL
	Internal       bool          // afk's own command: StateDir is mounted; ReadOnlyPaths and the inherited HOME are not
	GracePeriod    time.Duration // delay from SIGINT to SIGKILL after the context is done
}

// Result describes a finished command.
type Result struct {
	ExitCode     int // 128 plus the signal number if killed; -1 if it never started
	BlockedHosts []proxy.BlockedHost
	UsedProxy    bool // the proxy allowed at least one request; always false if the sandbox is disabled
	Duration     time.Duration
}

type process interface {
	sendInterrupt()
	forceKill()
	// waitForExit returns the exit code once the command and its descendants have exited.
	waitForExit() int
}

// Run runs c in WorkDir. It returns an error only if c could not be started or
// ctx is done. No child process outlives the call.
func (inst *Instance) Run(ctx context.Context, c Command) (result Result, err error) {
	start := time.Now()
	result.ExitCode = -1
	switch {
	case len(c.Args) == 0:
		err = errors.New("the command is empty")
	case ctx.Err() != nil:
		err = wrapContextError(ctx)
	case !inst.sandbox.runIfOpen(func() { err = inst.runCommand(ctx, c, &result) }):
		err = errClosed
	}
	result.Duration = time.Since(start)
	return result, err
}

var errClosed = errors.New("the sandbox is closed")

// wrapContextError returns an error that matches both ctx.Err() and context.Cause(ctx).
func wrapContextError(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return context.Cause(ctx)
}

func (inst *Instance) runCommand(ctx context.Context, c Command, result *Result) error {
	hasServices := len(inst.services) > 0 && c.Network != NetworkOffline && !c.Internal
	if hasServices {
		release, err := inst.sandbox.reserveServicePorts(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	layers := inst.beginCommand()
	defer inst.endCommand()
	if c.Internal { // it may run beside another command, and two overlay mounts cannot share an upper directory
		layers = nil
	}
	var mirrors mirrorConfig
	if c.Network != NetworkOffline {
		mirrors = inst.sandbox.getMirrors().replaceRevealedAliases()
	}
	network := inst.sandbox.newCommandNetwork(c, mirrors)
	defer func() {
		network.closeConnections()
		result.BlockedHosts, result.UsedProxy = network.proxyServer.BlockedHosts(), network.proxyServer.HasAllowedRequest()
	}()
	streams, err := openStdioPipes(c)
	if err != nil {
		return err
	}
	defer streams.drainAndClose()

	spec := inst.buildProcessSpec(c, mirrors, hasServices)
	var p process
	if inst.sandbox.cfg.Disabled {
		p, err = inst.startUnconfined(spec, streams, network)
	} else {
		p, err = inst.startConfined(ctx, spec, c.Internal, layers, streams, network)
	}
	if err != nil {
		return fmt.Errorf("cannot start %.80s: %w", c.Args[0], err)
	}
	streams.startCopying()
	result.ExitCode, err = inst.sandbox.superviseProcess(ctx, p, c.GracePeriod)
	return err
}

func (inst *Instance) buildProcessSpec(c Command, mirrors mirrorConfig, hasServices bool) processSpec {
	s := inst.sandbox
	spec := processSpec{Args: c.Args, Env: inst.buildEnvironment(c, mirrors), Dir: inst.WorkDir(), Home: inst.HomeDir(), ConfigFiles: map[string]string{}, Symlinks: s.shims.HomeSymlinks}
	maps.Copy(spec.ConfigFiles, s.shims.HomeFiles)
	maps.Copy(spec.ConfigFiles, mirrors.files)
	if hasServices {
		spec.Args = inst.wrapWithServices(c.Args)
	}
	return spec
}

func (inst *Instance) beginCommand() []*homeLayer {
	inst.mu.Lock()
	defer inst.mu.Unlock()
	inst.runningCount++
	return inst.homeLayers
}

func (inst *Instance) endCommand() {
	inst.mu.Lock()
	defer inst.mu.Unlock()
	inst.runningCount--
}

func (s *Sandbox) superviseProcess(ctx context.Context, p process, grace time.Duration) (exit int, err error) {
	done := make(chan int, 1)
	go func() { done <- p.waitForExit() }()
	select {
	case exit = <-done:
		return exit, nil
	case <-s.lifetimeCtx.Done():
		err = errClosed
	case <-ctx.Done():
		err = wrapContextError(ctx)
		p.sendInterrupt()
		select {
		case exit = <-done:
			return exit, err
		case <-time.After(grace):
		case <-s.lifetimeCtx.Done():
		}
	}
	p.forceKill()
	return <-done, err
}

func (inst *Instance) runChecked(ctx context.Context, c Command) error {
	var stderr truncatedOutput
	c.Stderr = &stderr
	result, err := inst.Run(ctx, c)
	if err == nil && result.ExitCode != 0 {
		return errors.New(cmp.Or(stderr.String(), fmt.Sprintf("%s exited with %d", c.Args[0], result.ExitCode)))
	}
	return err
}

type truncatedOutput struct{ text []byte }

func (o *truncatedOutput) Write(p []byte) (int, error) {
	const limit = 500
	o.text = append(o.text, p[:min(len(p), limit-len(o.text))]...)
	return len(p), nil
}

func (o *truncatedOutput) String() string { return strings.Join(strings.Fields(string(o.text)), " ") }

func getWaitExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func getProcessExitCode(state *os.ProcessState) int {
	if state == nil {
		return -1
	}
	return getWaitExitCode(state.Sys().(syscall.WaitStatus))
}
