package workflow

import (
	"strings"
	"testing"

	"github.com/afk/afk/bot/ecosystem"
)

func TestWorkflowInstallsRegisteredToolchain(t *testing.T) {
	t.Cleanup(ecosystem.Register(ecosystem.Ecosystem{Name: "zig", SetupSteps: map[string]ecosystem.SetupStep{"zig": {Run: "install-zig"}}}))
	if got := (Workflow{Toolchains: []ecosystem.Toolchain{{Name: "zig"}}}).String(); !strings.Contains(got, "- run: install-zig\n") {
		t.Errorf("expected the step install-zig in:\n%s", got)
	}
}
