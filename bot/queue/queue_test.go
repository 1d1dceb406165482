package queue

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afk/afk/bot/policy"
	"github.com/afk/afk/issues"
)

func TestParsePriority(t *testing.T) {
	for expected, labels := range []string{
		"P0|critical|🔥 Urgent|priority/critical-urgent|Priority: Very High|p3,P0",
		"p1|priority: high|Priority/High|high-priority|P-high|🔴 prio:1|:fire: P1|P1: soon|priority/important-soon",
		"|bug|P2|priority: medium|effort: low|high risk|not urgent|1|p2p|priority|needs priority|blocked",
		"P3|low priority|bug,Priority::Low|low",
		"P4|priority/backlog|priority: lowest",
	} {
		for label := range strings.SplitSeq(labels, "|") {
			if got := parsePriority(strings.Split(label, ",")); got != expected {
				t.Errorf("parsePriority(%q) = %d; expected %d", label, got, expected)
			}
		}
	}
}

var testRepository = issues.Repository{Owner: "o", Name: "r", URL: "https://github.com/o/r"}

func TestParseBlockers(t *testing.T) {
	for expected, bodies := range map[string][]string{
		"#1": {
			"Blocked by #1", "\ufeffBLOCKED BY: #1\r\n", "**Depends on:** #1.", "__Blocked-by__ issue GH-1", "- [ ] depends on O/R#1",
			"This depends on #1, which is like #2.", "Blocked by #1. See #2", "Blocked by the new parser in #1", "Blocked by ~~#2~~ #1",
			"Blocked by https://github.com/o/r/issues/1#issuecomment-2", "Depends on [the parser](https://github.com/o/r/pull/1/files)",
			"### Blocked by\n\n#1\n\n### Related\n\n#2", "Blocked by #1\nDepends on #1\n#2 is similar", "Not blocked by #2, but blocked by #1",
			"<!-- hint -->\nDepends on <https://github.com/o/r/issues/1>", "| Blocked by | #1 |", "Blocked by\u00a0#1",
		},
		"#1 #2 x/y#3": {
			"Depends on #1 (the parser), #2 and x/y#3",
			"## Blocked by\r\n\r\n- #1 like #9\r\n- [ ] The parser (#2)\r\n  - notes in #9\r\n- https://github.com/x/y/issues/3\r\n\r\nSee #9\r\n- #9",
			"**Depends on:**\n1. #1, #2\n2. x/y#3", "- Blocked by:\n  - #1\n  - #2\n  - x/y#3\n- #9", "Blockers\n---\n#1\n#2\nx/y#3",
		},
		"": {
			"", "See #1", "Blocks #1", "Not blocked by #1", "It doesn't depend on #1", "No longer blocked by #1", "Unblocked by #1", "Was blocked by #1",
			"#2 is blocked by #1", "`blocked by #1`", "```\nBlocked by #1\n```", "    Blocked by #1", "> Blocked by #1", "<!-- Blocked by #1 -->",
			"~~Blocked by #1~~", "It depends on the locale, as in #1", "## Blocked by\n\nNone. See #1", "## Blocked by\n- None (see #1)",
			"Not blocked by:\n- #1", "Blocked by https://example.com/o/r/issues/1", "Blocked by #0, #12345678901234567890",
		},
	} {
		for _, body := range bodies {
			var got []string
			for _, ref := range parseBlockers(body, testRepository) {
				got = append(got, fmt.Sprintf("%s#%d", ref.Repository, ref.Number))
			}
			if strings.Join(got, " ") != expected {
				t.Errorf("parseBlockers(%q) = %v; expected %s", body, got, expected)
			}
		}
	}
}

func FuzzParseBlockers(f *testing.F) {
	f.Add("## Blocked by\n- [x] #1, a/b#2\n\n> depends on [a](https://github.com/o/r/issues/3)")
	f.Fuzz(func(t *testing.T, body string) {
		for _, ref := range parseBlockers(body, testRepository) {
			if ref.Number <= 0 || ref.Repository == testRepository.FullName() {
				t.Fatalf("parseBlockers() returned %v; expected a positive number and a normalized repository", ref)
			}
		}
	})
}

func TestIsRepeatedApproach(t *testing.T) {
	const failed = "Round each invoice line to two decimals in total.go"
	for approach, expected := range map[string]bool{
		failed: true,
		"In total.go, rounding the invoice lines to two decimals":                                           true,
		"This time I will carefully try again to just ROUND each invoice line to two decimals in total.go!": true,
		"Round each invoice row to two decimals in total.go":                                                true,
		failed + ", but differently":                                                                        true,
		failed + ", using integer cents":                                                                    false,
		failed + ", this time with big.Rat":                                                                 false,
		failed + " but half-even":                                                                           false,
		"Do not round each invoice line to two decimals in total.go":                                        false,
		"Sum in integer cents and round once":                                                               false,
		"Round the total":                                                                                   false,
	} {
		if policy.IsRepeatedApproach(approach, failed) != expected {
			t.Errorf("IsRepeatedApproach(%q) = %v; expected %v", approach, !expected, expected)
		}
	}
	for _, c := range []struct {
		approach, failed string
		expected         bool
	}{
		{"Use a channel", "Use a mutex", false},
		{"approach 2", "approach 1", false},
		{"try it", "Try it.", true},
		{"try B", "try A", false},
		{"Use a mutex", "", false},
		{"各行を丸める。", "各行を丸める", true},
		{"合計を整数で計算する", "各行を丸める", false},
	} {
		if policy.IsRepeatedApproach(c.approach, c.failed) != c.expected {
			t.Errorf("IsRepeatedApproach(%q, %q) = %v; expected %v", c.approach, c.failed, !c.expected, c.expected)
		}
	}
}

func FuzzParsePriority(f *testing.F) {
	for _, label := range []string{"P1", "priority: very high", ":fire: urgent", "prio", "very"} {
		f.Add(label)
	}
	f.Fuzz(func(t *testing.T, label string) {
		if level := parsePriority([]string{label}); level < 0 || level >= len(priorityLevelNames) || parsePriority([]string{label, "p0"}) != 0 {
			t.Errorf("parsePriority(%q) = %d; expected 0 to 4, and 0 together with p0", label, level)
		}
	})
}
