package agent

import (
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/policy"
)

func TestRegisteredAgentIsSelectableAndProtected(t *testing.T) {
	original := specs
	t.Cleanup(func() { specs = original })
	specs = append(specs, Spec{
		Name: "acme", APIs: []*model.API{model.ResponsesAPI}, instructionFiles: []string{"ACME.md"}, protectedPaths: []string{"**/.acme/**"},
		getRelease: func(string) pinnedRelease { return pinnedRelease{} },
	})
	o, err := BuildCatalog().Parse(nil, []string{"AFK_AGENT=acme", "ANTHROPIC_API_KEY=dummy-a", "OPENAI_API_KEY=dummy-b"})
	requireNoError(t, err)
	if m, err := FindSpec(o.Agent).SelectModel(o, strings.ToLower); err != nil || m.Key != "dummy-b" || m.URL != "openai_base_url" || !slices.Contains(o.Secrets(), m.Key) {
		t.Errorf("SelectModel() = %+v, %v; expected OpenAI's URL and masked key", m, err)
	}
	if a, err := Install(t.Context(), Config{Name: o.Agent, ExecutablePath: "/bin/sh"}); err != nil || a.Name() != "acme" || a.Executable() == "" {
		t.Errorf("Install() = %+v, %v; expected acme with an executable", a, err)
	}
	for _, file := range []string{"docs/acme.md", "CLAUDE.md", "claude.local.md", "AGENTS.md", "web/AGENTS.override.md"} {
		if !IsInstructionFile(file) || IsInstructionFile(file+".txt") {
			t.Errorf("IsInstructionFile() is wrong for %s or %[1]s.txt", file)
		}
	}
	protected, err := policy.NewProtectedPaths(nil, ListProtectedPaths())
	requireNoError(t, err)
	for _, file := range strings.Fields(".acme/hooks .claude .Claude/settings.json web/.claude/hooks/x .codex/config.toml .mcp.json .claude.json") {
		if protected.CheckChange(file) == nil {
			t.Errorf("CheckChange(%s) = nil; expected a protected path", file)
		}
	}
}

func TestSelectModelPrefersFirstAcceptedProvider(t *testing.T) {
	for _, c := range []struct{ environ, expected string }{
		{"CLAUDE_CODE_OAUTH_TOKEN=b ANTHROPIC_API_KEY=a", "a"},
		{"OPENAI_API_KEY=c CLAUDE_CODE_OAUTH_TOKEN=b AFK_AGENT=command AFK_AGENT_COMMAND=true", "b"},
		{"AFK_AGENT=command AFK_AGENT_COMMAND=true", ""},
		{"OPENAI_API_KEY=c", "there is no model key. Set `anthropic-api-key` or `claude-code-oauth-token`, and check that the secret it names exists"},
	} {
		o, err := BuildCatalog().Parse(nil, strings.Fields(c.environ))
		requireNoError(t, err)
		var got string
		if m, err := FindSpec(o.Agent).SelectModel(o, strings.ToLower); err != nil {
			got = err.Error()
		} else if m != nil {
			got = m.Key
		}
		if got != c.expected {
			t.Errorf("SelectModel() with %s = %q; expected %q", c.environ, got, c.expected)
		}
	}
}
