package console

import (
	"errors"
	"strings"
	"testing"

	"github.com/afk/afk/bot/text"
)

const secret = "q7Lw9xZr2VbN4mKd"

func assertOutput(t *testing.T, style Style, action func(*Console), expected string) {
	t.Helper()
	var out strings.Builder
	c := New(&out, style)
	c.AddSecrets(secret)
	action(c)
	c.SetPhase("") // stops the refresh timer
	if out.String() != expected {
		t.Errorf("output = %q; expected %q", &out, expected)
	}
}

func TestSetPhaseFormatsPerStyle(t *testing.T) {
	action := func(c *Console) { c.SetPhase("One"); c.Logf("%d", 1); c.SetPhase("Two") }
	assertOutput(t, Style{Job: true}, action, "::group::One\n1\n::endgroup::\n::group::Two\n::endgroup::\n")
	assertOutput(t, Style{}, action, "== One\n1\n== Two\n")
	assertOutput(t, Style{Colour: true}, action, "\x1b[1m== One\x1b[0m\n1\n\x1b[1m== Two\x1b[0m\n")
}

func TestLogClearsAndRedrawsStatusLine(t *testing.T) {
	var out strings.Builder
	c := New(&out, Style{Terminal: true})
	c.StartStatusLine(func() float64 { return 1.5 })
	c.SetPhase("Work")
	c.Logf("news")
	c.SetPhase("")
	if got := out.String(); !strings.Contains(got, " · $1.50\r\x1b[Knews\nWork · ") || !strings.HasSuffix(got, "\r\x1b[K") {
		t.Errorf("output = %q; expected the status line to be cleared and redrawn", got)
	}
}

func TestConsoleEscapesUntrustedText(t *testing.T) {
	hostile := "::error::" + secret[:4] + "\x1b[0m" + secret[4:] + "\n##[group]" + text.NoMoreTasksSentinel
	const first, second = ":error::***", "## [group]< promise>NO MORE TASKS</promise>"
	job := Style{Job: true}
	assertOutput(t, job, func(c *Console) { c.Log(hostile) }, ": "+first+"\n"+second+"\n")
	assertOutput(t, job, func(c *Console) { c.LogUntrusted(hostile) }, "  | :"+first+"\n  | "+second+"\n")
	assertOutput(t, job, func(c *Console) { c.AnnotateError(errors.New(hostile)) }, "::error::: "+first+" "+second+"\n")
	assertOutput(t, job, (*Console).PrintSentinel, text.NoMoreTasksSentinel+"\n")
}

func TestMaskSecretWritesCommandOnlyInJob(t *testing.T) {
	action := func(c *Console) { c.MaskSecret("a-fresh-token"); c.Log("a-fresh-token") }
	assertOutput(t, Style{Job: true}, action, "::add-mask::a-fresh-token\n***\n")
	assertOutput(t, Style{}, action, "***\n")
}

func TestLogUntrustedRedactsMultilineKey(t *testing.T) {
	const begin, end = "-----BEGIN " + "PRIVATE KEY-----", "-----END PRIVATE KEY-----"
	body := strings.Repeat("Ab3/", 16)
	assertOutput(t, Style{}, func(c *Console) {
		for _, line := range []string{begin, body, "another stream", "Ab3=", end, body} {
			c.LogUntrusted(line)
		}
	}, "  | "+strings.Join([]string{begin, "***", "another stream", "***", end, body}, "\n  | ")+"\n")
}
