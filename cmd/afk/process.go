package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/local"
	"github.com/afk/afk/bot/options"
	"github.com/afk/afk/bot/sanitize"
)

// processContext holds the standard streams, environment and working directory that commands use.
type processContext struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	environ        []string
	dir            string
}

func (p processContext) getenv(name string) string { return options.Getenv(p.environ, name) }

func (p processContext) isInActions() bool { return p.getenv("GITHUB_ACTIONS") == "true" }

// isInAgentRun reports whether this process belongs to an agent that `afk run` started.
func (p processContext) isInAgentRun() bool {
	return p.getenv(rpc.SocketVariable)+p.getenv(rpc.CheckoutVariable) != ""
}

func (p processContext) resolvePath(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(p.dir, name)
}

// runProgram runs a program such as git in the working directory, and returns its trimmed standard output.
func (p processContext) runProgram(ctx context.Context, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env = p.dir, p.environ
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}

// openClone returns the work tree that contains the working directory.
func (p processContext) openClone() (local.Clone, error) { return local.Open(p.dir, p.environ) }

func (p processContext) getCacheDir() string {
	home := p.getenv("HOME")
	if home != "" {
		home = filepath.Join(home, ".cache")
	}
	return filepath.Join(cmp.Or(p.getenv("XDG_CACHE_HOME"), p.getenv("RUNNER_TOOL_CACHE"), home, os.TempDir()), "afk")
}

func (p processContext) newConsole(out io.Writer) *console.Console {
	file, isFile := out.(*os.File)
	terminal := isFile && term.IsTerminal(int(file.Fd())) && p.getenv("TERM") != "dumb" && !p.isInActions()
	return console.New(out, console.Style{Job: p.isInActions(), Terminal: terminal, Colour: terminal && p.getenv("NO_COLOR") == ""})
}

func redactError(log *console.Console, err error) error {
	if err == nil || errors.As(err, &exitError{}) {
		return err
	}
	return errors.New(log.KnownSecrets.Redact(err.Error()))
}

// writeSanitized prints untrusted text so that it cannot inject terminal escapes or runner commands.
func writeSanitized(w io.Writer, s string) error {
	var lines strings.Builder
	for line := range strings.Lines(s) {
		lines.WriteString(sanitize.EscapeLogLine(strings.TrimSuffix(line, "\n")) + "\n")
	}
	_, err := io.WriteString(w, lines.String())
	return err
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// newInterruptibleReader unblocks reads when ctx ends, since a handled signal does not interrupt a read.
func newInterruptibleReader(ctx context.Context, input io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(errors.New("interrupted")) })
	return lazyReader{r, sync.OnceFunc(func() {
		go func() {
			_, err := io.Copy(w, input)
			w.CloseWithError(err)
		}()
	})}
}

// lazyReader does not consume the input until the first Read.
type lazyReader struct {
	pipe  io.Reader
	start func()
}

func (l lazyReader) Read(p []byte) (int, error) {
	l.start()
	return l.pipe.Read(p)
}
