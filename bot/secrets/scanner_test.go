package secrets

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var (
	knownSecret = generateRandomString(1, 24)
	githubToken = "ghp_" + generateRandomString(2, 36)
)

func newTestScanner(t testing.TB, config, ignore string) *Scanner {
	t.Helper()
	s, err := NewScanner(newRegistry(knownSecret), []byte(config), []byte(ignore))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func assertLeaks(t *testing.T, s *Scanner, path, before, after, expected string) {
	t.Helper()
	if got := fmt.Sprint(s.FindNewLeaks(path, []byte(before), []byte(after))); got != "["+expected+"]" {
		t.Errorf("FindNewLeaks(%s, %q) = %s; expected [%s]", path, after, got, expected)
	}
}

func TestBuiltInRulesCompile(t *testing.T) {
	c, err := loadBuiltInConfig()
	if err != nil || c.validateRegexps() != nil || len(c.Rules) < 200 {
		t.Fatalf("loadBuiltInConfig() = %d rules, %v, validation error %v; expected at least 200 valid rules", len(c.Rules), err, c.validateRegexps())
	}
}

func TestRedactMasksKnownSecretsAndTokens(t *testing.T) {
	s := newTestScanner(t, "[allowlist]\nregexes = ['.']", "")
	for _, secret := range []string{
		knownSecret, githubToken, generatePEMKey(3),
		"ghs_123456_eyJ" + generateRandomString(4, 30) + ".eyJ" + generateRandomString(5, 200) + "." + generateRandomString(6, 80) + "-_a",
		"sk-ant-api03-" + generateRandomString(7, 93) + "AA", "sk-ant-oat01-" + generateRandomString(8, 95), "sk-proj-" + generateRandomString(9, 120),
	} {
		if got := s.Redact("İ saw (" + secret + "), twice: " + secret); got != "İ saw (***), twice: ***" {
			t.Errorf("Redact() = %q; expected both secrets masked", got)
		}
	}
	if got := s.Redact(generatePEMKey(3)[:150]); got != redactionMask {
		t.Errorf("Redact(truncated key) = %q; expected ***", got)
	}
	if prose := sampleLogLine + "\nSet API_KEY=${API_KEY}; the token is in commit 4707efa."; s.Redact(prose) != prose {
		t.Errorf("Redact() = %q; expected unchanged input", s.Redact(prose))
	}
}

func TestFindNewLeaksReportsOnlyAddedSecrets(t *testing.T) {
	s := newTestScanner(t, "", "")
	assertLeaks(t, s, "a.go", "a\n", "a\n"+githubToken+"\n"+knownSecret, "{github-pat 2} {known-secret 3}")
	assertLeaks(t, s, "a.go", githubToken+"\n"+generatePEMKey(1)+"\n"+knownSecret, strings.ReplaceAll("new\n"+generatePEMKey(1)+"\nx := "+githubToken+" "+knownSecret, "\n", "\r\n"), "")
	assertLeaks(t, s, "a.go", githubToken, "", "")
	assertLeaks(t, s, "a.go", "", "token = '"+githubToken+"'", "{github-pat 1}")
	assertLeaks(t, s, "key", generatePEMKey(1), strings.Replace(generatePEMKey(1), generateRandomString(2, 64), generateRandomString(9, 64), 1), "{private-key 1}")
	assertLeaks(t, s, "a.py", "password =\n  ''", "password =\n  '"+generateRandomString(3, 30)+"'", "{generic-api-key 2}")
	assertLeaks(t, s, "a.py", "", `key = "your-example-key-here"`+"\nghp_"+strings.Repeat("x", 36), "")
	assertLeaks(t, s, "a.p12", "", "\x00\xff", "{pkcs12-file 0}")
	assertLeaks(t, s, knownSecret+".txt", "", "", "{known-secret 0}")
}

func TestFindNewLeaksResistsInlineAllowAndEncodings(t *testing.T) {
	s := newTestScanner(t, "", "")
	assertLeaks(t, s, "a.go", "", githubToken+" // gitleaks:allow", "{github-pat 1}")
	assertLeaks(t, s, "a.go", "", "\x00"+githubToken, "{github-pat 1}")
	assertLeaks(t, s, "a.png", "", "\x89\x00\xff"+knownSecret, "{known-secret 1}")
	assertLeaks(t, s, "a.ps1", "", "\xff\xfe"+strings.Join(strings.Split(githubToken, ""), "\x00")+"\x00", "{github-pat 1}")
	assertLeaks(t, s, "a.bin", "", "\xff\xfea\x00"+knownSecret, "{known-secret 2}")
}

func TestAllowlistExemptsFixturesButNotKnownSecrets(t *testing.T) {
	for _, c := range []struct{ config, ignore string }{
		{config: "\ufeff[allowlist]\r\npaths = ['^testdata/']\r\n"},
		{config: "[[allowlists]]\ntargetRules = ['github-pat']\nstopwords = ['" + githubToken[4:12] + "']"},
		{config: "[[allowlists]]\ncondition = 'AND'\npaths = ['testdata']\nregexTarget = 'line'\nregexes = ['^dummy']"},
		{config: "[extend]\nuseDefault = true\n[[rules]]\nid = 'github-pat'\n[rules.allowlist]\nregexes = ['ghp_']"},
		{config: "[extend]\ndisabledRules = ['github-pat', 'known-secret']"},
		{ignore: "# fixtures\r\ntestdata\\a:github-pat:1\r\ntestdata/a:known-secret:2"},
	} {
		assertLeaks(t, newTestScanner(t, c.config, c.ignore), "testdata/a", "", "dummy "+githubToken+"\ndummy "+knownSecret, "{known-secret 2}")
	}
}

func TestAllowlistAppliesOnlyWithinScope(t *testing.T) {
	externalConfigPath := filepath.Join(t.TempDir(), "all.toml")
	if err := os.WriteFile(externalConfigPath, []byte("[allowlist]\npaths = ['.']"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, config := range []string{
		"[allowlist]\npaths = ['^testdata/']",
		"[[allowlists]]\ntargetRules = ['jwt']\npaths = ['.']",
		"[[allowlists]]\ncondition = 'AND'\npaths = ['.']\ncommits = ['abc']",
		"[[allowlists]]\ncondition = 'AND'",
		"[extend]\npath = '" + externalConfigPath + "'",
	} {
		assertLeaks(t, newTestScanner(t, config, "src/a:github-pat:2\nabc:src/a:github-pat:1"), "src/a", "", githubToken, "{github-pat 1}")
	}
}

func TestFindNewLeaksAppliesRepositoryRules(t *testing.T) {
	s := newTestScanner(t, "[[rules]]\nid = 'acme'\nregex = 'ACME-(\\d{6})'\nkeywords = ['ACME']", "")
	assertLeaks(t, s, "a", "", "ACME-123456\n"+githubToken, "{acme 1} {github-pat 2}")
}

func TestNewScannerErrorNamesInvalidConfig(t *testing.T) {
	for _, config := range []string{"[allowlist", "[allowlist]\npaths = ['*.go']", "[[rules]]\nregex = '('", "\x00", strings.Repeat("\n", maxConfigBytes+1)} {
		if _, err := NewScanner(nil, []byte(config), nil); err == nil || !strings.Contains(err.Error(), ".gitleaks.toml") {
			t.Errorf("NewScanner(%.40q) = %v; expected an error that names .gitleaks.toml", config, err)
		}
	}
}

func FuzzScanner(f *testing.F) {
	f.Add("[[rules]]\nid='a'\nregex='(a)|b*'\nsecretGroup=3\nkeywords=['']\n[[allowlists]]\npaths=['']\nregexes=[1]", "a\nb "+githubToken)
	f.Fuzz(func(t *testing.T, config, content string) {
		s, err := NewScanner(newRegistry(knownSecret), []byte(config), nil)
		if err == nil && (len(s.FindNewLeaks("a", nil, []byte(content+knownSecret))) == 0 || strings.Contains(s.Redact(content+knownSecret), knownSecret)) {
			t.Fatal("known secret was not found or not redacted")
		}
	})
}

func BenchmarkScannerRedact(b *testing.B) {
	s := newTestScanner(b, "", "")
	for b.Loop() {
		s.Redact(sampleLogLine)
	}
}

func BenchmarkFindNewLeaks(b *testing.B) {
	source, err := os.ReadFile("known.go")
	if err != nil {
		b.Fatal(err)
	}
	s, file := newTestScanner(b, "", ""), []byte(strings.Repeat(string(source), 256))
	b.SetBytes(int64(len(file)))
	for b.Loop() {
		s.FindNewLeaks("a.go", nil, file)
	}
}

func TestRedactMasksSecretSplitByInvisibleCharacters(t *testing.T) {
	s := newTestScanner(t, "", "")
	for in, expected := range map[string]string{
		knownSecret[:9] + "\x1b[0m" + knownSecret[9:]: redactionMask,
		githubToken[:9] + "\u200b" + githubToken[9:]:  redactionMask,
		"\x1b[1mbold\u200b":                           "\x1b[1mbold\u200b", // a patch or a path must not be modified
	} {
		if got := s.Redact(in); got != expected {
			t.Errorf("Redact(%q) = %q; expected %q", in, got, expected)
		}
	}
}

func TestOnlyHighConfidenceRulesApplyToSkippedPaths(t *testing.T) {
	s := newTestScanner(t, "", "")
	for _, path := range []string{"yarn.lock", "logo.svg", "vendor/github.com/a/b.go"} {
		assertLeaks(t, s, path, "", githubToken+"\npassword = '"+generateRandomString(3, 30)+"'", "{github-pat 1}")
	}
	assertLeaks(t, newTestScanner(t, "[allowlist]\npaths = ['lock']", ""), "yarn.lock", "", githubToken, "")
}

func TestFindEnvCredentials(t *testing.T) {
	got := FindEnvCredentials([]string{"NPM_TOKEN=" + knownSecret, "stripe_api_key=" + githubToken, "POSTGRES_PASSWORD=postgres", "CACHE_KEY=" + knownSecret, "TOKEN_FILE=" + knownSecret})
	if fmt.Sprint(got) != fmt.Sprint([]string{knownSecret, githubToken}) {
		t.Errorf("FindEnvCredentials() = %q; expected the values of NPM_TOKEN and stripe_api_key", got)
	}
}
