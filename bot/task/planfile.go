package task

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/afk/afk/bot/text"
)

// PlanFile is a task supplied as a file. Title identifies it, so an
// edit below the title continues with the same branch and pull request.
type PlanFile struct {
	Title string `json:"title"`
	Body  string `json:"body"`
}

// NewPlanFile parses content. The title is its first line with a letter or digit, or else name.
func NewPlanFile(name, content string) PlanFile {
	plan := PlanFile{Title: name, Body: norm.NFC.String(strings.TrimSpace(content))}
	for line := range strings.Lines(preamblePattern().ReplaceAllString(plan.Body, "")) {
		if strings.ContainsFunc(line, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) {
			plan.Title = titleMarkupPattern().ReplaceAllString(strings.Join(strings.Fields(line), " "), "")
			break
		}
	}
	return plan
}

var (
	// preamblePattern matches leading front matter and HTML comments.
	preamblePattern = text.NewLazyRegexp(`(?s)^(---[ \t]*\n.*?\n---[ \t]*(\n|$))?(\s*<!--.*?-->)*`)
	// titleMarkupPattern matches the Markdown around a title, but not the # of "Port to C#".
	titleMarkupPattern = text.NewLazyRegexp(`^[#*_=>\- ]+(\[[ xX]\] )?|[*_= ]*( #+)?$`)
)

// Key returns the key of the plan's task.
func (p PlanFile) Key() Key {
	// The hash distinguishes titles that have the same slug.
	id := computeShortHash(strings.ToLower(strings.Join(strings.Fields(p.Title), " ")))[:4]
	return Key(strings.Replace("plan-"+buildSlug(p.Title)+"-"+id, "--", "-", 1))
}

// hashContent hashes Body, ignoring differences in whitespace.
func (p PlanFile) hashContent() string {
	return computeShortHash(strings.Join(strings.Fields(p.Body), " "))
}

func computeShortHash(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:6])
}
