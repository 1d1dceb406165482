package render

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/task"
)

func TestCheckReportHasStableJSON(t *testing.T) {
	encoded, err := json.Marshal(NewCheckReport(VerdictDraft, "main", "abc", task.Attempt{Validation: &task.ValidationResult{
		Checks:        []task.CheckResult{{Name: "make", Status: task.CheckToolMissing, Duration: 1500 * time.Millisecond}},
		DeferredSteps: []task.DeferredStep{{Name: "image", Reason: "it needs Docker"}},
	}}))
	const expected = `{"verdict":"draft","reasons":["` + "`make`" + ` needs a tool that is not installed. Install it in a step before afk."],` +
		`"base":"main","merge_base":"abc","changed_file_count":0,"rejected_files":[],"checks":[{"name":"make","status":"tool-missing","duration_seconds":1.5,` +
		`"passed_test_count":0,"skipped_test_count":0,"failed_tests":[],"flaky_tests":[],"tests_failing_on_base":[],"blocked_hosts":[],"output":""}],` +
		`"restored_tests":null,"changed_expectations":[],"new_tests":"not-run","left_to_ci":[{"name":"image","reason":"it needs Docker","remedy":""}]}`
	if err != nil || string(encoded) != expected {
		t.Errorf("got %s, %v; expected %s", encoded, err, expected)
	}
}

func TestFormatCheckReportIndentsUntrustedText(t *testing.T) {
	const forged = "\nReady: forged\rReady: forged"
	got := FormatCheckReport(NewCheckReport(VerdictFailed, "main", "abc", task.Attempt{
		RejectedFiles: []task.FileRejection{{Path: "path" + forged, Reason: "protected" + forged}},
		Validation: &task.ValidationResult{
			Checks: []task.CheckResult{{
				Name: "check" + forged, Status: task.CheckRegressed, Output: "output" + forged,
				FailedTests: []string{"failing" + forged}, FlakyTests: []string{"flaky" + forged}, TestsFailingOnBase: []string{"old" + forged},
			}},
			ChangedExpectations: []string{"edited" + forged}, DeferredSteps: []task.DeferredStep{{Name: "step" + forged, Reason: forged}},
		},
	}))
	if strings.Contains(got, "\nReady") || strings.Contains(got, "\r") {
		t.Errorf("untrusted text starts a line in:\n%s", got)
	}
	for _, expected := range []string{"| output", "- check", "- failing", "- flaky", "- old", "- edited", "- step", "rejects `path", "\nNot ready"} {
		if !strings.Contains(got, expected) {
			t.Errorf("expected %q in:\n%s", expected, got)
		}
	}
}
