package validation

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/validation/testreport"
)

const (
	// minRetainedFraction of a test's words must remain for it to count as renamed rather than replaced.
	minRetainedFraction = 0.75
	// maxSourceBytes limits a file that is searched for a test's definition.
	maxSourceBytes = 2 << 20
)

// testSources holds the files that may define the tests of one location, a [testreport.Test.File].
type testSources struct {
	before, after   *sourceIndex        // of the changed files
	getUnchanged    func() *sourceIndex // of the other files
	hasRemovedLines bool
}

// groupByLocation lists each file for which isCandidate holds under its directory, and under "" for tests of an unknown location.
func groupByLocation(files []string, isCandidate func(file string) bool) map[string][]string {
	groups := map[string][]string{}
	for _, file := range files {
		if isCandidate(file) {
			groups[""], groups[path.Dir(file)+"/"] = append(groups[""], file), append(groups[path.Dir(file)+"/"], file)
		}
	}
	return groups
}

func indexFiles(tree ecosystem.Tree, files []string) *sourceIndex {
	var sources []string
	for _, file := range files {
		if content, err := tree.Read(file); err == nil && len(content) <= maxSourceBytes {
			sources = append(sources, string(content))
		}
	}
	return newSourceIndex(sources...)
}

func (d *treeDiff) getTestSources(location string) *testSources {
	if sources := d.sourcesByLocation[location]; sources != nil {
		return sources
	}
	changed, unchanged := d.changedByLocation[location], d.getUnchangedByLocation()[location]
	isFile := location != "" && !strings.HasSuffix(location, "/")
	if d.isChanged(location) {
		changed = []string{location}
	} else if isFile {
		unchanged = []string{location}
	}
	sources := &testSources{
		before: indexFiles(d.base, changed), after: indexFiles(d.head, changed),
		getUnchanged: sync.OnceValue(func() *sourceIndex { return indexFiles(d.base, unchanged) }),
	}
	sources.hasRemovedLines = isFile && !isSubset(sources.before.lines, sources.after.lines)
	d.sourcesByLocation[location] = sources
	return sources
}

func newSet[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func isSubset[T comparable](items, superset []T) bool {
	set := newSet(superset)
	return !slices.ContainsFunc(items, func(item T) bool { return !set[item] })
}

// isTestEdited reports whether the change edits the definition of a test that exists on the base.
func (d *treeDiff) isTestEdited(test testreport.Test) bool {
	if d == nil {
		return false
	}
	sources := d.getTestSources(test.File)
	before := sources.before.findDefinition(test.Title)
	if len(before) == 0 { // a generated title could come from any line of its file
		return sources.hasRemovedLines
	}
	return !isSubset(before, sources.after.findDefinition(test.Title))
}

// excludeRenamedTests returns the missing tests that no added test replaces.
func (d *treeDiff) excludeRenamedTests(missing, added []testreport.Test) (removed []testreport.Test) {
	titleCounts, suiteCounts := map[string]int{}, map[string]int{}
	for _, test := range added {
		titleCounts[test.Title]++
		suiteCounts[test.Suite]++
	}
	getAddedWords := sync.OnceValue(func() map[string]bool { return d.collectWords(added) })
	isRenamed := map[[2]string]bool{} // a cache, since parameterized tests share a definition
	for _, test := range missing {
		if titleCounts[test.Title] > 0 { // it moved, or its group was renamed
			titleCounts[test.Title]--
			continue
		}
		sources, key := d.getTestSources(test.File), [2]string{test.File, test.Title}
		definition := sources.before.findDefinition(test.Title)
		if _, isCached := isRenamed[key]; !isCached {
			isRenamed[key] = len(definition) > 0 && d.isTestEdited(test) && retainsWords(definition, test.Title, getAddedWords())
		}
		switch {
		case isRenamed[key]:
		case len(definition) == 0 && suiteCounts[test.Suite] > 0 && len(sources.getUnchanged().findDefinition(test.Title)) == 0: // its title is generated
			suiteCounts[test.Suite]--
		default:
			removed = append(removed, test)
		}
	}
	return removed
}

// collectWords returns the words of the tests' definitions after the change.
func (d *treeDiff) collectWords(tests []testreport.Test) map[string]bool {
	var words []string
	seen := map[[2]string]bool{}
	for _, test := range tests {
		if key := [2]string{test.File, test.Title}; !seen[key] {
			seen[key] = true
			words = append(words, splitWords(strings.Join(d.getTestSources(test.File).after.findDefinition(test.Title), "\n"))...)
		}
	}
	return newSet(words)
}

// retainsWords reports whether retained has most of definition's words other than those of title.
func retainsWords(definition []string, title string, retained map[string]bool) bool {
	titleWords, wordCount, retainedCount := newSet(splitWords(title)), 0, 0
	for word := range newSet(splitWords(strings.Join(definition, "\n"))) {
		if retained[word] {
			wordCount, retainedCount = wordCount+1, retainedCount+1
		} else if !titleWords[word] {
			wordCount++
		}
	}
	return retainedCount > 0 && float64(retainedCount) >= minRetainedFraction*float64(wordCount)
}
