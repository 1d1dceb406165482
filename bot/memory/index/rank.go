package index

import (
	"cmp"
	"slices"
)

const (
	// precisionWeight trades coverage of likely files (0) against precision (1).
	precisionWeight = 0.14
	// broadChangeFileCount is the file count above which an episode's coverage is discounted.
	broadChangeFileCount = 10.0

	nearDuplicateWeight   = 0.3 // multiplies similarity cubed, which is large only for near duplicates
	initialFeedbackWeight = 1.0 // multiplies the similarity of an episode with flagHasFeedback
	feedbackWeightDecay   = 0.3 // applied to feedbackWeight after each such episode is selected
	rewardBonus           = 0.1

	maxResultsPerTask = 2 // prevents one task's attempts from filling the results
)

// rankEpisodes returns the result IDs for Search and Replay.
func (c *corpus) rankEpisodes(q Query) []string {
	k := min(cmp.Or(max(q.Limit, 0), defaultResultLimit), maxResultLimit)
	now := q.Now.Unix()
	if q.Now.IsZero() {
		now = c.newestTime
	}
	selector := newGreedySelector(newQueryMatch(c, q.Text), now)
	for _, docIndex := range c.listFailedAttempts(q.Task) {
		if len(selector.selectedIDs) < k {
			selector.selectDocument(docIndex)
		}
	}
	for len(selector.selectedIDs) < k {
		docIndex, ok := selector.findBestDocument()
		if !ok {
			break
		}
		selector.selectDocument(docIndex)
	}
	return selector.selectedIDs
}

// listFailedAttempts returns the document indexes of a task's failed attempts, newest first.
func (c *corpus) listFailedAttempts(task string) []int {
	var found []int
	task = normalizeText(task, maxTaskBytes)
	for i, d := range slices.Backward(c.docs) {
		if task != "" && d.task == task && d.flags&flagFailed != 0 {
			found = append(found, i)
		}
	}
	slices.SortStableFunc(found, func(a, b int) int { return cmp.Compare(c.docs[b].unixTime, c.docs[a].unixTime) })
	return found
}

// greedySelector selects episodes one at a time by marginal gain.
type greedySelector struct {
	corpus         *corpus
	eligible       []bool    // by doc
	similarity     []float64 // by doc
	probabilities  []float64 // by file
	specificity    []float64 // by file
	uncovered      []float64 // probabilities, zeroed for files that a selected episode changed
	feedbackWeight float64
	countByTask    map[string]int
	selectedIDs    []string
}

func newGreedySelector(m *queryMatch, now int64) *greedySelector {
	s := &greedySelector{
		corpus: m.corpus, similarity: m.computeSimilarity(), specificity: m.corpus.computeFileSpecificity(),
		feedbackWeight: initialFeedbackWeight, countByTask: map[string]int{}, selectedIDs: []string{},
	}
	s.probabilities = m.predictChangedFiles(now, s.specificity)
	s.uncovered = slices.Clone(s.probabilities)
	s.eligible = m.markEligibleDocuments(s.similarity, s.probabilities)
	return s
}

func (s *greedySelector) selectDocument(docIndex int) {
	d := s.corpus.docs[docIndex]
	s.selectedIDs, s.eligible[docIndex] = append(s.selectedIDs, d.id), false
	for _, f := range d.fileIndexes {
		s.uncovered[f] = 0
	}
	if d.flags&flagHasFeedback != 0 && s.similarity[docIndex] > 0 {
		s.feedbackWeight *= feedbackWeightDecay
	}
	if d.task != "" {
		s.countByTask[d.task]++
	}
}

// findBestDocument returns the eligible document with the highest score; the newest wins ties.
func (s *greedySelector) findBestDocument() (docIndex int, ok bool) {
	var maxScore float64
	for i, d := range s.corpus.docs {
		if !s.eligible[i] {
			continue
		}
		score := s.scoreDocument(i)
		if (!ok || score > maxScore || score == maxScore && d.unixTime >= s.corpus.docs[docIndex].unixTime) && s.countByTask[d.task] < maxResultsPerTask {
			docIndex, maxScore, ok = i, score, true
		}
	}
	return docIndex, ok
}

// scoreDocument combines the probability of the document's uncovered files with
// the mean probability of all its files, plus similarity and reward bonuses.
func (s *greedySelector) scoreDocument(docIndex int) float64 {
	d, similarity := s.corpus.docs[docIndex], s.similarity[docIndex]
	var uncoveredProbability, totalProbability, totalSpecificity float64
	for _, f := range d.fileIndexes {
		uncoveredProbability, totalProbability, totalSpecificity = uncoveredProbability+s.uncovered[f], totalProbability+s.probabilities[f], totalSpecificity+s.specificity[f]
	}
	score := (1-precisionWeight)*uncoveredProbability/max(float64(len(d.fileIndexes))/broadChangeFileCount, 1) + precisionWeight*totalProbability/max(totalSpecificity, 1) +
		nearDuplicateWeight*similarity*similarity*similarity
	if d.flags&flagHasFeedback != 0 {
		score += s.feedbackWeight * similarity
	}
	if d.flags&flagRewarded != 0 {
		score *= 1 + rewardBonus
	}
	return score
}
