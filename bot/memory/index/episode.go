// Package index encodes and indexes episodes, and ranks them by relevance to a
// task. It reads a FileTree and returns changed files; the caller stores them.
package index

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/afk/afk/bot/text"
)

// Size limits of an episode.
const (
	maxIDBytes         = 200
	maxTaskBytes       = 300
	maxTextBytes       = 4000
	maxApproachBytes   = 1000
	maxFeedbackBytes   = 2000 // Critique and Review, each
	maxOutcomeBytes    = 40
	maxPathBytes       = 300
	maxFilesPerEpisode = 50
)

// Episode is one attempt at a task, or one commit of imported history.
//
// Put truncates Text to 4,000 bytes, Critique and Review to 2,000 each, Approach
// to 1,000, and Files to the first 50.
type Episode struct {
	ID       string    `json:"id"` // one word of at most 200 bytes
	Time     time.Time `json:"time,omitzero"`
	Task     string    `json:"task,omitempty"` // the task's key, such as "12"
	Text     string    `json:"text,omitempty"` // the title on the first line, then the body
	Approach string    `json:"approach,omitempty"`
	Files    []string  `json:"files,omitempty"`
	Outcome  string    `json:"outcome,omitempty"`
	Attempt  int       `json:"attempt,omitempty"`
	Critique string    `json:"critique,omitempty"`
	Review   string    `json:"review,omitempty"` // reviewers' comments
	CostUSD  float64   `json:"cost_usd,omitempty"`
	Reward   float64   `json:"reward,omitempty"`
}

// IsFailed reports whether the attempt failed.
func (e Episode) IsFailed() bool { return e.Outcome == "failed" }

// normalizeFields returns the episode in its stored form. It is idempotent.
func (e Episode) normalizeFields() Episode {
	e.Time = e.Time.UTC()
	e.Task = normalizeText(e.Task, maxTaskBytes)
	e.Text = normalizeText(e.Text, maxTextBytes)
	e.Approach = normalizeText(e.Approach, maxApproachBytes)
	e.Outcome = normalizeText(e.Outcome, maxOutcomeBytes)
	e.Critique = normalizeText(e.Critique, maxFeedbackBytes)
	e.Review = normalizeText(e.Review, maxFeedbackBytes)
	e.CostUSD, e.Reward = zeroIfNotFinite(e.CostUSD), zeroIfNotFinite(e.Reward)
	var files []string
	for _, name := range e.Files {
		if len(files) == maxFilesPerEpisode {
			break
		}
		if name = normalizeText(name, maxPathBytes); name != "" && !slices.Contains(files, name) {
			files = append(files, name)
		}
	}
	e.Files = files
	return e
}

func normalizeText(s string, maxBytes int) string {
	s = strings.TrimSpace(text.NormalizeNewlines(strings.ToValidUTF8(s, "\uFFFD")))
	return strings.TrimSpace(strings.ToValidUTF8(s[:min(len(s), maxBytes)], ""))
}

// zeroIfNotFinite replaces NaN and infinities, which JSON cannot represent.
func zeroIfNotFinite(x float64) float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return 0
	}
	return x
}

// validateID rejects an ID that is not usable as a single command-line argument.
func validateID(id string) error {
	isInvalid := func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }
	switch {
	case id == "":
		return errors.New(`"id" is required`)
	case len(id) > maxIDBytes:
		return fmt.Errorf("id %.40q… is longer than %d bytes", id, maxIDBytes)
	case !utf8.ValidString(id) || strings.ContainsFunc(id, isInvalid):
		return fmt.Errorf("id %q must contain only printable characters and no whitespace", id)
	}
	return nil
}
