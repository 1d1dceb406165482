package index

import (
	"encoding/binary"
	"hash/crc32"
)

// indexVersion is the suffix of index file names. Change it whenever the
// indexEntry layout or the term extraction changes.
const indexVersion = ".v1"

// indexEntry holds the data needed to rank one episode.
type indexEntry struct {
	id, task string
	files    packedStrings // each path, then its terms
	terms    packedTerms
	unixTime int64 // Unix seconds
	flags    byte
}

const (
	flagFailed      = 1 << iota
	flagHasFeedback // has a Critique or a Review
	flagRewarded    // Reward > 0
)

func newIndexEntry(e Episode, extractor *termExtractor) indexEntry {
	e = e.normalizeFields()
	var files []byte
	for _, name := range e.Files {
		files = appendPackedStrings(files, name, string(extractor.extractPathTerms(name)))
	}
	c := indexEntry{
		id: e.ID, task: e.Task, unixTime: e.Time.Unix(), files: packedStrings(files),
		terms: extractor.extractTextTerms(e.Text, e.Critique, e.Approach, e.Review),
	}
	if e.IsFailed() {
		c.flags |= flagFailed
	}
	if e.Critique != "" || e.Review != "" {
		c.flags |= flagHasFeedback
	}
	if e.Reward > 0 {
		c.flags |= flagRewarded
	}
	return c
}

// packedStrings is a sequence of strings, each prefixed with a uint16 length.
// Reading does not allocate, so a large memory opens quickly.
type packedStrings string

func appendPackedStrings(b []byte, values ...string) []byte {
	for _, v := range values {
		b = append(binary.LittleEndian.AppendUint16(b, uint16(len(v))), v...)
	}
	return b
}

// readNext consumes the first string. On truncated input it consumes the rest and returns "".
func (p *packedStrings) readNext() string {
	s := string(*p)
	*p = ""
	if len(s) < 2 {
		return ""
	}
	end := 2 + int(binary.LittleEndian.Uint16([]byte(s[:2])))
	if end > len(s) {
		return ""
	}
	*p = packedStrings(s[end:])
	return s[2:end]
}

func computeChecksum(data []byte) uint32 { return crc32.ChecksumIEEE(data) }

// encodeIndex writes entries in order, so git stores a new episode as a small
// delta, followed by episodesChecksum and the checksum of the index.
func encodeIndex(episodesChecksum uint32, entries []indexEntry) []byte {
	var b []byte
	for _, c := range entries {
		timeAndFlags := append(binary.LittleEndian.AppendUint64(nil, uint64(c.unixTime)), c.flags)
		b = appendPackedStrings(b, c.id, c.task, string(c.files), string(c.terms), string(timeAndFlags))
	}
	b = binary.LittleEndian.AppendUint32(b, episodesChecksum)
	return binary.LittleEndian.AppendUint32(b, computeChecksum(b))
}

func decodeIndex(b []byte) (episodesChecksum uint32, entries []indexEntry, ok bool) {
	end := len(b) - 8
	if end < 0 || computeChecksum(b[:end+4]) != binary.LittleEndian.Uint32(b[end+4:]) {
		return 0, nil, false
	}
	entries = make([]indexEntry, 0, episodesPerSegment)
	for f := packedStrings(b[:end]); f != ""; {
		c := indexEntry{id: f.readNext(), task: f.readNext(), files: packedStrings(f.readNext()), terms: packedTerms(f.readNext())}
		timeAndFlags := f.readNext()
		if len(timeAndFlags) != 9 {
			return 0, nil, false
		}
		c.unixTime, c.flags = int64(binary.LittleEndian.Uint64([]byte(timeAndFlags))), timeAndFlags[8]
		entries = append(entries, c)
	}
	return binary.LittleEndian.Uint32(b[end:]), entries, true
}
