package prompt

import (
	"strings"
	"testing"

	"github.com/afk/afk/bot/task"
)

func TestReviewPromptAsksAboutTestResults(t *testing.T) {
	prompt := Review{Validation: task.ValidationResult{
		Checks:              []task.CheckResult{{TestsFailingOnBase: []string{"TestDNS"}}},
		ChangedExpectations: []string{"TestTotal"}, RestoredTestsResult: &task.CheckResult{Output: "expected 10.04"},
	}}.String()

	for _, part := range []string{"# Changed expectations", "```\nTestTotal\n\nexpected 10.04\n```", "if the task asks to fix", "```\nTestDNS\n```"} {
		if !strings.Contains(prompt, part) {
			t.Errorf("the prompt lacks %q:\n%s", part, prompt)
		}
	}
	if prompt := (Review{}).String(); strings.Contains(prompt, "# Changed expectations") || strings.Contains(prompt, "# Tests that fail") {
		t.Errorf("unexpected test sections in:\n%s", prompt)
	}
}
