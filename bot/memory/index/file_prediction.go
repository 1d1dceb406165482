package index

import "math"

// Weights of the six features that predict whether a task changes a file, fitted
// by softmax regression. See docs/recall-quality.md.
const (
	fileNameWeight        = 3.35
	prefixWeight          = 1.02
	directoryWeight       = 3.45
	coChangeWeight        = 0.88
	termAssociationWeight = 0.64
	inactivityWeight      = -0.22
)

// hotFileThreshold is the fraction of episodes above which a file is hot, such as
// a route table. A change to a hot file does not identify a task's topic.
const hotFileThreshold = 0.05

const secondsPerDay = 24 * 60 * 60

// predictChangedFiles returns a probability distribution over the files that the query's task may change.
func (m *queryMatch) predictChangedFiles(now int64, specificity []float64) []float64 {
	coChangeScores, termScores, prefixScores, pathCounts := m.computeCoChangeScores(), m.computeTermAssociationScores(), m.computePrefixScores(), m.countPathsPerTerm()
	probabilities, maxScore := make([]float64, len(m.corpus.files)), math.Inf(-1)
	for i, f := range m.corpus.files {
		name, directory := m.computePathScores(f, pathCounts)
		idleDays := max(float64(now)-float64(f.lastChangeTime), 0) / secondsPerDay
		probabilities[i] = fileNameWeight*name + prefixWeight*prefixScores[i] + directoryWeight*directory +
			coChangeWeight*math.Log(0.01+coChangeScores[i]) + termAssociationWeight*termScores[i] + inactivityWeight*math.Log(0.1+idleDays)
		maxScore = max(maxScore, probabilities[i])
	}
	for i := range probabilities {
		probabilities[i] = math.Exp(probabilities[i]-maxScore) * specificity[i]
	}
	return scaleToUnitSum(probabilities)
}

// computeFileSpecificity returns about 1 for a normal file and about 0 for a hot
// file. The width of the sigmoid is the sampling error of changeCount.
func (c *corpus) computeFileSpecificity() []float64 {
	limit := hotFileThreshold * float64(len(c.docs))
	specificity := make([]float64, len(c.files))
	for i, f := range c.files {
		specificity[i] = 1 / (1 + math.Exp((f.changeCount-0.5-limit)/(math.Sqrt(limit)/2)))
	}
	return specificity
}

// computeCoChangeScores weights each file by the BM25 scores of the episodes that
// changed it, then propagates the weight to files changed together with it.
func (m *queryMatch) computeCoChangeScores() []float64 {
	votes := make([]float64, len(m.corpus.files))
	for i, score := range m.computeBM25Scores() {
		for _, f := range m.corpus.docs[i].fileIndexes {
			votes[f] += score * score * score * score
		}
	}
	votes = scaleToUnitSum(votes)
	coChangeScores := make([]float64, len(m.corpus.files))
	for _, d := range m.corpus.docs {
		var documentVotes float64
		for _, f := range d.fileIndexes {
			documentVotes += votes[f] / m.corpus.files[f].changeCount
		}
		for _, f := range d.fileIndexes {
			coChangeScores[f] += documentVotes / float64(len(d.fileIndexes))
		}
	}
	return coChangeScores
}

// computeTermAssociationScores sums, over the query terms, how much more often
// than its base rate each file was changed by episodes containing the term.
func (m *queryMatch) computeTermAssociationScores() []float64 {
	scores, coOccurrence := make([]float64, len(m.corpus.files)), make([]float64, len(m.corpus.files))
	var totalQueryWeight float64
	for _, w := range m.queryTerms {
		if len(w.postings) == 0 {
			continue
		}
		totalQueryWeight += w.computeQueryWeight()
		total := 1.0 // additive smoothing
		for _, u := range w.postings {
			frequency := m.computeTermFrequency(u)
			total += frequency
			for _, f := range m.corpus.docs[u.docIndex].fileIndexes {
				coOccurrence[f] += frequency
			}
		}
		for f, sum := range coOccurrence {
			if sum > 0 {
				baseRate := m.corpus.files[f].changeCount / float64(len(m.corpus.docs))
				scores[f] += w.computeQueryWeight() * math.Log1p(sum/total/(2*baseRate+0.01))
			}
		}
		clear(coOccurrence)
	}
	for f := range scores {
		scores[f] /= math.Sqrt(max(totalQueryWeight, 1))
	}
	return scores
}

func (m *queryMatch) countPathsPerTerm() map[*queryTerm]float64 {
	pathCounts := map[*queryTerm]float64{}
	for _, f := range m.corpus.files {
		for t := range f.terms.iterateTerms {
			if w := m.findQueryTerm(t); w != nil {
				pathCounts[w]++
			}
		}
	}
	return pathCounts
}

// computePathScores scores the query's overlap with the file name and with the directories of f.
func (m *queryMatch) computePathScores(f fileStats, pathCounts map[*queryTerm]float64) (name, directory float64) {
	var nameWords float64
	paths := float64(len(m.corpus.files) + 1)
	for t := range f.terms.iterateTerms {
		if t.isInTitle() {
			nameWords++
		}
		w := m.findQueryTerm(t)
		if w == nil {
			continue
		}
		queryWeight := w.getWeight() / (w.getWeight() + 2)
		if t.isInTitle() {
			name += queryWeight * m.computeIDF(w) / math.Log(float64(len(m.corpus.docs)+2))
		} else {
			directory += queryWeight * math.Log(paths/(pathCounts[w]+0.5)) / math.Log(paths)
		}
	}
	return name / math.Sqrt(max(nameWords, 1)), directory
}

// computePrefixScores returns the fraction of words in each file name that share a prefix
// with a query word. This matches "config.go" to "configuration", which stemming does not.
func (m *queryMatch) computePrefixScores() []float64 {
	const length = 4
	prefixes := map[string]bool{}
	for word := range tokenizeText(m.text) {
		if len(word) >= length {
			prefixes[word[:length]] = true
		}
	}
	scores := make([]float64, len(m.corpus.files))
	for i, f := range m.corpus.files {
		var count float64
		_, base := splitPath(f.path)
		for word := range tokenizeText(base) {
			count++
			if len(word) >= length && prefixes[word[:length]] {
				scores[i]++
			}
		}
		scores[i] /= max(count, 1)
	}
	return scores
}

func scaleToUnitSum(xs []float64) []float64 {
	var sum float64
	for _, x := range xs {
		sum += x
	}
	for i := 0; i < len(xs) && sum > 0; i++ {
		xs[i] /= sum
	}
	return xs
}
