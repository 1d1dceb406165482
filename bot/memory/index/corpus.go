package index

import "math"

// corpus holds the episodes to rank and statistics of the files they changed.
type corpus struct {
	docs            []document
	files           []fileStats
	fileIndexByPath map[string]int32
	totalLength     float64 // sum of document lengths
	newestTime      int64
}

// document is an episode in a corpus.
type document struct {
	*indexEntry
	fileIndexes  []int32
	length, norm float64 // sum and Euclidean norm of the term weights
}

type fileStats struct {
	path           string
	terms          packedTerms
	changeCount    float64 // number of episodes that changed the file
	lastChangeTime int64   // Unix seconds
}

func newCorpus(entries []*indexEntry) *corpus {
	c := &corpus{docs: make([]document, 0, len(entries)), fileIndexByPath: map[string]int32{}, newestTime: math.MinInt64}
	for _, entry := range entries {
		c.addDocument(entry)
	}
	return c
}

func (c *corpus) addDocument(entry *indexEntry) {
	d := document{indexEntry: entry}
	d.length, d.norm = computeLengthAndNorm(d.terms)
	changed := make([]int32, 0, maxFilesPerEpisode)
	for list := d.files; list != ""; {
		fileIndex := c.internFile(list.readNext(), packedTerms(list.readNext()))
		f := &c.files[fileIndex]
		f.changeCount++
		f.lastChangeTime = max(f.lastChangeTime, d.unixTime)
		changed = append(changed, fileIndex)
	}
	d.fileIndexes = append(d.fileIndexes, changed...)
	c.docs, c.totalLength, c.newestTime = append(c.docs, d), c.totalLength+d.length, max(c.newestTime, d.unixTime)
}

func (c *corpus) internFile(path string, ts packedTerms) int32 {
	fileIndex, known := c.fileIndexByPath[path]
	if !known {
		fileIndex = int32(len(c.files))
		c.fileIndexByPath[path] = fileIndex
		c.files = append(c.files, fileStats{path: path, terms: ts, lastChangeTime: math.MinInt64})
	}
	return fileIndex
}

func computeLengthAndNorm(ts packedTerms) (length, norm float64) {
	var sum, squares term
	for t := range ts.iterateTerms {
		weight := t & weightMask
		sum, squares = sum+weight, squares+weight*weight
	}
	return float64(sum), math.Sqrt(float64(squares))
}
