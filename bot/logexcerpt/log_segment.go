package logexcerpt

import (
	"bytes"
	"cmp"
	"slices"
)

// logSegment is a sequence of complete lines and its offset in the normalized log.
type logSegment struct {
	start int64
	text  []byte
}

func (s logSegment) getEndOffset() int64 { return s.start + int64(len(s.text)) }

// appendSegment appends a copy of p, merging any overlap with the last segment,
// and returns the number of bytes added.
func appendSegment(segments []logSegment, s logSegment) ([]logSegment, int) {
	if n := len(segments); n > 0 && s.start <= segments[n-1].getEndOffset() {
		last := &segments[n-1]
		added := s.text[min(last.getEndOffset(), s.getEndOffset())-s.start:]
		last.text = append(last.text, added...)
		return segments, len(added)
	}
	return append(segments, logSegment{s.start, slices.Clone(s.text)}), len(s.text)
}

// mergeSegments returns sorted copies of segments, with overlaps merged and empty ones removed.
func mergeSegments(segments []logSegment) (merged []logSegment) {
	byStart := func(a, b logSegment) int { return cmp.Compare(a.start, b.start) }
	for _, p := range slices.SortedFunc(slices.Values(segments), byStart) {
		if len(p.text) > 0 {
			merged, _ = appendSegment(merged, p)
		}
	}
	return merged
}

func computeOutputSize(segments []logSegment) (size int) {
	for _, p := range segments {
		size += len(omissionMarker) + len(p.text) + 1
	}
	return size
}

// takeFirstLines returns the first lines that fit in size, or the first words of a long first line.
func takeFirstLines(s logSegment, size int) logSegment {
	if len(s.text) <= size {
		return s
	}
	end := bytes.LastIndexByte(s.text[:size], '\n')
	if end < size/2 {
		end = bytes.LastIndexAny(s.text[:size], wordDelimiters)
	}
	return logSegment{s.start, s.text[:end+1]}
}

// takeLastLines returns the last lines that fit in size, or the last words of a long last line.
func takeLastLines(s logSegment, size int) logSegment {
	from := len(s.text) - max(size, 0) - 1
	if from < 0 {
		return s
	}
	skip := from + bytes.IndexByte(s.text[from:], '\n') + 1
	if skip == len(s.text) {
		skip = from + bytes.IndexAny(s.text[from:], wordDelimiters) + 1
	}
	return logSegment{s.start + int64(skip), s.text[skip:]}
}
