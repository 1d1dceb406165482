package options

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func mustParse(t *testing.T, flags map[string][]string, environ ...string) Options {
	t.Helper()
	o, err := testCatalog.Parse(flags, environ)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestParseAppliesDefaults(t *testing.T) {
	expected := Options{
		ModelKeys: map[string]string{}, Agent: "claude", Label: "afk", Review: true, Close: "merged", Sandbox: "on", MaxAttempts: 3, MaxRemediations: 3,
		MaxParallel: 3, MaxOpenPRs: 20, Timeout: time.Hour, JobTimeout: 6 * time.Hour, MaxBudgetUSD: 20, DailyBudgetUSD: 100,
	}
	if diff := cmp.Diff(expected, mustParse(t, nil, `AFK_INPUTS={"label": "", "loop": null}`, "AFK_BINARY=/afk", "AFK_MY_OWN=1")); diff != "" {
		t.Error(diff)
	}
}

func TestParsePrefersFlagThenInputThenVariable(t *testing.T) {
	o := mustParse(t, map[string][]string{"label": {"first", "flag"}, "issue": {"1", "2,3"}},
		`AFK_INPUTS={"label": "input", "Base": "input", "max-attempts": 2, "model": ""}`,
		"AFK_LABEL=variable", "AFK_BASE=variable", "AFK_MODEL=variable", "AFK_PROMPT_MD=p.md", "GH_TOKEN=second", "GITHUB_TOKEN=first")
	got := []any{o.Label, o.Base, o.Model, o.MaxAttempts, o.Issues, o.PromptFile, o.GitHubToken}
	if diff := cmp.Diff([]any{"flag", "input", "variable", 2, []int{1, 2, 3}, "p.md", "first"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestParseNormalizesValues(t *testing.T) {
	for canonical, spellings := range map[string][]string{
		"AFK_ALLOW_HOSTS=a.com,b.com":          {"a.com\nb.com\n", " a.com , b.com,", "\ufeffa.com\r\n\r\nb.com", `["a.com", 'b.com']`, "- a.com\n- b.com", "a.com b.com"},
		"AFK_ISSUE=1,2":                        {"#1 #2", "1\r\n2\r\n1"},
		"AFK_LOOP=true":                        {"True", " YES ", "1"},
		"AFK_SANDBOX=off":                      {"OFF", "false"},
		"AFK_AGENT=codex":                      {"Codex\n"},
		"AFK_TIMEOUT=90m":                      {"1h 30m", "90M"},
		"AFK_MAX_BUDGET_USD=7.5":               {"$7.50"},
		"AFK_BASE=dev":                         {"refs/heads/dev"},
		"AFK_TRUSTED_BOTS=lint":                {"@Lint[bot]"},
		"AFK_REVIEWERS=bob,acme/core":          {" @Bob, @acme/core", "@ bob,,acme/core"},
		"AFK_GITHUB_TOKEN=token":               {"\ufeff\"token\"\r\n", "'token'"},
		"AFK_SETUP=None":                       {" None\r\n\r\n", "# why\nNone"},
		"AFK_ANTHROPIC_API_KEY=key":            {"key\n"},
		"AFK_SETUP_ENV=A=x=y\nB=z":             {"export A=\"x=y\"\r\n\r\n# note\r\nB = z\r\n"},
		"AFK_VERIFY=go vet ./...\necho a, b;c": {"# checks\r\n  go vet ./...\r\n\r\necho a, b;c\r\n", "\ufeff# checks\ngo vet ./...\n\ufeffecho a, b;c"},
	} {
		name, _, _ := strings.Cut(canonical, "=")
		for _, spelling := range spellings {
			if diff := cmp.Diff(mustParse(t, nil, canonical), mustParse(t, nil, name+"="+spelling)); diff != "" {
				t.Errorf("%s=%q: %s", name, spelling, diff)
			}
		}
	}
}

func TestParseStripsQuotesFromAppCredentials(t *testing.T) {
	o := mustParse(t, nil, "AFK_APP_ID='12'\n", "AFK_APP_PRIVATE_KEY=\ufeff\"a\r\nb\r\n\"\n")
	if diff := cmp.Diff([]string{"12", "a\nb"}, []string{o.AppID, o.AppKey}); diff != "" {
		t.Error(diff)
	}
}

func TestParseKeepsBotSuffixInReviewers(t *testing.T) {
	if diff := cmp.Diff([]string{"lint[bot]", "alice"}, mustParse(t, nil, "AFK_REVIEWERS=Lint[bot], @Alice").Reviewers); diff != "" {
		t.Error(diff)
	}
}

func TestParseKeepsMultilineCommandsAndGlobsIntact(t *testing.T) {
	commands := []string{"a \\\n  --b", "if c; then\n  d\nfi", "cat <<END\nx\nEND", "e; f", "g &&\n  h"}
	o := mustParse(t, nil, "AFK_SETUP="+strings.Join(commands, "\n"), "AFK_PROTECTED_PATHS=*.{js,ts}, my docs/**")
	if diff := cmp.Diff([][]string{commands, {"*.{js,ts}", "my docs/**"}}, [][]string{o.Setup, o.ProtectedPaths}); diff != "" {
		t.Error(diff)
	}
}

func TestParseErrorNamesOption(t *testing.T) {
	for env, expected := range map[string]string{
		"AFK_MAX_ATTEMPTS=0":              `max-attempts must be a whole number, at least 1, not "0"`,
		"AFK_TIMEOUT=60":                  "timeout must be a duration with a unit",
		"AFK_TIMEOUT=7h":                  "exceeds job-timeout",
		"AFK_MAX_BUDGET_USD=NaN":          "max-budget-usd must be an amount",
		"AFK_ALLOW_PORTS=99999":           "allow-ports must be a list of numbers",
		"AFK_VERIFY=echo 'open":           "verify must be shell commands",
		"AFK_PASS_ENV=A=secret":           "pass-env must be a list of variable names",
		"AFK_MODEL_URL=gateway":           "model-url must be a URL",
		"AFK_AGENT=command":               "agent-command is required",
		"AFK_APP_ID=1":                    "app-private-key must be set together",
		"AFK_MAX_ATEMPTS=2":               "did you mean AFK_MAX_ATTEMPTS?",
		"AFK_MAX_BUDGET=2":                "did you mean AFK_MAX_BUDGET_USD?",
		"AFK_PROMPT_FILE=p.md":            "did you mean AFK_PROMPT_MD?",
		`AFK_INPUTS={"max_attempts":"2"}`: `unknown option "max_attempts"; did you mean max-attempts?`,
	} {
		if _, err := testCatalog.Parse(nil, []string{env}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("Parse(%s) = %v; expected %q", env, err, expected)
		}
	}
}

func TestParseErrorOmitsSecretValue(t *testing.T) {
	_, err := testCatalog.Parse(nil, []string{"AFK_SETUP_ENV=A=1\nhush-hush", "GITHUB_TOKEN=hush hush"})
	if err == nil || strings.Contains(err.Error(), "hush") || !strings.Contains(err.Error(), "line 2") {
		t.Error(err)
	}
}

func FuzzParse(f *testing.F) {
	table := testCatalog.BuildTable(&Options{})
	for _, seed := range []string{"a, b\n{c,d}", "[1, '2']", "if a; then\nb\nfi", "A='b'", "cat <<E\nx\nE"} {
		for i := range table {
			f.Add(uint8(i), seed)
		}
	}
	f.Fuzz(func(t *testing.T, i uint8, text string) {
		option := table[int(i)%len(table)]
		if _, err := testCatalog.Parse(nil, []string{option.VariableName() + "=" + text}); err != nil && !strings.Contains(err.Error(), option.Name) {
			t.Errorf("%s: %v", option.Name, err)
		}
	})
}

var testCatalog = Catalog{
	Agents: []string{"claude", "codex", "command"}, DefaultAgent: "claude", CommandAgent: "command",
	ModelKeyOptions: []Option{{Name: "anthropic-api-key", FallbackVariables: []string{"ANTHROPIC_API_KEY"}}},
}
