package sanitize

import (
	"strings"
	"unicode"

	"github.com/afk/afk/bot/text"
)

var (
	reservedMarkerPattern = text.NewLazyRegexp(`(?i)<(!--[\s\pZ]*afk|promise>[\s\pZ]*NO[\s\pZ]+MORE[\s\pZ]+TASKS)`)
	skipCIPattern         = text.NewLazyRegexp(`(?i)\[((?:skip[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip|no[ _-]ci))\]`)
	commitTrailerPattern  = text.NewLazyRegexp(`(?im)^([ \t>*+-]*(?:[\w-]+-by|afk-[\w-]+|skip-checks|on-behalf-of|request-checks|release-as|change-id))[ \t]*:`)
	wordPattern           = text.NewLazyRegexp(`[^\s\pZ]+`)
)

// EscapeCommitText escapes s for a commit message or pull request title, where
// Markdown does not apply. The result cannot close an issue, mention a user,
// skip CI, or add a trailer that GitHub or afk interprets.
func EscapeCommitText(s string) string {
	s = escapeCommitDirectives(escapeReservedMarkers(text.StripInvisible(text.NormalizeNewlines(s))))
	return strings.TrimSpace(escapeMentions(rewriteClosingRefs(s)))
}

// EscapeLogLine converts s to one job log line without workflow commands, terminal
// escapes or NoMoreTasksSentinel. It breaks commands with a visible space, because
// the runner's string comparisons ignore invisible characters.
func EscapeLogLine(s string) string {
	s = strings.TrimRight(text.StripInvisibleKeepingEscapes(s), "\r\n")
	s = escapeReservedMarkers(strings.ReplaceAll(text.NormalizeNewlines(s), "\n", " "))
	s = strings.ReplaceAll(s, "##[", "## [")
	if rest := strings.TrimLeftFunc(s, unicode.IsSpace); strings.HasPrefix(rest, "::") {
		return s[:len(s)-len(rest)] + ": " + rest[1:]
	}
	return s
}

// escapeReservedMarkers breaks afk's markers and NoMoreTasksSentinel in a way that survives StripHiddenContent.
func escapeReservedMarkers(s string) string {
	if !strings.Contains(s, "<") {
		return s
	}
	return reservedMarkerPattern().ReplaceAllString(s, "< $1")
}

// escapeCommitDirectives disables trailers and skip-CI tags. This also applies to a
// pull request body, which a squash merge turns into a commit message.
func escapeCommitDirectives(s string) string {
	return commitTrailerPattern().ReplaceAllString(skipCIPattern().ReplaceAllString(s, "($1)"), "$1 -")
}

// escapeMentions escapes every @ except those in name@host and package@version.
func escapeMentions(s string) string {
	if !strings.Contains(s, "@") {
		return s
	}
	return wordPattern().ReplaceAllStringFunc(s, func(w string) string {
		before, after, found := strings.Cut(w, "@")
		switch {
		case !found || w == "@":
			return w
		case before != "" && text.IsAlphanumeric(rune(before[len(before)-1])) && !strings.Contains(before, "#"):
			return before + "@" + strings.ReplaceAll(after, "@", "@"+text.ZeroWidthSpace)
		}
		return strings.ReplaceAll(w, "@", "@"+text.ZeroWidthSpace)
	})
}
