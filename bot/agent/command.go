package agent

import "strings"

// The command agent is a shell script. It has no hooks, cannot resume a conversation, and prints plain text.
func init() { specs = append(specs, Spec{Name: "command", buildCommand: buildShellCommand}) }

func buildShellCommand(c launchConfig) launchCommand {
	env := c.modelEnv
	if c.agent.Model != "" {
		env = append(env, "AFK_MODEL="+c.agent.Model)
	}
	// As in a workflow's `run:`, the shell is bash if it is installed.
	const shell = `exec "$(command -v bash || echo sh)" -c "$1" agent-command`
	return launchCommand{[]string{"sh", "-c", shell, "sh", strings.ReplaceAll(c.agent.Command, "\r\n", "\n")}, env}
}
