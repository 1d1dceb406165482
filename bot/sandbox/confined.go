package sandbox

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	launchTimeout = 30 * time.Second
	killTimeout   = 5 * time.Second
)

var errBubblewrapTooOld = errors.New("the sandbox needs bubblewrap 0.5 or later")

type confinedProcess struct {
	cmd      *exec.Cmd
	initConn *net.UnixConn
	stderr   truncatedOutput // from sudo, bubblewrap or init
}

func (inst *Instance) startConfined(ctx context.Context, spec processSpec, internal bool, layers []*homeLayer, streams *stdioPipes, n *commandNetwork) (_ process, err error) {
	p, err := inst.launchInit(ctx, internal, layers)
	if err != nil {
		return nil, err
	}
	spec.Ports = n.listPorts()
	return p, p.runInitExchange(ctx, func() error { return p.sendProcessSpec(spec, streams, n) })
}

func (inst *Instance) launchInit(ctx context.Context, internal bool, layers []*homeLayer) (*confinedProcess, error) {
	s := inst.sandbox
	if ctx.Err() != nil {
		return nil, wrapContextError(ctx)
	}
	prefix, home, err := inst.prepareOverlay(layers)
	if err != nil {
		return nil, err
	}
	mounts, dirs := inst.mounts, []string{"--bind", inst.getHostPath("work"), inst.WorkDir(), "--bind", home, inst.HomeDir()}
	if internal {
		mounts, dirs = inst.internalMounts, append(dirs, "--bind", inst.getHostPath("keep"), inst.StateDir())
	} else if len(inst.services) > 0 {
		dirs = append(dirs, "--bind", inst.getHostPath("services"), inst.getSandboxPath("services"))
	}
	parentSocket, childSocket, err := createSocketPair()
	if err != nil {
		return nil, err
	}
	args := s.buildLaunchArgs(prefix, slices.Concat(buildMountArgs(mounts), dirs))
	p := &confinedProcess{cmd: s.newHostCommand(context.Background(), args[0], args[1:]...), initConn: parentSocket}
	p.cmd.Dir, p.cmd.Stdin, p.cmd.Stderr = s.cfg.Dir, childSocket, &p.stderr
	// A separate session keeps Ctrl-C from reaching the command directly.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.cmd.WaitDelay = killTimeout
	err = p.cmd.Start()
	childSocket.Close()
	if err != nil {
		parentSocket.Close()
		return nil, err
	}
	return p, p.runInitExchange(ctx, func() error {
		_, err := p.initConn.Read(make([]byte, 1))
		return err
	})
}

// runInitExchange runs exchange with launchTimeout. On failure it kills the process and returns its stderr as the error.
func (p *confinedProcess) runInitExchange(ctx context.Context, exchange func() error) error {
	_ = p.initConn.SetDeadline(time.Now().Add(launchTimeout))
	stop := context.AfterFunc(ctx, func() { _ = p.initConn.SetReadDeadline(time.Now()) })
	err := exchange()
	if stop() && err == nil {
		return p.initConn.SetDeadline(time.Time{})
	}
	p.killAndWait()
	if ctx.Err() != nil {
		return wrapContextError(ctx)
	}
	if strings.Contains(p.stderr.String(), "Unknown option") {
		return fmt.Errorf("%w (%s)", errBubblewrapTooOld, &p.stderr)
	}
	return errors.New(cmp.Or(p.stderr.String(), err.Error()))
}

// sendProcessSpec implements the parent side of the protocol documented at runInit.
func (p *confinedProcess) sendProcessSpec(spec processSpec, streams *stdioPipes, n *commandNetwork) error {
	if err := sendFiles(p.initConn, streams.childEnds); err != nil {
		return err
	}
	if err := gob.NewEncoder(p.initConn).Encode(spec); err != nil {
		return err
	}
	files, err := receiveFiles(p.initConn)
	if err != nil {
		return err
	}
	defer closeFiles(files)
	for _, file := range files {
		l, err := net.FileListener(file)
		if err != nil {
			return err
		}
		n.serveListener(l)
	}
	return nil
}

func (p *confinedProcess) killAndWait() {
	p.forceKill()
	p.waitForExit()
}

func (p *confinedProcess) sendInterrupt() { _, _ = p.initConn.Write([]byte{0}) }

// forceKill closes the control socket, which makes init exit; afk cannot signal a process started by sudo.
func (p *confinedProcess) forceKill() {
	p.initConn.Close()
	time.AfterFunc(killTimeout, func() { _ = p.cmd.Process.Kill() })
}

func (p *confinedProcess) waitForExit() int {
	_ = p.cmd.Wait()
	p.initConn.Close()
	return getProcessExitCode(p.cmd.ProcessState)
}

const maxFilesPerMessage = 250

func createSocketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	parentSocket, childSocket := os.NewFile(uintptr(fds[0]), "init"), os.NewFile(uintptr(fds[1]), "afk")
	defer parentSocket.Close()
	conn, err := newUnixConn(parentSocket)
	if err != nil {
		childSocket.Close()
	}
	return conn, childSocket, err
}

func newUnixConn(f *os.File) (*net.UnixConn, error) {
	conn, err := net.FileConn(f)
	if unix, ok := conn.(*net.UnixConn); ok {
		return unix, nil
	}
	return nil, errors.Join(errors.New("the sandbox's control connection is not a Unix socket; check whether sudo logs input"), err)
}

func sendFiles(conn *net.UnixConn, files []*os.File) error {
	var fds []int
	for _, f := range files {
		fds = append(fds, int(f.Fd()))
	}
	_, _, err := conn.WriteMsgUnix([]byte{0}, syscall.UnixRights(fds...), nil)
	return err
}

func receiveFiles(conn *net.UnixConn) (files []*os.File, err error) {
	rights := make([]byte, syscall.CmsgSpace(4*maxFilesPerMessage))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(rights[:n])
	if err != nil || len(messages) == 0 {
		return nil, errors.Join(io.ErrUnexpectedEOF, err)
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	for _, fd := range fds {
		files = append(files, os.NewFile(uintptr(fd), "passed"))
	}
	return files, err
}
