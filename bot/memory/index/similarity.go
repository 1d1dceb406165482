package index

import (
	"math"
	"path"
	"slices"
	"strings"
)

const (
	// A related episode has a cosine of at least minCosine plus noveltyCosinePenalty
	// times the fraction of the query that occurs in no episode, so a task on a
	// new topic requires a closer match.
	minCosine            = 0.02
	noveltyCosinePenalty = 0.15
	// An episode is also related if it contains this fraction of the query's title.
	minTitleOverlap = 0.6

	// A predicted file must reach both thresholds.
	minFileProbability = 0.03
	minFileChangeCount = 3
)

// computeSimilarity returns the cosine similarity of each related document, and 0
// for the rest. Unlike BM25, it has a fixed scale and can reject even the best match.
// Only terms in either title count, which excludes issue template text.
func (m *queryMatch) computeSimilarity() []float64 {
	cosine, titleOverlap := make([]float64, len(m.corpus.docs)), make([]float64, len(m.corpus.docs))
	var squares, novel, titleWords float64
	for _, w := range m.queryTerms {
		squares += w.getWeight() * w.getWeight()
		if w.isGeneric {
			continue
		}
		if w.isInTitle() {
			titleWords++
		}
		if len(w.postings) == 0 {
			novel += w.getWeight() * w.getWeight()
		}
		rarity := m.computeRarity(len(w.postings))
		for _, u := range w.postings {
			if w.isInTitle() || u.isInTitle() {
				cosine[u.docIndex] += rarity * w.getWeight() * u.getWeight()
			}
			if w.isInTitle() {
				titleOverlap[u.docIndex] += rarity
			}
		}
	}
	threshold := minCosine + noveltyCosinePenalty*novel/max(squares, 1)
	for i, d := range m.corpus.docs {
		cosine[i] /= max(math.Sqrt(squares)*d.norm, 1)
		if cosine[i] < threshold && titleOverlap[i] < minTitleOverlap*max(titleWords, 1) {
			cosine[i] = 0
		}
	}
	return cosine
}

// computeRarity returns 1 for a term in one document and decreases with docFrequency.
// It adds 20 documents as smoothing: a term in all of three episodes may still be rare.
func (m *queryMatch) computeRarity(docFrequency int) float64 {
	docs := float64(len(m.corpus.docs) + 20)
	return math.Log(docs/float64(max(docFrequency, 1))) / math.Log(docs)
}

// markEligibleDocuments marks the documents that are related or changed a relevant file.
func (m *queryMatch) markEligibleDocuments(similarity, probabilities []float64) []bool {
	relevant, eligible := m.markRelevantFiles(similarity, probabilities), make([]bool, len(m.corpus.docs))
	for i, d := range m.corpus.docs {
		eligible[i] = similarity[i] > 0 || slices.ContainsFunc(d.fileIndexes, func(f int32) bool { return relevant[f] })
	}
	return eligible
}

// markRelevantFiles marks the files that the query mentions. If any document is related,
// it also marks that document's files and the predicted files, except hot files. In a
// small memory every shared file is hot, so only terms can link two tasks.
func (m *queryMatch) markRelevantFiles(similarity, probabilities []float64) []bool {
	relevant, hasRelatedDocument := make([]bool, len(m.corpus.files)), false
	for i, d := range m.corpus.docs {
		if similarity[i] > 0 {
			hasRelatedDocument = true
			for _, f := range d.fileIndexes {
				relevant[f] = true
			}
		}
	}
	for i, f := range m.corpus.files {
		predicted := hasRelatedDocument && f.changeCount >= minFileChangeCount && probabilities[i] >= minFileProbability
		isHot := f.changeCount > 1+hotFileThreshold*float64(len(m.corpus.docs))
		relevant[i] = (relevant[i] || predicted) && !isHot || m.mentionsFile(f)
	}
	return relevant
}

// mentionsFile reports whether the query contains the base name of f, or its title
// contains every word of that name.
func (m *queryMatch) mentionsFile(f fileStats) bool {
	allInTitle, allGeneric := true, true
	for t := range f.terms.iterateTerms {
		if t.isInTitle() {
			w := m.findQueryTerm(t)
			if w == nil {
				return false
			}
			allInTitle, allGeneric = allInTitle && w.isInTitle(), allGeneric && w.isGeneric
		}
	}
	return allInTitle && !allGeneric || path.Ext(f.path) != "" && strings.Contains(m.text, path.Base(f.path))
}
