package secrets

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/afk/afk/bot/text"
)

// KnownSecretRuleID is the Leak.Rule for a value in the Registry. No allowlist can exempt it.
const KnownSecretRuleID = "known-secret"

// genericRuleID is gitleaks' heuristic rule for secrets of any kind.
const genericRuleID = "generic-api-key"

// highConfidenceRulePattern matches the rules that also apply to lock files, images and
// vendored code. gitleaks skips those paths because their hashes trigger its other rules.
var highConfidenceRulePattern = text.NewLazyRegexp(`^(?:github-|gitlab-pat|anthropic-|openai-|npm-|pypi-|rubygems-|slack-(?:bot|user|app)-|stripe-|aws-access-|private-key)`)

const maxLeaksPerFile = 100

// Leak is the location of a secret. It never contains the secret.
type Leak struct {
	Rule string // a gitleaks rule ID, or KnownSecretRuleID
	Line int    // 1-based; 0 if the file's path matched
}

// Scanner finds secrets by known value and by gitleaks' rules. It is safe for concurrent use.
type Scanner struct {
	registry            *Registry
	builtInConfig       gitleaksConfig
	repositoryConfig    gitleaksConfig
	rules               []gitleaksRule // built-in rules merged with the repository's
	ignoredFingerprints map[string]bool
}

// NewScanner applies a .gitleaks.toml and a .gitleaksignore, either of which may be
// empty. The config's rules and allowlists always add to the built-in ones; a file
// that it extends is not read.
func NewScanner(registry *Registry, gitleaksToml, gitleaksIgnore []byte) (*Scanner, error) {
	s := &Scanner{registry: registry}
	var err error
	if s.builtInConfig, err = loadBuiltInConfig(); err != nil {
		return nil, fmt.Errorf("cannot load the built-in secret scanning rules; report this as a bug: %w", err)
	}
	if s.repositoryConfig, err = parseRepositoryConfig(gitleaksToml); err != nil {
		return nil, fmt.Errorf("cannot parse .gitleaks.toml on the base branch; fix that file: %w", err)
	}
	if s.ignoredFingerprints, err = parseIgnoreFile(gitleaksIgnore); err != nil {
		return nil, fmt.Errorf("cannot parse .gitleaksignore on the base branch; fix that file: %w", err)
	}
	s.rules = mergeRules(s.builtInConfig.Rules, s.repositoryConfig.Rules)
	return s, nil
}

// Redact replaces known secrets and matches of the built-in rules with "***".
// The repository's config applies only to files and is not used here.
func (s *Scanner) Redact(in string) string { return redactRawAndPrintable(in, s.findSecretSpans) }

func (s *Scanner) findSecretSpans(in string) []span {
	spans := s.registry.findSpans(in)
	all := newScanInput("", in, func(string) bool { return true })
	for i := range s.builtInConfig.Rules {
		for _, m := range s.builtInConfig.Rules[i].findMatches(all) {
			if !m.isAllowedBy(s.builtInConfig.Allowlists) && !m.isAllowedBy(m.rule.Allowlists) {
				spans = append(spans, m.secretSpan)
			}
		}
	}
	return spans
}

// FindNewLeaks returns the secrets that are in after but not in before, sorted by
// line. In a binary file it finds only known values.
func (s *Scanner) FindNewLeaks(path string, before, after []byte) []Leak {
	if bytes.Equal(before, after) && len(after) > 0 {
		return nil
	}
	c := newFileChange(path, before, after)
	leaks := append(s.findPathLeaks(c), c.listNewLeaks(KnownSecretRuleID, s.registry.findSpans(c.after), nil)...)
	if !c.binary {
		leaks = append(leaks, s.findRuleLeaks(c)...)
	}
	slices.SortStableFunc(leaks, func(a, b Leak) int { return a.Line - b.Line })
	return slices.Compact(leaks[:min(len(leaks), maxLeaksPerFile)])
}

