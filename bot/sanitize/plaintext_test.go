package sanitize

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/afk/afk/bot/text"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line still overrides.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "3000")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// assertRewrites checks rewrite against cases. In expected values, ¦ represents text.ZeroWidthSpace.
func assertRewrites(t *testing.T, rewrite func(string) string, cases map[string]string) {
	t.Helper()
	for in, expected := range cases {
		if got := strings.ReplaceAll(rewrite(in), text.ZeroWidthSpace, "¦"); got != expected {
			t.Errorf("rewrite(%q) = %q; expected %q", in, got, expected)
		}
	}
}

func assertUnchanged(t *testing.T, rewrite func(string) string, inputs ...string) {
	t.Helper()
	for _, in := range inputs {
		assertRewrites(t, rewrite, map[string]string{in: in})
	}
}

func TestEscapeCommitText(t *testing.T) {
	assertUnchanged(t, EscapeCommitText, "fix: round the total (see #12)", "Bump actions/checkout@v4", "dry-run: show the prompt", "Add a prefix #2\n\nBecause: it reads well.")
	assertRewrites(t, EscapeCommitText, map[string]string{
		"Fixes #12":                                        "Fixes issue 12",
		"fix(#12): crash":                                  "fix(issue 12): crash",
		"CLOSED: GH-7, resolves o/r#8":                     "CLOSED: issue 7, resolves o/r issue 8",
		"close\r\nhttps://github.com/o/r/issues/9":         "close\nhttps://github.com/o/r issue 9",
		"Fi\u200bxes #1":                                   "Fixes issue 1",
		"Thanks @octocat and @org/team":                    "Thanks @¦octocat and @¦org/team",
		"Tidy [Skip CI] [no ci]":                           "Tidy (Skip CI) (no ci)",
		"x\n\nCo-authored-by: A <a@b.c>\nskip-checks:true": "x\n\nCo-authored-by - A <a@b.c>\nskip-checks -true",
		"a\x1b[2J\x00b " + text.NoMoreTasksSentinel:        "ab < promise>NO MORE TASKS</promise>",
	})
}

func TestEscapeLogLine(t *testing.T) {
	assertUnchanged(t, EscapeLogLine, "\tstd::vector<int> ## [x]", "日本語 👩‍💻")
	assertRewrites(t, EscapeLogLine, map[string]string{
		"::add-mask::x":                              ": :add-mask::x",
		" \u00a0\t::error::x\r\n":                    " \u00a0\t: :error::x",
		":\u200b:error::x":                           ": :error::x",
		"\x1b[0m::stop-commands::x":                  ": :stop-commands::x",
		"ok\r::error::x\n::b::":                      "ok ::error::x ::b::",
		"a ##[error]b ###\x00[c]":                    "a ## [error]b ### [c]",
		"\x1b]8;;http://x\x1b\\link\x1b]8;;\a\u009b": "link",
		text.NoMoreTasksSentinel:                     "< promise>NO MORE TASKS</promise>",
	})
}

func TestEscapedMentionSurvivesFurtherEscaping(t *testing.T) {
	assertRewrites(t, func(s string) string { return EscapeLogLine(text.CollapseWhitespace(EscapeCommitText(s))) }, map[string]string{"cc @a": "cc @¦a"})
}

func TestEscapeMarkdownLineReplacesEmptyCodeSpanWithSpace(t *testing.T) {
	assertRewrites(t, EscapeMarkdownLine, map[string]string{"sec` `ret": "sec ret"})
}
