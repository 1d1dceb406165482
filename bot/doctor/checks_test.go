package doctor

import (
	"strings"
	"testing"

	"github.com/afk/afk/bot/task"
)

func TestDiagnoseChecksListsStepsAndRemedies(t *testing.T) {
	deferred := []task.DeferredStep{{Name: "ci/image", Reason: "it needs Docker"}, {Name: "lint\nFAULT", Reason: "it is too slow", Remedy: "Raise it."}}
	for _, c := range []struct {
		check          task.CheckResult
		expectedStatus Status
		expectedText   string
	}{
		{task.CheckResult{Status: task.CheckPassed}, StatusOK, "base branch:\n- `make test`\n"},
		{task.CheckResult{Status: task.CheckPassed, TestsFailingOnBase: []string{"TestOld"}}, StatusOK, "names them:\n- TestOld\n"},
		{task.CheckResult{Status: task.CheckPassed, FlakyTests: []string{"TestRace"}}, StatusOK, "flaky:\n- TestRace\n"},
		{task.CheckResult{Status: task.CheckTimedOut}, StatusFault, "raise `check-timeout`"},
		{task.CheckResult{Status: task.CheckHostBlocked}, StatusFault, "blocked a host"},
		{task.CheckResult{Status: task.CheckHostBlocked, BlockedHosts: []task.BlockedHost{{Host: "localhost:5432", Option: "allow-ports"}}}, StatusFault, "localhost:5432. Allow it with `allow-ports`"},
	} {
		c.check.Name = "make test"
		got := diagnoseChecks(task.ValidationResult{Checks: []task.CheckResult{c.check}, DeferredSteps: deferred})
		const expectedSuffix = "\n- `ci/image`: it needs Docker\n- `lint FAULT`: it is too slow. Raise it."
		if got.Status != c.expectedStatus || !strings.Contains(got.Text, c.expectedText) || !strings.HasSuffix(got.Text, expectedSuffix) {
			t.Errorf("check %+v gives %+v; expected %s with %q and the deferred steps", c.check, got, c.expectedStatus, c.expectedText)
		}
	}
}