func (s *Scanner) findPathLeaks(c fileChange) (leaks []Leak) {
	if c.before == "" && len(s.registry.findSpans(c.path)) > 0 {
		leaks = append(leaks, Leak{Rule: KnownSecretRuleID})
	}
	for i := range s.rules {
		r := &s.rules[i]
		leak := Leak{Rule: r.ID}
		if r.Regex.source == "" && c.after != "" && r.Path.matchString(c.path) && !s.isAllowed(ruleMatch{rule: r, path: c.path}) && !s.isIgnored(c.path, leak) {
			leaks = append(leaks, leak)
		}
	}
	return leaks
}

func (s *Scanner) findRuleLeaks(c fileChange) (leaks []Leak) {
	input := newScanInput(c.path, c.after, c.containsNewLine)
	found, matchedBySpecificRule := map[string][]span{}, map[int]bool{}
	for i := range s.rules {
		for _, m := range s.rules[i].findMatches(input) {
			if c.containsNewLine(m.line) && !s.isAllowed(m) {
				found[m.rule.ID] = append(found[m.rule.ID], m.secretSpan)
				matchedBySpecificRule[m.secretSpan.start] = matchedBySpecificRule[m.secretSpan.start] || m.rule.ID != genericRuleID
			}
		}
	}
	// Drop duplicate generic matches, like gitleaks, so that one .gitleaksignore line exempts one secret.
	found[genericRuleID] = slices.DeleteFunc(found[genericRuleID], func(at span) bool { return matchedBySpecificRule[at.start] })
	for _, r := range s.rules {
		leaks = append(leaks, c.listNewLeaks(r.ID, found[r.ID], func(l Leak) bool { return s.isIgnored(c.path, l) })...)
	}
	return leaks
}

func (s *Scanner) isAllowed(m ruleMatch) bool {
	builtInMatch := m
	if highConfidenceRulePattern().MatchString(m.rule.ID) {
		builtInMatch.path = ""
	}
	return slices.Contains(s.repositoryConfig.Extend.DisabledRules, m.rule.ID) ||
		builtInMatch.isAllowedBy(s.builtInConfig.Allowlists) || m.isAllowedBy(s.repositoryConfig.Allowlists) || m.isAllowedBy(m.rule.Allowlists)
}

func (s *Scanner) isIgnored(path string, l Leak) bool {
	return s.ignoredFingerprints[fmt.Sprintf("%s:%s:%d", path, l.Rule, l.Line)]
}

type fileChange struct {
	path, before, after string
	binary              bool
	oldLines            map[string]bool
}

func newFileChange(path string, before, after []byte) fileChange {
	c := fileChange{path: path, oldLines: map[string]bool{}}
	c.before, _ = decodeContent(before)
	c.after, c.binary = decodeContent(after)
	if !c.binary {
		for line := range strings.Lines(c.before) {
			c.oldLines[strings.TrimSpace(line)] = true
		}
	}
	return c
}

// decodeContent decodes b as text if possible. A NUL in valid UTF-8 does not make it binary.
func decodeContent(b []byte) (s string, binary bool) {
	if bytes.IndexByte(b, 0) < 0 || utf8.Valid(b) {
		return strings.ReplaceAll(string(b), "\r\n", "\n"), false
	}
	if decoded, err := text.DecodeFile(b); err == nil {
		// Also search the raw bytes, in case the UTF-16 byte order mark is misleading.
		return decoded + "\n" + string(b), false
	}
	return string(b), true
}

func (c fileChange) containsNewLine(lines string) bool {
	for line := range strings.Lines(lines) {
		if !c.oldLines[strings.TrimSpace(line)] {
			return true
		}
	}
	return false
}

// listNewLeaks returns a Leak for each span whose text is not in c.before. spans must be sorted.
func (c fileChange) listNewLeaks(rule string, spans []span, ignored func(Leak) bool) (leaks []Leak) {
	line, counted, old := 1, 0, map[string]bool{}
	for _, at := range spans {
		line, counted = line+strings.Count(c.after[counted:at.start], "\n"), at.start
		leak := Leak{rule, line}
		secret := at.sliceText(c.after)
		old[secret] = old[secret] || strings.Contains(c.before, secret)
		if old[secret] || ignored != nil && ignored(leak) {
			continue
		}
		if leaks = append(leaks, leak); len(leaks) == maxLeaksPerFile {
			break
		}
	}
	return leaks
}
