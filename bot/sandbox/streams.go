package sandbox

import (
	"errors"
	"io"
	"os"
	"reflect"
	"sync"
	"syscall"
	"time"
)

// maxPipeCapacity bounds the output that can remain in a pipe after a command exits.
const maxPipeCapacity = 1 << 20

// stdioPipes are a command's standard streams. They are always pipes, so the
// command never gets a descriptor for afk's terminal or files.
type stdioPipes struct {
	command      Command
	childEnds    []*os.File // stdin, stdout and stderr
	parentEnds   []*os.File // only two if stdout and stderr share a writer
	outputCopies sync.WaitGroup
	stdinDone    chan struct{}
}

func openStdioPipes(c Command) (*stdioPipes, error) {
	s := &stdioPipes{command: c}
	for fd := range 3 {
		if fd == 2 && isSameWriter(c.Stdout, c.Stderr) {
			s.childEnds = append(s.childEnds, s.childEnds[1])
			break
		}
		outer, inner, err := os.Pipe()
		if err != nil {
			s.drainAndClose()
			return nil, err
		}
		if fd == 0 {
			outer, inner = inner, outer
		}
		// Lets a different sandbox user open /dev/stderr.
		_ = inner.Chmod(0o666)
		s.childEnds, s.parentEnds = append(s.childEnds, inner), append(s.parentEnds, outer)
	}
	return s, nil
}

func isSameWriter(a, b io.Writer) bool {
	return a == nil && b == nil || reflect.ValueOf(a).Comparable() && a == b
}

// startCopying starts the copy goroutines. Call it after the command has received childEnds.
func (s *stdioPipes) startCopying() {
	closeFiles(s.childEnds)
	s.stdinDone = make(chan struct{})
	go func() {
		if s.command.Stdin != nil {
			_, _ = io.Copy(s.parentEnds[0], s.command.Stdin)
		}
		s.parentEnds[0].Close()
		close(s.stdinDone)
	}()
	for i, pipe := range s.parentEnds[1:] {
		to := []io.Writer{s.command.Stdout, s.command.Stderr}[i]
		if to == nil {
			to = io.Discard
		}
		s.outputCopies.Go(func() {
			defer pipe.Close()
			if _, err := io.Copy(to, struct{ io.Reader }{pipe}); errors.Is(err, os.ErrDeadlineExceeded) {
				drainPipe(to, pipe)
			}
		})
	}
}

// drainPipe copies the buffered content of pipe without waiting for its writers to close it.
func drainPipe(to io.Writer, pipe *os.File) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		buffer := make([]byte, 32<<10)
		for remaining := maxPipeCapacity; remaining > 0; {
			n, _ := syscall.Read(int(fd), buffer)
			if n <= 0 {
				return
			}
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
			remaining -= n
		}
	})
}

func (s *stdioPipes) drainAndClose() {
	closeFiles(s.childEnds)
	for _, pipe := range s.parentEnds {
		_ = pipe.SetReadDeadline(time.Now())
	}
	s.outputCopies.Wait()
	closeFiles(s.parentEnds)
	if s.stdinDone != nil {
		select {
		case <-s.stdinDone:
		case <-time.After(100 * time.Millisecond): // a read from Command.Stdin may block forever
		}
	}
}

func closeFiles(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}
