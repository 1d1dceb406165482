package index

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/afk/afk/bot/text"
)

const (
	maxLineBytes    = 1 << 20
	maxEpisodeCount = 1_000_000
	maxExportBytes  = 256 << 20 // an import uses about ten times the file size in memory
)

// ReadExport reads episodes as JSON lines, in UTF-8 or in UTF-16 with a byte
// order mark, and normalizes them like Put. Limits: one million episodes,
// 256 MiB in total and 1 MiB per line.
func ReadExport(in io.Reader) ([]Episode, error) {
	var episodes []Episode
	limited := &io.LimitedReader{R: text.NewUTF8Reader(in), N: maxExportBytes + 1}
	err := forEachLine(limited, func(line []byte) error {
		if len(episodes) == maxEpisodeCount {
			return fmt.Errorf("more than %d episodes: split the file", maxEpisodeCount)
		}
		e, err := parseEpisode(line)
		episodes = append(episodes, e.normalizeFields())
		return err
	})
	if limited.N == 0 { // checked before err, because truncation corrupts the last line
		return nil, fmt.Errorf("larger than %d MiB: split the file at a line boundary", maxExportBytes>>20)
	}
	if err != nil {
		return nil, err
	}
	return episodes, nil
}

// forEachLine calls visit for each non-blank line and adds the line number to errors.
func forEachLine(in io.Reader, visit func(line []byte) error) error {
	scanner := bufio.NewScanner(in)
	scanner.Buffer(nil, maxLineBytes)
	lineNumber := 1
	for ; scanner.Scan(); lineNumber++ {
		if line := trimLine(scanner.Bytes()); len(line) > 0 {
			if err := visit(line); err != nil {
				return fmt.Errorf("line %d: %w", lineNumber, err)
			}
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: longer than 1 MiB: write one JSON object per line", lineNumber)
	}
	return scanner.Err()
}

// trimLine removes whitespace and the byte order mark left by concatenating files.
func trimLine(line []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
}

func parseEpisode(line []byte) (Episode, error) {
	var e Episode
	if err := parseJSONObject(line, &e); err != nil {
		return Episode{}, err
	}
	if year := e.Time.UTC().Year(); year < 0 || year > 9999 {
		return Episode{}, fmt.Errorf(`"time" has year %d; expected 0 to 9999`, year)
	}
	return e, validateID(e.ID)
}

// parseJSONObject decodes line into target. Errors name JSON fields rather than Go types.
func parseJSONObject(line []byte, target any) error {
	if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
		return errors.New("not UTF-8: save the file as UTF-8")
	}
	err := json.Unmarshal(line, target)
	if timeErr, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf(`"time" is %.40q: write it like 2026-01-31T09:00:00Z`, timeErr.Value)
	}
	switch typeErr, isTypeErr := errors.AsType[*json.UnmarshalTypeError](err); {
	case isTypeErr && typeErr.Field != "":
		return fmt.Errorf("%q cannot be a JSON %.40s", typeErr.Field, typeErr.Value)
	case isTypeErr:
		return fmt.Errorf("unexpected JSON %s: write one JSON object per line", typeErr.Value)
	case err != nil:
		return fmt.Errorf("%w: write one JSON object per line", err)
	}
	return nil
}

// Replay runs Search's ranker on JSON lines, with no stored memory:
//
//	{"op": "add", "id", "time", "text", "files"}  no reply
//	{"op": "query", "time", "text", "k"}          one line: a JSON array of IDs
//
// An add accepts any Episode field, and a query accepts "task". Each reply is written
// before the next line is read. Limits: one million episodes and 1 MiB per line.
func Replay(in io.Reader, out io.Writer) error {
	c, extractor, seen, replies := newCorpus(nil), newTermExtractor(), map[string]bool{}, json.NewEncoder(out)
	return forEachLine(text.NewUTF8Reader(in), func(line []byte) error {
		var step struct {
			Op string `json:"op"`
			K  int    `json:"k"`
		}
		var e Episode
		for _, target := range []any{&step, &e} {
			if err := parseJSONObject(line, target); err != nil {
				return err
			}
		}
		switch {
		case step.Op == "query":
			return replies.Encode(c.rankEpisodes(Query{Text: e.Text, Task: e.Task, Now: e.Time, Limit: step.K}))
		case step.Op != "add":
			return fmt.Errorf(`"op" is %.40q: write "add" or "query"`, step.Op)
		case seen[e.ID]:
			return fmt.Errorf("duplicate id %q: give each episode a unique id", e.ID)
		case len(seen) == maxEpisodeCount:
			return fmt.Errorf("more than %d episodes", maxEpisodeCount)
		}
		if err := validateID(e.ID); err != nil {
			return err
		}
		seen[e.ID] = true
		added := newIndexEntry(e, extractor)
		c.addDocument(&added)
		return nil
	})
}
