package task

import (
	"cmp"
	"slices"
	"time"
)

// maxCritiques limits Statistics.Critiques to the newest entries.
const maxCritiques = 20

// Statistics aggregates journals. Its JSON is the output of `afk report --json`.
type Statistics struct {
	Done            int             `json:"done"`
	Failed          int             `json:"failed"`
	NeedsHuman      int             `json:"needs_human"`
	Unfinished      int             `json:"unfinished"`
	Attempts        int             `json:"attempts"`
	AttemptsPerTask float64         `json:"attempts_per_task"`
	Merged          int             `json:"merged"`
	Closed          int             `json:"closed"`
	MergeRate       *float64        `json:"merge_rate"` // nil until a pull request is merged or closed
	CostUSD         float64         `json:"cost_usd"`
	Tasks           []StatisticsRow `json:"tasks"`
	Critiques       []CritiqueEntry `json:"critiques"`
}

// StatisticsRow holds the totals for one task.
type StatisticsRow struct {
	Task     Key     `json:"task"`
	Status   Status  `json:"status"`
	Attempts int     `json:"attempts"`
	CostUSD  float64 `json:"cost_usd"`
}

// CritiqueEntry is the critique of one attempt.
type CritiqueEntry struct {
	Task     Key           `json:"task"`
	At       time.Time     `json:"at"`
	Critique UntrustedText `json:"critique"`
}

// NewStatistics returns empty statistics, whose slices encode as [] instead of null.
func NewStatistics() *Statistics {
	return &Statistics{Tasks: []StatisticsRow{}, Critiques: []CritiqueEntry{}}
}

// AddJournal adds one task to the totals.
func (s *Statistics) AddJournal(j Journal) {
	row := StatisticsRow{Task: j.Task, Status: cmp.Or(j.Status(), "unfinished")}
	for _, it := range j.Iterations {
		if it.Outcome != nil {
			row.CostUSD += it.Outcome.CostUSD
		}
		if it.Resolution != nil && it.Resolution.Merged {
			s.Merged++
		} else if it.Resolution != nil {
			s.Closed++
		}
		if it.IsConcluded() {
			row.Attempts += len(it.Attempts)
			s.addCritiques(j.Task, it.Attempts)
		}
	}
	switch {
	case row.Status.IsComplete():
		s.Done++
	case row.Status == StatusFailed:
		s.Failed++
	case row.Status == StatusNeedsHuman:
		s.NeedsHuman++
	default:
		s.Unfinished++
	}
	index, _ := slices.BinarySearchFunc(s.Tasks, row, func(a, b StatisticsRow) int { return b.Task.IssueNumber() - a.Task.IssueNumber() })
	s.Tasks, s.Attempts, s.CostUSD = slices.Insert(s.Tasks, index, row), s.Attempts+row.Attempts, s.CostUSD+row.CostUSD
	s.AttemptsPerTask = float64(s.Attempts) / float64(len(s.Tasks))
	if ended := s.Merged + s.Closed; ended > 0 {
		s.MergeRate = new(float64(s.Merged) / float64(ended))
	}
}

func (s *Statistics) addCritiques(key Key, attempts []Attempt) {
	for _, attempt := range attempts {
		critique := attempt.FormatCritique()
		if critique != "" && !slices.ContainsFunc(s.Critiques, func(entry CritiqueEntry) bool { return entry.Critique == critique }) {
			s.Critiques = append(s.Critiques, CritiqueEntry{key, attempt.EndedAt, critique})
		}
	}
	slices.SortStableFunc(s.Critiques, func(a, b CritiqueEntry) int { return b.At.Compare(a.At) })
	s.Critiques = s.Critiques[:min(len(s.Critiques), maxCritiques)]
}
