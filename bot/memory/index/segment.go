package index

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// episodesPerSegment trades the number of files to open against the bytes read
// for one episode. Segments of any size can be read.
const episodesPerSegment = 256

// segment is one episodes file and its index.
type segment struct {
	number     int
	checksum   uint32       // of the episodes file that entries describes
	entries    []indexEntry // one per non-blank line
	indexDirty bool         // the index must be written by the next change
}

func (s *segment) formatEpisodesPath() string { return fmt.Sprintf("episodes/%06d.jsonl", s.number) }
func (s *segment) formatIndexPrefix() string  { return fmt.Sprintf("index/%06d", s.number) }
func (s *segment) formatIndexPath() string    { return s.formatIndexPrefix() + indexVersion }

func findEntry(entries []indexEntry, id string) int {
	return slices.IndexFunc(entries, func(e indexEntry) bool { return e.id == id })
}

func listSegmentNumbers(t *overlayTree) ([]int, error) {
	var numbers []int
	for name := range t.names {
		if rest, ok := strings.CutPrefix(name, "index/"); ok {
			number, _, _ := strings.Cut(rest, ".")
			if source := "episodes/" + number + ".jsonl"; !t.names[source] {
				return nil, newCorruptionError(source, fmt.Errorf("the file is missing, but its index %s exists", name))
			}
		}
		base, ok := strings.CutPrefix(name, "episodes/")
		if !ok {
			continue
		}
		number, err := strconv.ParseUint(strings.TrimSuffix(base, ".jsonl"), 10, 30)
		s := segment{number: int(number)}
		if err != nil || s.formatEpisodesPath() != name {
			return nil, newCorruptionError(name, errors.New("invalid file name; expected the form episodes/000000.jsonl"))
		}
		numbers = append(numbers, s.number)
	}
	slices.Sort(numbers)
	return numbers, nil
}

// openSegment reads a segment's index, or rebuilds it if it is missing or corrupt.
func openSegment(t *overlayTree, number int) (*segment, error) {
	s := &segment{number: number}
	index, err := t.readFile(s.formatIndexPath())
	if err != nil {
		return nil, err
	}
	var ok bool
	if s.checksum, s.entries, ok = decodeIndex(index); ok {
		return s, nil
	}
	data, err := t.readFile(s.formatEpisodesPath())
	if err != nil {
		return nil, err
	}
	return s, s.rebuildIndex(data)
}

func (s *segment) rebuildIndex(data []byte) error {
	episodes, err := s.parseEpisodes(data)
	if err != nil {
		return err
	}
	s.checksum, s.entries, s.indexDirty = computeChecksum(data), make([]indexEntry, len(episodes)), true
	extractor := newTermExtractor()
	for i, e := range episodes {
		s.entries[i] = newIndexEntry(e, extractor)
	}
	return nil
}

func (s *segment) parseEpisodes(data []byte) ([]Episode, error) {
	var episodes []Episode
	err := forEachLine(bytes.NewReader(data), func(line []byte) error {
		e, err := parseEpisode(line)
		episodes = append(episodes, e)
		return err
	})
	if err != nil {
		return nil, newCorruptionError(s.formatEpisodesPath(), err)
	}
	return episodes, nil
}

// splitLines returns the lines that forEachLine visits, without copying them.
func splitLines(data []byte) [][]byte {
	var lines [][]byte
	for line := range bytes.Lines(data) {
		if line = trimLine(line); len(line) > 0 {
			lines = append(lines, line)
		}
	}
	return lines
}
