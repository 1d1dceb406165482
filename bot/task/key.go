// Package task defines afk's domain types and SelectNextStep, which selects a task's next step.
// It does no I/O.
//
// A Snapshot is a task's state on GitHub together with its Journal. The journal
// holds Iterations, each with its Attempts and its Outcome. SelectNextStep maps a
// snapshot to a Step. The Ledger holds the state that all tasks share.
package task

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/afk/afk/bot/text"
)

// Key identifies a task: an issue number, or "plan-" and the slug of a plan file's title.
type Key string

// IssueKey returns the key of an issue's task.
func IssueKey(number int) Key { return Key(strconv.Itoa(number)) }

// IssueNumber returns the task's issue number, or 0 for a plan file.
func (k Key) IssueNumber() int {
	number, _ := strconv.Atoi(string(k))
	return number
}

// DisplayName returns "#12" for an issue, or the key for a plan file.
func (k Key) DisplayName() string {
	if k.IssueNumber() == 0 {
		return string(k)
	}
	return "#" + string(k)
}

// BuildBranchName returns the name of the task's work branch, which is always a valid ref.
func (k Key) BuildBranchName(title string) string {
	if k.IssueNumber() == 0 {
		return "afk/" + string(k)
	}
	return "afk/" + string(k) + "-" + cmp.Or(buildSlug(title), "issue")
}

var workBranchPattern = text.NewLazyRegexp(`^afk/(?:([1-9]\d{0,8})-[a-z0-9-]+|(plan-[a-z0-9-]+))$`)

// ParseBranchKey extracts the task key from the name of a work branch.
func ParseBranchKey(branch string) (Key, bool) {
	match := workBranchPattern().FindStringSubmatch(branch)
	if match == nil {
		return "", false
	}
	return Key(match[1] + match[2]), true
}

// ParseKey parses user input: 12, #12, a plan file's key or a work branch.
func ParseKey(name string) (Key, bool) {
	name = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(name), "#"), "afk/")
	if Key(name).IssueNumber() > 0 {
		return IssueKey(Key(name).IssueNumber()), true
	}
	return ParseBranchKey("afk/" + name)
}

const maxSlugLength = 40

func buildSlug(title string) string {
	words := strings.FieldsFunc(strings.ToLower(title), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	slug := strings.Join(words, "-")
	if len(slug) <= maxSlugLength {
		return slug
	}
	if lastWord := strings.LastIndexByte(slug[:maxSlugLength+1], '-'); lastWord > 0 {
		return slug[:lastWord]
	}
	return slug[:maxSlugLength]
}
