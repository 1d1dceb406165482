package index

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The storage format, which every later release must be able to open:
//
//	format                 "1\n"
//	episodes/000000.jsonl  one episode per line, in insertion order
//	forgotten              one ID per line
//	index/000000.v1        derived from the episodes file with the same number
//
// Any change to an episodes file must replace or delete all of its indexes.
const (
	formatVersion = 1
	formatFile    = "format"
	forgottenFile = "forgotten"
)

// ErrEpisodeNotFound is returned for an ID that is not in the memory.
var ErrEpisodeNotFound = errors.New("no such episode")

// FileTree provides the files of a memory. Names are slash-separated paths. A
// Memory serializes its calls, and may call Read at any time during its lifetime.
type FileTree interface {
	Names() []string
	Read(name string) ([]byte, error)
}

// Memory is a repository's episodes. It is safe for concurrent use.
type Memory struct {
	mu        sync.Mutex
	tree      *overlayTree
	segments  []*segment // sorted by number
	forgotten map[string]bool
	corpus    *corpus // built lazily by Search
}

// Open reads the indexes of a memory. An empty tree is an empty memory. A corrupt
// episodes file is reported by the first call that reads it.
func Open(files FileTree) (*Memory, error) {
	m := &Memory{tree: newOverlayTree(files), forgotten: map[string]bool{}}
	if len(m.tree.names) == 0 {
		return m, nil
	}
	if err := checkFormat(m.tree); err != nil {
		return nil, err
	}
	list, err := m.tree.readFile(forgottenFile)
	if err != nil {
		return nil, err
	}
	for id := range strings.FieldsSeq(string(list)) {
		m.forgotten[id] = true
	}
	numbers, err := listSegmentNumbers(m.tree)
	if err != nil {
		return nil, err
	}
	for _, number := range numbers {
		s, err := openSegment(m.tree, number)
		if err != nil {
			return nil, err
		}
		m.segments = append(m.segments, s)
	}
	return m, nil
}

func checkFormat(t *overlayTree) error {
	if !t.names[formatFile] {
		return newCorruptionError(formatFile, errors.New("the file is missing"))
	}
	data, err := t.readFile(formatFile)
	if err != nil {
		return err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(data)))
	if err != nil || version < 1 {
		return newCorruptionError(formatFile, fmt.Errorf("%.20q is not a version", data))
	}
	if version > formatVersion {
		return fmt.Errorf("the memory has format %d and this afk reads up to format %d: upgrade afk", version, formatVersion)
	}
	return nil
}

func newCorruptionError(name string, cause error) error {
	return fmt.Errorf("the memory is corrupt (%s: %w): repair that file, or reset refs/afk/memory to an earlier commit", name, cause)
}

// Len returns the number of episodes.
func (m *Memory) Len() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.listEntries())
}

// listEntries returns the index entries of all episodes that are not forgotten.
func (m *Memory) listEntries() []*indexEntry {
	entries := make([]*indexEntry, 0, len(m.segments)*episodesPerSegment)
	for _, s := range m.segments {
		for i := range s.entries {
			if !m.forgotten[s.entries[i].id] {
				entries = append(entries, &s.entries[i])
			}
		}
	}
	return entries
}

// Get returns one episode, or an error that wraps ErrEpisodeNotFound.
func (m *Memory) Get(id string) (Episode, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.getEpisode(id)
}

func (m *Memory) getEpisode(id string) (Episode, error) {
	segmentIndex := slices.IndexFunc(m.segments, func(s *segment) bool { return findEntry(s.entries, id) >= 0 })
	if segmentIndex < 0 || m.forgotten[id] {
		return Episode{}, newNotFoundError(id)
	}
	s := m.segments[segmentIndex]
	lines, err := m.readSegmentLines(s)
	if err != nil {
		return Episode{}, err
	}
	i := findEntry(s.entries, id) // readSegmentLines may have rebuilt the index
	if i < 0 {
		return Episode{}, newNotFoundError(id)
	}
	return parseEpisode(lines[i])
}

func newNotFoundError(id string) error {
	return fmt.Errorf("%w: %.200q; `afk memory search` shows IDs", ErrEpisodeNotFound, id)
}

// readSegmentLines returns one line per index entry of s. It rebuilds the index
// if it does not match the episodes file.
func (m *Memory) readSegmentLines(s *segment) ([][]byte, error) {
	data, err := m.tree.readFile(s.formatEpisodesPath())
	if err != nil {
		return nil, err
	}
	lines := splitLines(data)
	if computeChecksum(data) != s.checksum || len(lines) != len(s.entries) {
		m.corpus = nil
		err = s.rebuildIndex(data)
	}
	return lines, err
}

// ForEachEpisode calls visit for each episode in insertion order and stops at the
// first error. It loads one segment at a time.
func (m *Memory) ForEachEpisode(visit func(Episode) error) error {
	m.mu.Lock()
	segments := slices.Clone(m.segments)
	m.mu.Unlock()
	for _, s := range segments {
		episodes, err := m.readSegmentEpisodes(s)
		if err != nil {
			return err
		}
		for _, e := range episodes {
			if err := visit(e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Memory) readSegmentEpisodes(s *segment) ([]Episode, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, err := m.tree.readFile(s.formatEpisodesPath())
	if err != nil {
		return nil, err
	}
	episodes, err := s.parseEpisodes(data)
	return slices.DeleteFunc(episodes, func(e Episode) bool { return m.forgotten[e.ID] }), err
}

const (
	defaultResultLimit = 5
	maxResultLimit     = 100
)

// Query describes the task for which Search finds episodes.
type Query struct {
	Text  string    // the title on the first line, then the body; truncated to 4,000 bytes
	Task  string    // optional task key
	Now   time.Time // zero means the time of the newest episode
	Limit int       // maximum result count: 5 if zero, capped at 100
}

// Search returns the failed attempts of q.Task, newest first, followed by the most
// relevant episodes. It omits unrelated episodes, so it may return fewer than q.Limit.
func (m *Memory) Search(q Query) ([]Episode, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.corpus == nil {
		m.corpus = newCorpus(m.listEntries())
	}
	var found []Episode
	for _, id := range m.corpus.rankEpisodes(q) {
		e, err := m.getEpisode(id)
		if errors.Is(err, ErrEpisodeNotFound) {
			continue // stale index entry
		}
		if err != nil {
			return nil, err
		}
		found = append(found, e)
	}
	return found, nil
}

// overlayTree overlays a Memory's changes on the caller's FileTree.
type overlayTree struct {
	base    FileTree
	names   map[string]bool
	written map[string][]byte
}

func newOverlayTree(files FileTree) *overlayTree {
	t := &overlayTree{base: files, names: map[string]bool{}, written: map[string][]byte{}}
	for _, name := range files.Names() {
		t.names[name] = true
	}
	return t
}

// readFile returns nil for a missing file.
func (t *overlayTree) readFile(name string) ([]byte, error) {
	if data, ok := t.written[name]; ok || !t.names[name] {
		return data, nil
	}
	data, err := t.base.Read(name)
	if err != nil {
		return nil, fmt.Errorf("read memory file %s: %w", name, err)
	}
	return data, nil
}

func (t *overlayTree) applyChanges(changed map[string][]byte) {
	for name, data := range changed {
		t.written[name] = data
		if data == nil {
			delete(t.names, name)
		} else {
			t.names[name] = true
		}
	}
}
