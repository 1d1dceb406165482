package secrets

import (
	"cmp"
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	gitleaks "github.com/zricethezav/gitleaks/v8/config"

	"github.com/afk/afk/bot/text"
)

// maxConfigBytes is ten times the size of gitleaks' default config.
const maxConfigBytes = 1 << 20

//go:embed extra_rules.toml
var extraRulesTOML string

// gitleaksConfig is a parsed gitleaks.toml. afk imports only gitleaks' rules: its
// detector would add 4 MB and milliseconds of startup time, and its loader
// compiles every rule, panics on an invalid one and reads from disk.
type gitleaksConfig struct {
	Extend     struct{ DisabledRules []string }
	Rules      []gitleaksRule
	Allowlist  *allowlist
	Allowlists []allowlist
}

type gitleaksRule struct {
	ID          string
	Regex, Path lazyRegexp
	SecretGroup int
	Entropy     float64
	Keywords    []string
	Allowlist   *allowlist
	Allowlists  []allowlist
	// Composite rules, which set these fields, are not supported and are skipped.
	SkipReport bool
	Required   []struct{}
}

type allowlist struct {
	Condition, RegexTarget string
	Paths, Regexes         []lazyRegexp
	Commits, StopWords     []string
	TargetRules            []string
}

// lazyRegexp is a regular expression that is compiled on first use.
type lazyRegexp struct {
	source  string
	compile func() (*regexp.Regexp, error)
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *lazyRegexp) UnmarshalText(b []byte) error {
	source := string(b)
	*r = lazyRegexp{source, sync.OnceValues(func() (*regexp.Regexp, error) { return regexp.Compile(source) })}
	return nil
}

// getRegexp requires that the config passed validateRegexps.
func (r lazyRegexp) getRegexp() *regexp.Regexp {
	re, _ := r.compile()
	return re
}

func (r lazyRegexp) matchString(s string) bool { return r.source != "" && r.getRegexp().MatchString(s) }

func parseConfig(source string) (c gitleaksConfig, err error) {
	if err := toml.Unmarshal([]byte(source), &c); err != nil {
		return gitleaksConfig{}, err
	}
	c.Allowlists = appendLegacyAllowlist(c.Allowlists, c.Allowlist)
	for i, r := range c.Rules {
		c.Rules[i].Allowlists = appendLegacyAllowlist(r.Allowlists, r.Allowlist)
		for j, keyword := range r.Keywords {
			r.Keywords[j] = toLowerASCII(keyword)
		}
	}
	return c, nil
}

func appendLegacyAllowlist(lists []allowlist, old *allowlist) []allowlist {
	if old == nil {
		return lists
	}
	return append(lists, *old)
}

func (c gitleaksConfig) validateRegexps() error {
	var all []lazyRegexp
	lists := slices.Clone(c.Allowlists)
	for _, r := range c.Rules {
		all, lists = append(all, r.Regex, r.Path), append(lists, r.Allowlists...)
	}
	for _, list := range lists {
		all = append(append(all, list.Paths...), list.Regexes...)
	}
	for _, e := range all {
		if e.source == "" {
			continue
		}
		if _, err := e.compile(); err != nil {
			return err
		}
	}
	return nil
}

var loadBuiltInConfig = sync.OnceValues(func() (gitleaksConfig, error) {
	c, err := parseConfig(gitleaks.DefaultConfig)
	if err != nil {
		return gitleaksConfig{}, err
	}
	extra, err := parseConfig(extraRulesTOML)
	c.Rules = mergeRules(c.Rules, extra.Rules)
	return c, err
})

// mergeRules returns rules plus overrides. An override with an existing ID amends that rule.
func mergeRules(rules, overrides []gitleaksRule) []gitleaksRule {
	rules = slices.Clone(rules)
	for _, m := range overrides {
		i := slices.IndexFunc(rules, func(r gitleaksRule) bool { return r.ID == m.ID })
		if i < 0 {
			rules = append(rules, m)
			continue
		}
		r := &rules[i]
		if m.Regex.source != "" {
			r.Regex = m.Regex
		}
		if m.Path.source != "" {
			r.Path = m.Path
		}
		r.SecretGroup, r.Entropy = cmp.Or(m.SecretGroup, r.SecretGroup), cmp.Or(m.Entropy, r.Entropy)
		r.Keywords, r.Allowlists = slices.Concat(r.Keywords, m.Keywords), slices.Concat(r.Allowlists, m.Allowlists)
	}
	return rules
}

func parseRepositoryConfig(data []byte) (gitleaksConfig, error) {
	source, err := decodeConfigText(data)
	if err != nil {
		return gitleaksConfig{}, err
	}
	c, err := parseConfig(source)
	return c, cmp.Or(err, c.validateRegexps())
}

// parseIgnoreFile returns the fingerprints in a .gitleaksignore. Entries that
// include a commit never match a new change.
func parseIgnoreFile(data []byte) (map[string]bool, error) {
	source, err := decodeConfigText(data)
	fingerprints := map[string]bool{}
	for line := range strings.Lines(source) {
		fingerprints[strings.TrimPrefix(strings.ReplaceAll(strings.TrimSpace(line), `\`, "/"), "./")] = true
	}
	return fingerprints, err
}

func decodeConfigText(data []byte) (string, error) {
	if len(data) > maxConfigBytes {
		return "", fmt.Errorf("file size %d exceeds the limit of %d bytes", len(data), maxConfigBytes)
	}
	return text.DecodeFile(data)
}
