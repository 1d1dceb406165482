package render

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// A format 2 body has a hidden marker that lists a checksum of each generated paragraph,
// so that a later release can identify those paragraphs after the wording changes.
var checksumMarkerPattern = text.NewLazyRegexp(`<!-- afk:format-2((?: [0-9a-f]+\.[0-9a-f]+)*) -->`)

const checksumFormat = "%x.%x" // length in bytes, CRC-32

// editSeparator replaces each generated paragraph while manual edits are extracted.
const editSeparator = "\x00"

// UpdatePullBody is PullBody plus the manual edits in oldBody, even if its markers were deleted.
// Text above the generated section stays above it. Text inside or after it is placed below.
func UpdatePullBody(v IterationView, oldBody string) string {
	oldBody = strings.ReplaceAll(oldBody, "\r\n", "\n")
	above, rest, hasStart := strings.Cut(oldBody, startMarkerPrefix)
	_, rest, _ = strings.Cut(rest, "-->")
	if !hasStart {
		above, rest = "", oldBody
	}
	inside, after, hasEnd := strings.Cut(rest, endMarker)
	if marker := checksumMarkerPattern().FindStringSubmatch(inside); marker != nil {
		inside = removeParagraphs(strings.Replace(inside, marker[0], editSeparator, 1), marker[1])
	} else if edits, isExact := removeRerenderedParagraphs(inside, findPreviousView(v, oldBody)); isExact || !hasStart || !hasEnd {
		inside = edits
	} else {
		inside = "" // only the start and end markers identify the generated text
	}
	if !hasStart {
		above, inside, _ = strings.Cut(inside, editSeparator)
	}
	var below []string
	for edit := range strings.SplitSeq(inside+editSeparator+after, editSeparator) {
		if strings.TrimSpace(edit) != "" {
			below = append(below, strings.Trim(edit, "\n"))
		}
	}
	return formatPullBodyWithEdits(v, above, strings.Join(below, "\n\n"))
}

// findPreviousView returns the view from which oldBody was rendered: that of the iteration
// in its marker, or else of the last iteration that pushed. It returns nil if there is neither.
func findPreviousView(v IterationView, oldBody string) *IterationView {
	earlier := v.Iterations[:len(v.Iterations)-1]
	for _, matches := range []func(task.Iteration) bool{
		func(it task.Iteration) bool { return BodyDescribesIteration(oldBody, it) },
		func(it task.Iteration) bool { return it.Outcome.Pushed },
	} {
		for i, it := range slices.Backward(earlier) {
			if it.Outcome != nil && matches(it) {
				v.Iterations = earlier[:i+1]
				return &v
			}
		}
	}
	return nil
}

// removeRerenderedParagraphs is removeParagraphs for a body without checksums: one in format 1, or
// whose marker was deleted. isExact is false if previous is nil or its body had to be truncated.
func removeRerenderedParagraphs(body string, previous *IterationView) (edits string, isExact bool) {
	if previous == nil {
		return body, false
	}
	var format1 document
	checksums := formatChecksums(renderWithinLimit(maxBodyBytes, func(d *document) {
		d.writePullBody(*previous)
		format1.limits, isExact = d.limits, !d.isTruncated
	}))
	body = removeParagraphs(body, checksums)
	format1.writeFormat1Paragraphs(*previous)
	for checksum := range strings.FieldsSeq(formatChecksums(format1.out.String())) {
		if !strings.Contains(checksums, checksum) {
			body = removeParagraphs(body, checksum)
		}
	}
	return body, isExact
}

// formatChecksums returns the checksum of each paragraph in markdown, each after a space.
func formatChecksums(markdown string) string {
	var checksums strings.Builder
	for paragraph := range strings.SplitSeq(strings.ReplaceAll(markdown, "\r\n", "\n"), "\n\n") {
		if paragraph = strings.Trim(paragraph, "\n"); paragraph != "" {
			fmt.Fprintf(&checksums, " "+checksumFormat, len(paragraph), crc32.ChecksumIEEE([]byte(paragraph)))
		}
	}
	return checksums.String()
}

// removeParagraphs replaces each run of whole lines in body that matches one of checksums, in order, with editSeparator.
func removeParagraphs(body, checksums string) string {
	var result strings.Builder
	for checksum := range strings.FieldsSeq(checksums) {
		var length, crc uint32
		if _, err := fmt.Sscanf(checksum, checksumFormat, &length, &crc); err != nil {
			continue
		}
		start := 0
		for line := range strings.Lines(body) {
			end := start + int(length)
			if (end == len(body) || end < len(body) && body[end] == '\n') && crc32.ChecksumIEEE([]byte(body[start:end])) == crc {
				result.WriteString(body[:start] + editSeparator)
				body = body[end:]
				break
			}
			start += len(line)
		}
	}
	return result.String() + body
}
