package testreport

import (
	"io/fs"
	"path"
	"strings"

	"github.com/afk/afk/bot/text"
)

var (
	temporaryDirPattern = text.NewLazyRegexp(`(^|\W|_)(?:/var)?/tmp/(?:pytest-of-[^/]+/)?[\w.-]+`)
	// Heap addresses of Go, and of Python and Ruby on Linux. Other hexadecimal numbers are test data.
	addressPattern = text.NewLazyRegexp(`0x(?:c0[0-9a-f]{8}|(?:0000)?[57][0-9a-f]{11})\b`)
	// A function name, between its qualifiers and its parameters.
	functionPattern = text.NewLazyRegexp(`^(?:\w+(?:::|\.))*(\w+)(?:$|[\[(]| with data set )`)
)

// deriveTitle returns the title of a test whose runner reports only name.
func deriveTitle(name string) string {
	if match := functionPattern().FindStringSubmatch(name); match != nil && !strings.HasSuffix(name, ".t") {
		return match[1]
	}
	return name
}

// normalizeName removes from name what differs between runs: rootDir, temporary directories and addresses.
func normalizeName(name, rootDir string) string {
	if len(rootDir) > 1 {
		name = strings.ReplaceAll(strings.ReplaceAll(name, rootDir+"/", ""), rootDir, ".")
	}
	if strings.Contains(name, "/tmp/") {
		name = temporaryDirPattern().ReplaceAllString(name, "$1/tmp/*")
	}
	if strings.Contains(name, "0x") {
		name = addressPattern().ReplaceAllString(name, "0x*")
	}
	return text.CollapseWhitespace(text.StripInvisible(name))
}

// normalizeFile returns file relative to rootDir, or "" if it is outside rootDir.
func normalizeFile(file, rootDir string) string {
	if rootDir != "" {
		file = strings.TrimPrefix(file, rootDir+"/")
	}
	cleaned := path.Clean(file)
	switch {
	case file == "" || !fs.ValidPath(cleaned):
		return ""
	case cleaned == "." || strings.HasSuffix(file, "/"):
		return cleaned + "/"
	}
	return cleaned
}
