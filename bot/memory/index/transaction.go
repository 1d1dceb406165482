package index

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Put adds episodes and returns the files to write; nil content means delete.
// It replaces episodes by ID and skips forgotten IDs. If nothing differs, changed is
// nil. On error the memory is unchanged. The caller must not modify the contents.
func (m *Memory) Put(episodes ...Episode) (changed map[string][]byte, err error) {
	return m.runTransaction(episodes, (*transaction).putEpisode)
}

// Forget permanently removes episodes and returns the files to write, like Put.
// It is idempotent. An ID that was never stored returns ErrEpisodeNotFound.
func (m *Memory) Forget(ids ...string) (changed map[string][]byte, err error) {
	return m.runTransaction(ids, (*transaction).forgetEpisode)
}

// transaction buffers changes so that they apply to the memory atomically.
type transaction struct {
	memory      *Memory
	extractor   *termExtractor
	segments    []*segment
	segmentByID map[string]*segment
	buffers     map[*segment]*segmentBuffer
	forgotten   map[string]bool // IDs added by this transaction
}

// segmentBuffer is an editable copy of a segment. Lines are kept verbatim to
// preserve fields added by later releases.
type segmentBuffer struct {
	lines   [][]byte
	entries []indexEntry
	dirty   bool
}

// runTransaction applies every item or, after an error, none.
func (m *Memory) runTransaction[T any](items []T, apply func(*transaction, T) error) (changed map[string][]byte, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	tx := &transaction{
		memory: m, extractor: newTermExtractor(), segments: slices.Clone(m.segments),
		segmentByID: map[string]*segment{}, buffers: map[*segment]*segmentBuffer{}, forgotten: map[string]bool{},
	}
	for _, s := range m.segments {
		for i := range s.entries {
			tx.segmentByID[s.entries[i].id] = s
		}
	}
	for _, item := range items {
		if err := apply(tx, item); err != nil {
			return nil, err
		}
	}
	return tx.commitChanges(), nil
}

func (tx *transaction) loadBuffer(s *segment) (*segmentBuffer, error) {
	if tx.buffers[s] == nil {
		lines, err := tx.memory.readSegmentLines(s)
		if err != nil {
			return nil, err
		}
		tx.buffers[s] = &segmentBuffer{lines: lines, entries: slices.Clone(s.entries)}
	}
	return tx.buffers[s], nil
}

// ensureTailSegment returns the last segment, appending a new one if it is full.
func (tx *transaction) ensureTailSegment() *segment {
	next := &segment{}
	if len(tx.segments) > 0 {
		last := tx.segments[len(tx.segments)-1]
		entries := last.entries
		if buffer := tx.buffers[last]; buffer != nil {
			entries = buffer.entries
		}
		if len(entries) < episodesPerSegment {
			return last
		}
		next.number = last.number + 1
	}
	tx.segments = append(tx.segments, next)
	return next
}

func (tx *transaction) putEpisode(e Episode) error {
	if err := validateID(e.ID); err != nil || tx.memory.forgotten[e.ID] {
		return err
	}
	e = e.normalizeFields()
	line, err := json.Marshal(e)
	if err != nil {
		return fmt.Errorf("store episode %s: %w", e.ID, err)
	}
	if tx.segmentByID[e.ID] == nil {
		tx.segmentByID[e.ID] = tx.ensureTailSegment()
	}
	buffer, err := tx.loadBuffer(tx.segmentByID[e.ID])
	if err != nil {
		return err
	}
	switch i := findEntry(buffer.entries, e.ID); {
	case i < 0:
		buffer.lines, buffer.entries, buffer.dirty = append(buffer.lines, line), append(buffer.entries, newIndexEntry(e, tx.extractor)), true
	case !bytes.Equal(buffer.lines[i], line):
		buffer.lines[i], buffer.entries[i], buffer.dirty = line, newIndexEntry(e, tx.extractor), true
	}
	return nil
}

func (tx *transaction) forgetEpisode(id string) error {
	if tx.memory.forgotten[id] {
		return nil
	}
	if tx.segmentByID[id] == nil {
		return newNotFoundError(id)
	}
	buffer, err := tx.loadBuffer(tx.segmentByID[id])
	if err != nil {
		return err
	}
	if i := findEntry(buffer.entries, id); i >= 0 {
		buffer.lines, buffer.entries, buffer.dirty = slices.Delete(buffer.lines, i, i+1), slices.Delete(buffer.entries, i, i+1), true
	}
	tx.forgotten[id] = true
	return nil
}

func (tx *transaction) commitChanges() map[string][]byte {
	m, changed := tx.memory, map[string][]byte{}
	for s, buffer := range tx.buffers {
		if buffer.dirty {
			data := joinLines(buffer.lines)
			changed[s.formatEpisodesPath()] = data
			s.checksum, s.entries, s.indexDirty = computeChecksum(data), buffer.entries, true
		}
		delete(tx.buffers, s) // reduces peak memory in a bulk import
	}
	if len(tx.forgotten) > 0 {
		maps.Copy(m.forgotten, tx.forgotten)
		changed[forgottenFile] = []byte(strings.Join(slices.Sorted(maps.Keys(m.forgotten)), "\n") + "\n")
	}
	if len(changed) == 0 {
		return nil
	}
	if !m.tree.names[formatFile] {
		changed[formatFile] = fmt.Appendf(nil, "%d\n", formatVersion)
	}
	m.segments, m.corpus = tx.segments, nil
	m.saveIndexes(changed)
	m.tree.applyChanges(changed)
	return changed
}

// saveIndexes adds dirty indexes to changed and deletes other index versions of the same segments.
func (m *Memory) saveIndexes(changed map[string][]byte) {
	stale := map[string]bool{}
	for _, s := range m.segments {
		if !s.indexDirty {
			continue
		}
		stale[s.formatIndexPrefix()], s.indexDirty = true, false
		if len(s.entries) > 0 {
			changed[s.formatIndexPath()] = encodeIndex(s.checksum, s.entries)
		}
	}
	for name := range m.tree.names {
		if stem, _, _ := strings.Cut(name, "."); stale[stem] && changed[name] == nil {
			changed[name] = nil
		}
	}
}

// joinLines returns nil for no lines, which deletes the file.
func joinLines(lines [][]byte) []byte {
	if len(lines) == 0 {
		return nil
	}
	return bytes.Join(append(lines, nil), []byte("\n"))
}
