package validation

import (
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

// maxCandidateLines bounds the lines examined for one title, so that a lookup's cost does not grow with the sources.
const maxCandidateLines = 100

var wordPattern = text.NewLazyRegexp(`[\pL\pN]+`)

func splitWords(s string) []string { return wordPattern().FindAllString(s, -1) }

// A sourceIndex finds a test's definition by its title and indentation alone, so it needs no knowledge of the language.
type sourceIndex struct {
	lines       []sourceLine
	linesByWord map[string][]int
	definitions map[string][]string // a cache, by title
}

// A sourceLine is a line that is not blank.
type sourceLine struct {
	text   string // trimmed
	indent int    // -1 for the separator between two sources
}

func newSourceIndex(sources ...string) *sourceIndex {
	const maxIndexedLineBytes = 4096 // a longer line is data
	x := &sourceIndex{linesByWord: map[string][]int{}, definitions: map[string][]string{}}
	for _, source := range sources {
		for line := range strings.Lines(source) {
			trimmed, lineIndex := strings.TrimSpace(line), len(x.lines)
			if trimmed == "" {
				continue
			}
			x.lines = append(x.lines, sourceLine{trimmed, len(line) - len(strings.TrimLeft(line, " \t"))})
			for _, word := range splitWords(trimmed[:min(len(trimmed), maxIndexedLineBytes)]) {
				if found := x.linesByWord[word]; len(found) == 0 || found[len(found)-1] != lineIndex {
					x.linesByWord[word] = append(found, lineIndex)
				}
			}
		}
		x.lines = append(x.lines, sourceLine{indent: -1})
	}
	return x
}

// findDefinition returns a block for each line that contains title: that line and the more indented lines after it.
func (x *sourceIndex) findDefinition(title string) []string {
	words := splitWords(title)
	if blocks, isCached := x.definitions[title]; isCached || len(words) == 0 {
		return blocks
	}
	rarestWord := slices.MinFunc(words, func(a, b string) int { return len(x.linesByWord[a]) - len(x.linesByWord[b]) })
	candidates := x.linesByWord[rarestWord]
	var blocks []string
	end := 0
	for _, start := range candidates[:min(len(candidates), maxCandidateLines)] {
		first := x.lines[start]
		if start < end || !containsWords(first.text, words) {
			continue
		}
		block := []string{first.text}
		for end = start + 1; x.lines[end].indent > first.indent || x.lines[end].text == "{"; end++ {
			block = append(block, x.lines[end].text)
		}
		blocks = append(blocks, strings.Join(block, "\n"))
	}
	x.definitions[title] = blocks
	return blocks
}

// containsWords reports whether line has words in sequence, and not as part of a longer
// identifier. Any separators match, since runners replace spaces and escapes.
func containsWords(line string, words []string) bool {
	spans := wordPattern().FindAllStringIndex(line, 1000)
	for i := 0; i+len(words) <= len(spans); i++ {
		window := spans[i : i+len(words)]
		if slices.EqualFunc(window, words, func(span []int, word string) bool { return line[span[0]:span[1]] == word }) &&
			!strings.HasSuffix(line[:window[0][0]], "_") && !strings.HasPrefix(line[window[len(window)-1][1]:], "_") {
			return true
		}
	}
	return false
}
