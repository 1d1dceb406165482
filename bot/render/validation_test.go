package render

import (
	"strings"
	"testing"

	"github.com/afk/afk/bot/task"
)

func TestPullBodyListsToleratedResults(t *testing.T) {
	body := FormatPullBody(newTestView(func(_ *task.Iteration, a *task.Attempt) {
		check := task.CheckResult{Name: "test", Status: task.CheckPassed, PassedTestCount: 7, SkippedTestCount: 2, FlakyTests: []string{"TestRace"}, TestsFailingOnBase: []string{"TestDNS"}}
		a.Validation.Checks, a.Validation.ChangedExpectations = []task.CheckResult{check, check}, []string{"TestTotal"}
		a.Validation.DeferredSteps, a.Validation.SharedPorts = []task.DeferredStep{{Name: "ci/windows", Reason: "another system"}}, []int{5432, 6379}
	}))

	rest := body
	for _, part := range []string{
		"**Changed expectations.**", "- `TestTotal`", "1 step left to CI.", "## Agent summary", "(7 tests passed, 2 skipped)",
		"also fail on the base branch", "- `TestDNS`\n\n**Flaky tests**", "- `TestRace`\n\n**Left to CI**", "- `ci/windows`: another system", "port 5432, 6379",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("the body lacks %q after the preceding parts:\n%s", part, body)
		}
	}
}
