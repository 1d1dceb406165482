package secrets

import (
	"net/url"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

// protocolSegments matches path segments that name a package protocol, not an account or a repository.
const protocolSegments = `(?:/(?:\+?simple|pypi|python|npm|node|go|golang|goproxy|sumdb|maven2?|m2|cargo|crates|(?:crates\.io-)?index(?:\.git)?|` +
	`registry|repo|repository|packages|proxy|mirror|public|basic|all|root|web|api|v\d))*/*$`

var (
	// These services authenticate only with headers.
	headerAuthHostPattern = text.NewLazyRegexp(`(?:^pkgs\.dev\.azure\.com|\.pkgs\.visualstudio\.com|\.d\.codeartifact\.[\w-]+\.amazonaws\.com|\.pkg\.dev|(?:^|\.)github\.com)$`)
	// The first group is a repository's name in Artifactory, Nexus or GitLab.
	publicLayoutPattern = text.NewLazyRegexp(`^(?:(?:/artifactory(?:/api/[a-z]+)?|(?:/nexus)?/(?:repository|content/groups|content/repositories)|` +
		`/api/v4/(?:projects|groups))/([^/]+)(?:/-)?)?` + protocolSegments)
	wordPattern = text.NewLazyRegexp(`[A-Z]?[a-z]+|[A-Z]+|\d+(?:[._-]\d+)*`) // a date or a version is one word
)

// MayContainToken reports whether the path or query of a registry's URL may be a credential.
// A token can have any form, so the result is false only for layouts that are known to have none.
func MayContainToken(u *url.URL) bool {
	if u.RawQuery != "" || headerAuthHostPattern().MatchString(strings.ToLower(u.Hostname())) {
		return u.RawQuery != ""
	}
	layout := publicLayoutPattern().FindStringSubmatch(u.EscapedPath())
	return layout == nil || isRandomLooking(layout[1])
}

// FindURLTokens returns the path segments and query values of rawURL that are
// not words, so that they can be treated as secrets wherever they occur.
func FindURLTokens(rawURL string) []string {
	u, err := url.Parse(rawURL)
	if err != nil || u.Host == "" || !MayContainToken(u) {
		return nil
	}
	parts := strings.Split(u.EscapedPath(), "/")
	for parameter := range strings.SplitSeq(u.RawQuery, "&") {
		if name, value, _ := strings.Cut(parameter, "="); strings.Trim(value, "=") == "" {
			parts = append(parts, name) // the whole parameter is the token, and any = is padding
		} else {
			parts = append(parts, value)
		}
	}
	var tokens []string
	for _, part := range parts {
		if decoded, _ := url.PathUnescape(part); isRandomLooking(decoded) {
			tokens = append(tokens, decoded, part)
		}
	}
	return slices.Compact(tokens)
}

// isRandomLooking reports whether s is unlike a name made of words and numbers, such as npm-virtual-2024.
func isRandomLooking(s string) bool {
	const maxWordBytes, maxNumberCount, minMeanWordBytes = 14, 2, 3
	words, numberCount := wordPattern().FindAllString(s, -1), 0
	for _, word := range words {
		if len(word) > maxWordBytes {
			return true
		}
		if word[0] <= '9' {
			numberCount++
		}
	}
	return len(s) >= minSecretBytes && (numberCount > maxNumberCount || len(s) < minMeanWordBytes*len(words))
}
