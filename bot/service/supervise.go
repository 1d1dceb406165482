package service

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
)

const (
	// SupervisorArg is the argument with which afk's binary must call Supervise.
	SupervisorArg = "--sandbox-services"
	// StartFailureExitCode is the supervisor's exit code if a service did not start, so the command did not run.
	StartFailureExitCode = 125
)

// Supervisor is the configuration of the process that runs a command while services are up.
type Supervisor struct {
	Services   []Service
	DataDir    string // each service keeps its files in a subdirectory
	SearchPath string // the PATH of built-in servers
}

// WrapCommand returns the arguments that run args under the supervisor. executablePath is afk's binary.
func (s Supervisor) WrapCommand(executablePath string, args []string) []string {
	spec, _ := json.Marshal(s) //nolint:errchkjson // It has only strings and integers.
	// The encoding keeps `pkill -f postgres` from matching the supervisor.
	return append([]string{executablePath, SupervisorArg, hex.EncodeToString(spec)}, args...)
}

// Supervise takes the arguments after SupervisorArg. It starts the services, runs the command,
// stops the services, and returns the exit code. It writes to stderr only if a service fails.
func Supervise(args []string) (exitCode int, err error) {
	var spec Supervisor
	if len(args) < 2 || json.NewDecoder(hex.NewDecoder(strings.NewReader(args[0]))).Decode(&spec) != nil {
		return 0, errors.New(SupervisorArg + " is for afk's own use")
	}
	// The command is in this process group and gets the same signals; the supervisor must outlive it.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	servers, err := startServers(ctx, spec)
	defer stopServers(servers)
	if err != nil {
		fmt.Fprintln(os.Stderr, "afk:", err)
		return StartFailureExitCode, nil
	}
	exitCode, err = runCommand(args[1:])
	for _, s := range servers {
		if exitCode != 0 && s.hasExited() {
			fmt.Fprintln(os.Stderr, "afk:", s.newError("exited while the command was running"))
		}
	}
	return exitCode, err
}

// startServers starts the services concurrently. The caller must stop the servers even after an error.
func startServers(ctx context.Context, spec Supervisor) (servers []*server, err error) {
	group, ctx := errgroup.WithContext(ctx)
	for i, service := range spec.Services {
		s := &server{service: service, searchPath: spec.SearchPath, dir: filepath.Join(spec.DataDir, strconv.Itoa(i))}
		servers = append(servers, s)
		group.Go(func() error { return s.startProcess(ctx) })
	}
	return servers, group.Wait()
}

func stopServers(servers []*server) {
	var group sync.WaitGroup
	for _, s := range servers {
		group.Go(s.stopProcess)
	}
	group.Wait()
}

func runCommand(args []string) (exitCode int, err error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
