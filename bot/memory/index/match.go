package index

import "math"

// BM25 parameters: term saturation in documents and in queries, and length normalization.
const (
	bm25K1 = 2.0
	bm25K3 = 4.0
	bm25B  = 0.75
)

// queryMatch holds the postings of a query's terms in a corpus.
type queryMatch struct {
	corpus          *corpus
	text            string
	queryTerms      []queryTerm
	termIndexByStem map[term]int
	stemFilter      [1 << 13]bool // avoids the map lookup for most terms
}

type queryTerm struct {
	term
	isGeneric bool
	postings  []posting
}

// posting is an occurrence of a term in a document.
type posting struct {
	docIndex int32
	term
}

func newQueryMatch(c *corpus, text string) *queryMatch {
	m := &queryMatch{corpus: c, text: normalizeText(text, maxTextBytes), termIndexByStem: map[term]int{}}
	for t := range newTermExtractor().extractTextTerms(m.text).iterateTerms {
		m.queryTerms = append(m.queryTerms, queryTerm{term: t, isGeneric: genericWords()[t.getStemHash()]})
		m.termIndexByStem[t.getStemHash()], m.stemFilter[t>>19] = len(m.queryTerms)-1, true
	}
	for docIndex, d := range c.docs {
		for t := range d.terms.iterateTerms {
			if m.stemFilter[t>>19] {
				if w := m.findQueryTerm(t); w != nil {
					w.postings = append(w.postings, posting{int32(docIndex), t})
				}
			}
		}
	}
	return m
}

// findQueryTerm returns the query term with the stem of t, or nil.
func (m *queryMatch) findQueryTerm(t term) *queryTerm {
	if i, ok := m.termIndexByStem[t.getStemHash()]; ok {
		return &m.queryTerms[i]
	}
	return nil
}

func (t *queryTerm) computeQueryWeight() float64 {
	return t.getWeight() * (bm25K3 + 1) / (t.getWeight() + bm25K3)
}

func (m *queryMatch) computeIDF(t *queryTerm) float64 {
	docs, docFrequency := float64(len(m.corpus.docs)), float64(len(t.postings))
	return math.Log1p((docs - docFrequency + 0.5) / (docFrequency + 0.5))
}

// computeTermFrequency returns the saturated, length-normalized term frequency, from 0 to 1.
func (m *queryMatch) computeTermFrequency(u posting) float64 {
	relativeLength := m.corpus.docs[u.docIndex].length * float64(len(m.corpus.docs)) / max(m.corpus.totalLength, 1)
	return u.getWeight() / (u.getWeight() + bm25K1*(1-bm25B+bm25B*relativeLength))
}

func (m *queryMatch) computeBM25Scores() []float64 {
	scores := make([]float64, len(m.corpus.docs))
	for i := range m.queryTerms {
		w := &m.queryTerms[i]
		termWeight := w.computeQueryWeight() * m.computeIDF(w)
		for _, u := range w.postings {
			scores[u.docIndex] += termWeight * m.computeTermFrequency(u)
		}
	}
	return scores
}
