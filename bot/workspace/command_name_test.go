package workspace

import "testing"

func TestCommandName(t *testing.T) {
	for command, expected := range map[Command]string{
		{Script: "npm ci"}:                          "npm ci",
		{Script: "# Install\nnpm ci"}:               "Install",
		{Name: "lint", Script: "# Install\nnpm ci"}: "lint",
	} {
		if actual := command.getName(); actual != expected {
			t.Errorf("getName() of %+v = %q, expected %q", command, actual, expected)
		}
	}
}
