package sandbox

import (
	"crypto/rand"
	"net"
	"net/http"
	"os/exec"
	"syscall"
)

type unconfinedProcess struct{ cmd *exec.Cmd }

func (inst *Instance) startUnconfined(spec processSpec, streams *stdioPipes, n *commandNetwork) (process, error) {
	if n.modelHandler != nil {
		if err := inst.modelListener.serveModel(n); err != nil {
			return nil, err
		}
	}
	cmd, err := spec.startProcess(streams.childEnds)
	return unconfinedProcess{cmd}, err
}

func (p unconfinedProcess) sendInterrupt() { _ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT) }
func (p unconfinedProcess) forceKill()     { _ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }

func (p unconfinedProcess) waitForExit() int {
	_ = p.cmd.Wait()
	p.forceKill()
	return getProcessExitCode(p.cmd.ProcessState)
}

// modelListener is the host loopback port that serves the model when the sandbox is disabled.
// Its URL has a random path, because other host users can connect to the port.
type modelListener struct {
	listener   *net.TCPListener
	secretPath string
}

func openModelListener() (*modelListener, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	return &modelListener{l, "/" + rand.Text()}, nil
}

func (ml *modelListener) getURL() string {
	return "http://" + ml.listener.Addr().String() + ml.secretPath
}

// serveModel serves on a duplicate of the listener, so the port stays bound after the command exits.
func (ml *modelListener) serveModel(n *commandNetwork) error {
	file, err := ml.listener.File()
	if err != nil {
		return err
	}
	defer file.Close()
	l, err := net.FileListener(file)
	if err != nil {
		return err
	}
	n.closers = append(n.closers, serveHTTP(n.ctx, l, http.StripPrefix(ml.secretPath, n.modelHandler)), l)
	return nil
}

func (ml *modelListener) closeListener() { ml.listener.Close() }
