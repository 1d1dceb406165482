package secrets

import (
	"math"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

type ruleMatch struct {
	rule                    *gitleaksRule
	secretSpan              span
	secret, fullMatch, line string
	path                    string
}

type scanInput struct {
	path, text, lowerText string
	containsNewLine       func(lines string) bool
}

func newScanInput(path, text string, containsNewLine func(lines string) bool) scanInput {
	return scanInput{path, text, toLowerASCII(text), containsNewLine}
}

// toLowerASCII preserves byte offsets, unlike strings.ToLower.
func toLowerASCII(s string) string {
	b := []byte(s)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] = c + 'a' - 'A'
		}
	}
	return string(b)
}

// findMatches applies the rule like gitleaks, but ignores inline gitleaks:allow
// comments, which the author of the secret could also add.
func (r *gitleaksRule) findMatches(s scanInput) (found []ruleMatch) {
	if r.Regex.source == "" || r.SkipReport || len(r.Required) > 0 {
		return nil
	}
	regions := r.findCandidateRegions(s)
	if len(regions) == 0 || r.Path.source != "" && !r.Path.matchString(s.path) {
		return nil
	}
	for _, region := range regions {
		regionText := region.sliceText(s.text)
		for _, groups := range r.Regex.getRegexp().FindAllStringSubmatchIndex(regionText, -1) {
			at := r.findSecretSpan(groups)
			if at.start == at.end || r.Entropy > 0 && computeEntropy(at.sliceText(regionText)) <= r.Entropy {
				continue
			}
			fullMatch := strings.Trim(regionText[groups[0]:groups[1]], "\n")
			at = span{region.start + at.start, region.start + at.end}
			found = append(found, ruleMatch{r, at, at.sliceText(s.text), fullMatch, extractEnclosingLines(s.text, at), s.path})
		}
	}
	return found
}

// findCandidateRegions returns the spans to run the rule on: each line with a keyword
// plus the next line, or the whole text for a multiline rule.
func (r *gitleaksRule) findCandidateRegions(s scanInput) (regions []span) {
	hasKeyword := func(keyword string) bool { return strings.Contains(s.lowerText, keyword) }
	switch {
	case len(r.Keywords) > 0 && !slices.ContainsFunc(r.Keywords, hasKeyword):
		return nil
	case len(r.Keywords) == 0 || multilineRegexPattern().MatchString(r.Regex.source):
		return []span{{0, len(s.text)}}
	}
	start, next := 0, findLineEnd(s.text, 0)
	for start < len(s.text) {
		pair := span{start, findLineEnd(s.text, next)}
		line := s.lowerText[start:next]
		if slices.ContainsFunc(r.Keywords, func(k string) bool { return strings.Contains(line, k) }) && s.containsNewLine(pair.sliceText(s.text)) {
			if last := len(regions) - 1; last >= 0 && regions[last].end > start {
				regions[last].end = pair.end
			} else {
				regions = append(regions, pair)
			}
		}
		start, next = next, pair.end
	}
	return regions
}

var multilineRegexPattern = text.NewLazyRegexp(`\\s\\S|\(\?i?s|\.\|\\s|\[\\r\\n\]|[^\\]\\n`)

func findLineEnd(s string, from int) int {
	if i := strings.IndexByte(s[from:], '\n'); i >= 0 {
		return from + i + 1
	}
	return len(s)
}

// extractEnclosingLines returns the lines that contain at, limited to maxContextBytes on each side.
func extractEnclosingLines(s string, at span) string {
	const maxContextBytes = 1024
	from, to := max(at.start-maxContextBytes, 0), min(at.end+maxContextBytes, len(s))
	start := from + strings.LastIndexByte(s[from:at.start], '\n') + 1
	return strings.TrimSuffix(s[start:findLineEnd(s[:to], at.end-1)], "\n")
}

// findSecretSpan returns the rule's SecretGroup, else the first non-empty group, else the whole match.
func (r *gitleaksRule) findSecretSpan(groups []int) span {
	for g := 1; 2*g < len(groups); g++ {
		if at := (span{groups[2*g], groups[2*g+1]}); at.start < at.end && (r.SecretGroup == 0 || r.SecretGroup == g) {
			return at
		}
	}
	return span{groups[0], groups[1]}
}

// computeEntropy returns the Shannon entropy of s in bits per byte.
func computeEntropy(s string) (bits float64) {
	var counts [256]int
	for i := range len(s) {
		counts[s[i]]++
	}
	for _, count := range counts {
		if count > 0 {
			p := float64(count) / float64(len(s))
			bits -= p * math.Log2(p)
		}
	}
	return bits
}

func (m ruleMatch) isAllowedBy(lists []allowlist) bool {
	return slices.ContainsFunc(lists, func(list allowlist) bool { return list.allowsMatch(m) })
}

func (a allowlist) allowsMatch(m ruleMatch) bool {
	if len(a.TargetRules) > 0 && !slices.Contains(a.TargetRules, m.rule.ID) {
		return false
	}
	target := m.secret
	switch a.RegexTarget {
	case "match":
		target = m.fullMatch
	case "line":
		target = m.line
	}
	var results []bool
	if len(a.Commits) > 0 {
		results = append(results, false) // scanned content is not committed yet
	}
	if len(a.Paths) > 0 {
		results = append(results, m.path != "" && matchesAnyRegexp(a.Paths, m.path))
	}
	if len(a.Regexes) > 0 {
		results = append(results, matchesAnyRegexp(a.Regexes, target))
	}
	if len(a.StopWords) > 0 {
		secret := strings.ToLower(m.secret)
		results = append(results, slices.ContainsFunc(a.StopWords, func(w string) bool { return strings.Contains(secret, strings.ToLower(w)) }))
	}
	needsAll := strings.EqualFold(a.Condition, "and") || a.Condition == "&&"
	return slices.Contains(results, true) && (!needsAll || !slices.Contains(results, false))
}

func matchesAnyRegexp(all []lazyRegexp, s string) bool {
	return slices.ContainsFunc(all, func(r lazyRegexp) bool { return r.matchString(s) })
}
