package index

import (
	"encoding/binary"
	"hash/crc32"
	"path"
	"slices"
	"strings"

	"github.com/kljensen/snowball/english"
)

const (
	maxTermsPerText = 200
	titleWeight     = 3 // relative to a word in the body
)

// term packs a 27-bit stem hash, an in-title bit and a 4-bit weighted occurrence count.
type term uint32

const (
	weightMask term = 0x0f
	titleBit   term = 0x10
)

func (t term) getStemHash() term  { return t &^ (titleBit | weightMask) }
func (t term) isInTitle() bool    { return t&titleBit != 0 }
func (t term) getWeight() float64 { return float64(t & weightMask) }

// packedTerms holds the distinct terms of a text, four bytes each.
type packedTerms string

func (ts packedTerms) iterateTerms(yield func(term) bool) {
	for len(ts) >= 4 && yield(term(binary.LittleEndian.Uint32([]byte(ts[:4])))) {
		ts = ts[4:]
	}
}

// termExtractor converts text to terms. It caches stems because stemming is slow.
type termExtractor struct {
	stemCache map[string]term // zero for a stop word
	pending   []term
}

func newTermExtractor() *termExtractor { return &termExtractor{stemCache: map[string]term{}} }

// extractTextTerms returns the terms of task, whose first line is the title, and of notes.
func (extractor *termExtractor) extractTextTerms(task string, notes ...string) packedTerms {
	title, body, _ := strings.Cut(task, "\n")
	extractor.addWords(title, titleBit|titleWeight)
	for _, note := range notes {
		extractor.addWords(note, 1)
	}
	for line := range filterTemplateLines(body) {
		extractor.addWords(line, 1)
	}
	return extractor.flushTerms()
}

// extractPathTerms treats the base name as the title and the directories as the body.
func (extractor *termExtractor) extractPathTerms(name string) packedTerms {
	dir, base := splitPath(name)
	extractor.addWords(base, titleBit|titleWeight)
	extractor.addWords(dir, 1)
	return extractor.flushTerms()
}

// splitPath returns the directory and the base name without its extension.
func splitPath(name string) (dir, base string) {
	dir, base = path.Split(strings.TrimSuffix(name, path.Ext(name)))
	if dir != "" && slices.Contains([]string{"", "__init__", "index", "lib", "main", "mod"}, base) {
		dir, base = path.Split(path.Clean(dir)) // the directory name identifies such a file
	}
	return dir, base
}

func (extractor *termExtractor) addWords(text string, flags term) {
	for word := range tokenizeText(text) {
		stem := extractor.lookupStemHash(word)
		if stem == 0 {
			continue
		}
		i := slices.IndexFunc(extractor.pending, func(t term) bool { return t.getStemHash() == stem })
		if i >= 0 {
			t := extractor.pending[i]
			extractor.pending[i] = t&^weightMask | min(t&weightMask+flags&weightMask, weightMask)
		} else if len(extractor.pending) < maxTermsPerText {
			extractor.pending = append(extractor.pending, stem|flags)
		}
	}
}

func (extractor *termExtractor) flushTerms() packedTerms {
	b := make([]byte, 0, 4*len(extractor.pending))
	for _, t := range extractor.pending {
		b = binary.LittleEndian.AppendUint32(b, uint32(t))
	}
	extractor.pending = extractor.pending[:0]
	return packedTerms(b)
}

func (extractor *termExtractor) lookupStemHash(word string) term {
	stem, known := extractor.stemCache[word]
	if !known {
		if len(word) > 1 && !english.IsStopWord(word) {
			stem = hashStem(word)
		}
		if stopWords()[stem] {
			stem = 0
		}
		extractor.stemCache[strings.Clone(word)] = stem
	}
	return stem
}

func hashStem(word string) term {
	return term(crc32.ChecksumIEEE([]byte(english.Stem(word, true)))).getStemHash()
}
