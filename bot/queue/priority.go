package queue

import (
	"slices"
	"strings"
	"unicode"

	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/issues"
)

// priorityLevelNames lists the synonyms of each level, most urgent first.
var priorityLevelNames = [...]string{
	"0 p0 critical urgent blocker highest emergency",
	"1 p1 high important major",
	"2 p2 medium med normal moderate",
	"3 p3 low minor",
	"4 p4 5 p5 lowest trivial backlog someday",
}

var emojiShortcodePattern = text.NewLazyRegexp(`^:\w+:|\s:\w+:$`)

// parsePriority returns the most urgent level in labels, from 0 (most urgent) to 4. The default is 2.
func parsePriority(labels issues.Labels) int {
	var found []int
	for _, label := range labels {
		if level := parsePriorityLabel(label); level >= 0 {
			found = append(found, level)
		}
	}
	if len(found) == 0 {
		return len(priorityLevelNames) / 2
	}
	return slices.Min(found)
}

func parsePriorityLabel(label string) int {
	all := strings.FieldsFunc(emojiShortcodePattern().ReplaceAllString(strings.ToLower(label), ""), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	words := slices.DeleteFunc(slices.Clone(all), func(w string) bool { return text.ContainsWord(w, "priority prio pri p") })
	if len(words) == 0 {
		return -1
	}
	// Without the word "priority", a label must be exactly a level name: not "low risk" or "3".
	first, hasPriorityWord := words[0], len(words) < len(all)
	if !hasPriorityWord && !text.ContainsWord(first, "p0 p1 p2 p3 p4 p5") &&
		(len(words) > 1 || !text.ContainsWord(first, "critical urgent blocker emergency important high medium low")) {
		return -1
	}
	if first == "very" && len(words) > 1 {
		first = words[1] + "est"
	}
	return slices.IndexFunc(priorityLevelNames[:], func(names string) bool { return text.ContainsWord(first, names) })
}
