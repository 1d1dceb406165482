package index

import (
	"iter"
	"strings"
	"sync"
	"unicode"
)

// stopWords are not indexed. They extend the stemmer's stop word list.
var stopWords = newLazyStemSet(`
	already also aren cannot could currently didn doesn dont eg etc however ie instead isn ll may
	might must please re since still thanks ve via wasn without won would
	actual add allow behavior behaviour bug change correct ensure expected feature fix get implement
	improve incorrect issue like make need new problem properly reproduce seem steps support use
	want work wrong`)

// genericWords affect ranking, but are not sufficient to make two tasks related.
var genericWords = newLazyStemSet(`
	able always another app application bad better break broken browser button call case check
	chore clean cleanup click code create default describe description detail different display
	enhancement error every example exist fail failure feat file first function give go good handle
	happen help include keep last let look many message minor miss much never nothing off often one
	option os page possible project provide put refactor remove report request result return right
	run screen screenshot see set show shown small something sometimes src start take task test
	thing think time try two update user value version way well wip`)

func newLazyStemSet(list string) func() map[term]bool {
	return sync.OnceValue(func() map[term]bool {
		set := map[term]bool{}
		for word := range strings.FieldsSeq(list) {
			set[hashStem(word)] = true
		}
		return set
	})
}

// filterTemplateLines yields the lines of body except issue template text: headings,
// bold lines and checklist items such as "- [x] I have searched the issues".
func filterTemplateLines(body string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range strings.Lines(body) {
			line = strings.TrimSpace(line)
			template := strings.HasPrefix(line, "#") && strings.HasPrefix(strings.TrimLeft(line, "#"), " ") ||
				strings.HasPrefix(line, "**") && strings.HasSuffix(line, "**") ||
				strings.HasPrefix(strings.TrimLeft(line, "-* [xX"), "] I ")
			if !template && !yield(line) {
				return
			}
		}
	}
}

// maxWordBytes excludes encoded data; identifiers are shorter.
const maxWordBytes = 80

// tokenizeText yields the words of text in lower case. An identifier such as
// parseHTTPDate or parse_http_date yields its parts and their concatenation.
func tokenizeText(text string) iter.Seq[string] {
	isSeparator := func(r rune) bool {
		if r <= unicode.MaxLatin1 {
			return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
		}
		// Hiragana mostly encodes particles and inflections.
		return !unicode.In(r, unicode.L, unicode.Nd, unicode.M) || unicode.Is(unicode.Hiragana, r)
	}
	return func(yield func(string) bool) {
		var parts []string
		for name := range strings.FieldsFuncSeq(text, isSeparator) {
			parts = parts[:0]
			switch {
			case strings.ContainsFunc(name, isUnspacedScript):
				parts = appendBigrams(parts, name)
			case len(name) <= maxWordBytes:
				if parts = appendIdentifierParts(parts, name); len(parts) > 1 {
					parts = append(parts, strings.Join(parts, ""))
				}
			}
			for _, part := range parts {
				if !yield(strings.ToLower(part)) {
					return
				}
			}
		}
	}
}

// appendIdentifierParts splits name at underscores and camel-case boundaries.
func appendIdentifierParts(parts []string, name string) []string {
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '_' }) {
		start, previous := 0, 'A'
		for i, r := range part {
			endsAcronym := i > 0 && hasLowercasePrefix(part[i+1:])
			if unicode.IsUpper(r) && (!unicode.IsUpper(previous) || endsAcronym) {
				parts, start = append(parts, part[start:i]), i
			}
			previous = r
		}
		parts = append(parts, part[start:])
	}
	return parts
}

// hasLowercasePrefix requires two lowercase letters, so that "URLs" is not split.
func hasLowercasePrefix(s string) bool {
	return len(s) > 1 && 'a' <= s[0] && s[0] <= 'z' && 'a' <= s[1] && s[1] <= 'z'
}

// isUnspacedScript reports whether r belongs to a script without spaces between words.
func isUnspacedScript(r rune) bool {
	return r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Katakana, unicode.Thai)
}

// appendBigrams appends each pair of adjacent unspaced-script letters, and the other text of run.
func appendBigrams(parts []string, run string) []string {
	parts = append(parts, strings.FieldsFunc(run, isUnspacedScript)...)
	letters := []rune(run)
	for i := 1; i < len(letters); i++ {
		if isUnspacedScript(letters[i-1]) && isUnspacedScript(letters[i]) {
			parts = append(parts, string(letters[i-1:i+1]))
		}
	}
	return parts
}
