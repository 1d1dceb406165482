package validation

import (
	"testing"

	"github.com/afk/afk/bot/ecosystem"
)

func TestOnlyHooksThatCIRunsAreDeferrable(t *testing.T) {
	checks := []ecosystem.Check{{Command: "pre-commit run --all-files", IsDeferrable: true}, {Command: "lefthook run pre-commit"}}
	for hook, expected := range map[ecosystem.Hook]bool{
		{Name: "pre-commit pre-commit"}:                            true,
		{Name: "pre-commit commit-msg", IsCommitMessageHook: true}: false,
		{Name: "lefthook pre-commit"}:                              false,
	} {
		if actual := isHookRunByCI(hook, checks); actual != expected {
			t.Errorf("isHookRunByCI(%+v) = %t, expected %t", hook, actual, expected)
		}
	}
}
