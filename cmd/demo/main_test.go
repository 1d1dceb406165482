package main

import (
	"strings"
	"testing"

	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/internal/harness"
)

func TestDemoPrintsPullRequestAndDecisionLog(t *testing.T) {
	var out strings.Builder
	if err := runDemo(t.Context(), &out, false); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	harness.AssertContains(t, out.String(), "The model is scripted", "+  const leftover", "Fixes #1", "fail without the change", "is ready for review", "Total Decisions")
}

func TestLiveDemoUsesAPIKeyFromEnv(t *testing.T) {
	t.Setenv("CLAUDE_CODE_OAUTH_TOKEN", "")
	t.Setenv("ANTHROPIC_API_KEY", "")
	var out strings.Builder
	if err := runDemo(t.Context(), &out, true); err == nil || !strings.Contains(err.Error(), "ANTHROPIC_API_KEY") {
		t.Fatalf("runDemo(live) without a key = %v; expected an error that names ANTHROPIC_API_KEY", err)
	}

	model := modeltest.Start("the-users-own-dummy-key", newModelScript())
	defer model.Close()
	t.Setenv("ANTHROPIC_API_KEY", "the-users-own-dummy-key")
	t.Setenv("ANTHROPIC_BASE_URL", model.URL)
	if err := runDemo(t.Context(), &out, true); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	harness.AssertContains(t, out.String(), "billed to your key", "is ready for review")
}
