package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/afk/afk/bot/service"
)

// Arguments with which afk re-executes itself in the sandbox.
const (
	initArg         = "--sandbox-init"
	purgeSecretsArg = "--sandbox-forget"
)

// Init must be called first in main and in TestMain. If the sandbox started this
// process, Init runs the requested helper and exits; otherwise it returns.
func Init() {
	if len(os.Args) < 2 || len(os.Args) > 2 && os.Args[1] != service.SupervisorArg {
		return
	}
	var exit int
	var err error
	switch os.Args[1] {
	case initArg:
		exit, err = runInit()
	case purgeSecretsArg:
		err = runSecretPurge(os.Stdin)
	case service.SupervisorArg:
		exit, err = service.Supervise(os.Args[2:])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		exit = 127
	}
	syscall.Exit(exit) // Under the race detector, os.Exit first sleeps for a second.
}

// runInit runs as PID 1 of the namespace: when it exits, the kernel kills all other processes.
// Its control socket is stdin, the only descriptor that sudo passes on. The protocol is:
//
//	init:   one byte, once the namespaces exist
//	parent: the command's stdio descriptors, then the processSpec
//	init:   listeners for processSpec.Ports, once the command has started
//	parent: one byte to send SIGINT; closing the socket kills all processes
func runInit() (int, error) {
	if os.Getpid() != 1 {
		return 0, errors.New(initArg + " is for afk's own use")
	}
	if err := resetInheritedState(); err != nil {
		return 0, err
	}
	// The command runs as the same user, and must not be able to trace or terminate init.
	if err := SetNonDumpable(); err != nil {
		return 0, err
	}
	signal.Notify(make(chan os.Signal, 1), fatalSignals...)
	parentConn, err := newUnixConn(os.Stdin)
	if err != nil {
		return 0, err
	}
	pid, err := receiveAndStartProcess(parentConn)
	if err != nil {
		return 0, err
	}
	go forwardInterrupts(parentConn, pid)
	return reapChildren(pid)
}

// resetInheritedState keeps the command from inheriting afk's umask, OOM score and file descriptors.
func resetInheritedState() error {
	syscall.Umask(0o022)
	// The OOM killer should pick the command, so that afk survives to report it.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

var fatalSignals = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT,
	syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGTERM, syscall.SIGSYS,
}

func receiveAndStartProcess(parentConn *net.UnixConn) (pid int, err error) {
	if _, err := parentConn.Write([]byte{0}); err != nil {
		return 0, err
	}
	stdio, err := receiveFiles(parentConn)
	if err != nil {
		return 0, err
	}
	defer closeFiles(stdio)
	var spec processSpec
	if err := gob.NewDecoder(parentConn).Decode(&spec); err != nil {
		return 0, err
	}
	listeners, err := openListeners(spec.Ports)
	if err != nil {
		return 0, err
	}
	defer closeFiles(listeners)
	cmd, err := spec.startProcess(stdio)
	if err != nil {
		return 0, err
	}
	return cmd.Process.Pid, sendFiles(parentConn, listeners)
}

// openListeners listens on ports in the sandbox's network namespace. The parent
// accepts the connections, so init relays no traffic.
func openListeners(ports []int) (files []*os.File, err error) {
	for _, port := range ports {
		// Loopback is the only interface, so this binds 127.0.0.1 and ::1.
		l, err := net.Listen("tcp", ":"+strconv.Itoa(port))
		if err != nil {
			return nil, err
		}
		file, err := l.(*net.TCPListener).File()
		if err != nil {
			return nil, err
		}
		l.Close()
		files = append(files, file)
	}
	return files, nil
}

func forwardInterrupts(parentConn *net.UnixConn, pid int) {
	for {
		if _, err := parentConn.Read(make([]byte, 1)); err != nil {
			os.Exit(128 + int(syscall.SIGKILL))
		}
		_ = syscall.Kill(-pid, syscall.SIGINT)
	}
}

func reapChildren(commandPID int) (int, error) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == commandPID {
			return getWaitExitCode(status), nil
		}
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, err
		}
	}
}

// processSpec describes the command for init to start. It is sent over a socket,
// because any host user can read a process's arguments.
type processSpec struct {
	Args, Env   []string
	Dir, Home   string
	ConfigFiles map[string]string // contents by path relative to Home
	Symlinks    map[string]string // targets by path relative to Home
	Ports       []int             // ports on which init listens for the parent
}

func (spec processSpec) startProcess(stdio []*os.File) (*exec.Cmd, error) {
	spec.writeConfigFiles()
	path := spec.Args[0]
	if !strings.Contains(path, "/") {
		if path = LookPath(path, spec.Env); path == "" {
			return nil, errors.New("it is not on the sandbox's PATH; install it in an earlier step, or name its directory in `allow-paths`")
		}
	}
	cmd := &exec.Cmd{
		Path: path, Args: spec.Args, Env: spec.Env, Dir: spec.Dir,
		Stdin: stdio[0], Stdout: stdio[1], Stderr: stdio[2],
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	return cmd, cmd.Start()
}

func (spec processSpec) writeConfigFiles() {
	for name, target := range spec.Symlinks {
		path := filepath.Join(spec.Home, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		_ = os.Symlink(target, path)
	}
	for name, text := range spec.ConfigFiles {
		path := filepath.Join(spec.Home, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_, _ = f.WriteString(text)
			f.Close()
		}
	}
}
