// Package console logs a run's progress: as groups in a job's log, and with a
// live status line on a terminal. All output is redacted and escaped.
package console

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/afk/afk/bot/actions"
	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/secrets"
	"github.com/afk/afk/bot/text"
)

// Style describes the output destination.
type Style struct{ Job, Terminal, Colour bool }

// Console writes a run's log. It is safe for concurrent use.
type Console struct {
	KnownSecrets *secrets.Registry

	out         io.Writer
	style       Style
	getScanner  func() (*secrets.Scanner, error)
	keyRedactor secrets.PrivateKeyRedactor

	mu           sync.Mutex
	phase        string
	startTime    time.Time
	getCostUSD   func() float64
	refreshTimer *time.Timer
}

// New returns a Console with no known secrets.
func New(out io.Writer, style Style) *Console {
	known := &secrets.Registry{}
	return &Console{KnownSecrets: known, out: out, style: style, getScanner: sync.OnceValues(func() (*secrets.Scanner, error) {
		return secrets.NewScanner(known, nil, nil)
	})}
}

// AddSecrets redacts values from all later output.
func (c *Console) AddSecrets(values ...string) { c.KnownSecrets.Add(values...) }

// MaskSecret redacts a secret that afk generated, and registers it with the runner in a job.
func (c *Console) MaskSecret(secret string) {
	c.AddSecrets(secret)
	if c.style.Job {
		c.writeAboveStatusLine(func() { actions.WriteCommand(c.out, "add-mask", secret) })
	}
}

// Redact removes known secrets and matches of secret patterns from the untrusted text s.
func (c *Console) Redact(s string) string {
	scanner, err := c.getScanner()
	if err != nil {
		return "[withheld: the secret scanner failed to initialize]"
	}
	return scanner.Redact(s)
}

// Logf formats and logs one of afk's own messages.
func (c *Console) Logf(format string, args ...any) { c.Log(fmt.Sprintf(format, args...)) }

// Log is Logf without formatting.
func (c *Console) Log(s string) { c.printLines("", c.KnownSecrets.Redact(s)) }

// LogUntrusted logs the output of an agent or a command, with a prefix that distinguishes it from afk's messages.
func (c *Console) LogUntrusted(s string) { c.printLines("  | ", c.Redact(c.keyRedactor.Redact(s))) }

func (c *Console) printLines(prefix, s string) {
	var lines strings.Builder
	for line := range strings.SplitSeq(strings.TrimRight(s, "\n"), "\n") {
		lines.WriteString(sanitize.EscapeLogLine(prefix+line) + "\n")
	}
	c.writeAboveStatusLine(func() { fmt.Fprint(c.out, lines.String()) })
}

// AnnotateError adds err to the job's page as an error annotation. It does nothing outside a job.
func (c *Console) AnnotateError(err error) {
	if c.style.Job {
		message := sanitize.EscapeLogLine(c.KnownSecrets.Redact(err.Error()))
		c.writeAboveStatusLine(func() { actions.WriteCommand(c.out, "error", message) })
	}
}

// PrintSentinel prints the marker that no actionable task remains. All other methods escape it.
func (c *Console) PrintSentinel() {
	c.writeAboveStatusLine(func() { fmt.Fprintln(c.out, text.NoMoreTasksSentinel) })
}

// StartStatusLine starts the status line's timer and sets the source of the cost that it shows.
func (c *Console) StartStatusLine(getCostUSD func() float64) {
	c.writeAboveStatusLine(func() { c.startTime, c.getCostUSD = time.Now(), getCostUSD })
}

// SetPhase ends the current phase and, unless name is empty, starts the next.
func (c *Console) SetPhase(name string) {
	c.writeAboveStatusLine(func() {
		if c.style.Job && c.phase != "" {
			actions.WriteCommand(c.out, "endgroup", "")
		}
		switch c.phase = name; {
		case name == "":
		case c.style.Job:
			actions.WriteCommand(c.out, "group", name)
		case c.style.Colour:
			fmt.Fprintf(c.out, "\x1b[1m== %s\x1b[0m\n", name)
		default:
			fmt.Fprintf(c.out, "== %s\n", name)
		}
	})
}

// writeAboveStatusLine clears the status line, calls write, and redraws the status line.
func (c *Console) writeAboveStatusLine(write func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refreshTimer != nil {
		c.refreshTimer.Stop()
		c.refreshTimer = nil
		fmt.Fprint(c.out, "\r\x1b[K")
	}
	write()
	if c.style.Terminal && c.phase != "" && c.getCostUSD != nil {
		fmt.Fprintf(c.out, "%s · %s · $%.2f", c.phase, time.Since(c.startTime).Round(time.Second), c.getCostUSD())
		c.refreshTimer = time.AfterFunc(time.Second, func() { c.writeAboveStatusLine(func() {}) })
	}
}
