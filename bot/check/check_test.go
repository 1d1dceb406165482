package check

import (
	"testing"

	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
)

func TestSelectVerdict(t *testing.T) {
	for _, c := range []struct {
		status   task.CheckStatus
		rejected []task.FileRejection
		expected render.Verdict
	}{
		{task.CheckPassed, nil, render.VerdictReady},
		{task.CheckFailsOnBase, nil, render.VerdictDraft},
		{task.CheckRegressed, nil, render.VerdictFailed},
		{task.CheckPassed, []task.FileRejection{{Path: "CODEOWNERS"}}, render.VerdictFailed},
	} {
		attempt := task.Attempt{RejectedFiles: c.rejected, Validation: &task.ValidationResult{Checks: []task.CheckResult{{Status: c.status}}}}
		if got := selectVerdict(attempt); got != c.expected {
			t.Errorf("status %q with rejections %v gives %s; expected %s", c.status, c.rejected, got, c.expected)
		}
	}
}
