package policy

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func assertProtectedPaths(t *testing.T, p ProtectedPaths, rejected, allowed string) {
	t.Helper()
	for file := range strings.FieldsSeq(rejected + " " + allowed) {
		if err := p.CheckChange(file); (err != nil) != slices.Contains(strings.Fields(rejected), file) {
			t.Errorf("CheckChange(%q) = %v; expected rejection=%t", file, err, err == nil)
		}
	}
}

func TestBuiltInProtectedPaths(t *testing.T) {
	assertProtectedPaths(t, ProtectedPaths{}, `
		.github/workflows/ci.yml .GitHub/Workflows/x .github .github/workflows .github/actions/a/index.js tools/x/action.yaml action.yml
		CODEOWNERS docs/CODEOWNERS .gemini web/.gemini/hooks/x .vscode/mcp.json
		ralph/prompt.md afk/ralph/prompt.md .gitmodules .gitleaks.toml .gitleaksignore
		.env .envrc api/.env.local secrets/a/b ſecrets/a .git a/.GIT/config a/.git./x git~1/x a\.git\x `+".g\u200cit/x", `
		README.md CLAUDE.md .github/dependabot.yml docs/.github/workflows/ci.yml transaction.yml .gitignore a.git/x
		.env.example .env.local.template .env-sample src/secrets/x.go secrets.go src/env.ts docs/prompt.md`)
}

func TestNewProtectedPathsNormalizesGlobs(t *testing.T) {
	p, err := NewProtectedPaths([]string{"/Makefile", "./infra/", " Vendor\r", "", "*.SQL", "db/**/seed.*", "app/[id]", `"k8s/*"`}, nil)
	if err != nil {
		t.Fatal(err)
	}
	assertProtectedPaths(t, p,
		"makefile infra/a/b vendor/a x/vendor/a a/b.sql db/a/seed.go app/[id]/page.tsx k8s/a/b .env",
		"x/Makefile x/infra/a infrastructure/a vendors app/page.tsx")
	for _, glob := range []string{"[a", "{a", "!docs", "../x"} {
		if _, err := NewProtectedPaths([]string{glob}, nil); err == nil || !strings.Contains(err.Error(), glob) {
			t.Errorf("NewProtectedPaths(%q) = %v; expected an error that quotes the glob", glob, err)
		}
	}
}

func TestIsWorkflowAndIsSecretFile(t *testing.T) {
	if !IsWorkflow(".GITHUB/workflows/a.yml") || IsWorkflow("CODEOWNERS") || !IsSecretFile("a/.ENV") || IsSecretFile(".gitmodules") {
		t.Error("IsWorkflow or IsSecretFile misclassified a path")
	}
}

func TestCheckSymlinks(t *testing.T) {
	for name, c := range map[string]struct {
		links             map[string]string
		changed, rejected string
	}{
		"inside":                  {map[string]string{"a/b": "../c", "c": "d/e", "root": "."}, "a/b c root plain", ""},
		"outside":                 {map[string]string{"a/b": "../../x", "c": "/etc", "d": `..\x`, "e": "../repo/x"}, "a/b c d e", "a/b c d e"},
		"into git":                {map[string]string{"a": "x/../.GIT/config"}, "a", "a"},
		"existing violation":      {map[string]string{"old": "/etc", "new": "x"}, "new", ""},
		"via existing link":       {map[string]string{"old": "/etc", "new": "OLD/passwd"}, "new", "new"},
		"parent of target":        {map[string]string{"a/b/up": "../..", "new": "a/b/up/.."}, "a/b/up new", "new"},
		"redirects existing link": {map[string]string{"old": "dir/../x", "dir": "."}, "dir", "dir"},
		"loop":                    {map[string]string{"a": "b", "b": "a/a"}, "a", "a"},
	} {
		got := slices.Sorted(maps.Keys(CheckSymlinks(c.links, strings.Fields(c.changed))))
		if strings.Join(got, " ") != c.rejected {
			t.Errorf("%s: CheckSymlinks() rejected %v; expected %s", name, got, c.rejected)
		}
	}
}

func FuzzCustomGlobKeepsBuiltInProtection(f *testing.F) {
	for _, glob := range []string{"infra/", "**/*.sql", "app/[id]", "{a,b}", `a\b`, "}{", "a,b"} {
		f.Add(glob, "a/b")
	}
	f.Fuzz(func(t *testing.T, glob, file string) {
		p, err := NewProtectedPaths([]string{glob}, nil)
		if err == nil && (p.CheckChange(".github/workflows/ci.yml") == nil || p.CheckChange(file) == nil && (ProtectedPaths{}).CheckChange(file) != nil) {
			t.Errorf("glob %q disabled a built-in protection for file %q", glob, file)
		}
	})
}

func FuzzCheckSymlinks(f *testing.F) {
	f.Add("../c", "a/b/..")
	f.Add(`..\..\x`, "C:/x")
	f.Fuzz(func(t *testing.T, first, second string) {
		rejected := CheckSymlinks(map[string]string{"a/b": first, "c": second}, []string{"c"})
		if rejected["a/b"] != nil || rejected["c"] == nil && (strings.HasPrefix(second, "/") || strings.HasPrefix(second, "../")) {
			t.Errorf("CheckSymlinks(a/b -> %q, c -> %q) = %v; expected only c to be rejected, if it escapes", first, second, rejected)
		}
	})
}
