package gate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/task"
)

// Limits on what one change may add.
const (
	maxFileGrowthBytes  = 10 << 20
	maxTotalGrowthBytes = 50 << 20
	maxNewFiles         = 2000
)

type directoryGrowth struct {
	changes                  []git.Change
	newFileCount, addedBytes int
}

// computeLimitRatio returns the larger of the file count and byte count, each as a fraction of its limit.
func (g directoryGrowth) computeLimitRatio() float64 {
	return max(float64(g.newFileCount)/maxNewFiles, float64(g.addedBytes)/maxTotalGrowthBytes)
}

// rejectOversized rejects each file that exceeds a per-file limit. If there is none and
// the change exceeds a total limit, it rejects the largest directory.
func (g Gate) rejectOversized(changes []git.Change) (r rejectionSet) {
	var total directoryGrowth
	growth := map[string]int{}
	for _, change := range changes {
		_, before, _ := g.repo.StatObject(change.Old.ID) // an absent side has no size
		_, after, _ := g.repo.StatObject(change.New.ID)
		if after > git.MaxReadBytes || after-before > maxFileGrowthBytes {
			r.addChange(change, fmt.Sprintf(
				"it is %.1f MiB; a change may add at most %d MiB to a file, up to %d MiB. Remove it, or add it to .gitignore",
				float64(after)/(1<<20), maxFileGrowthBytes>>20, git.MaxReadBytes>>20))
		}
		if after > before || change.Old.ID == "" {
			growth[change.Path] = after - before
			total.addChange(change, after-before)
		}
	}
	if len(r.changes) > 0 || total.computeLimitRatio() <= 1 {
		return r
	}
	dir, largest := findLargestDirectory("", total, growth)
	reason := fmt.Sprintf("it adds %d files and %d MiB; a change may add at most %d files and %d MiB. Remove it, or add it to .gitignore",
		largest.newFileCount, largest.addedBytes>>20, maxNewFiles, maxTotalGrowthBytes>>20)
	return rejectionSet{changes: largest.changes, rejections: []task.FileRejection{{Path: "./" + dir, Reason: reason}}}
}

func (g *directoryGrowth) addChange(change git.Change, growth int) {
	g.changes, g.addedBytes = append(g.changes, change), g.addedBytes+growth
	if change.Old.ID == "" {
		g.newFileCount++
	}
}

// findLargestDirectory descends from dir while one subdirectory has at least 90% of the growth, so that unrelated changes are retained.
func findLargestDirectory(dir string, total directoryGrowth, growth map[string]int) (string, directoryGrowth) {
	children := map[string]*directoryGrowth{}
	for _, change := range total.changes {
		rest := change.Path[len(dir):]
		name := rest[:strings.IndexByte(rest, '/')+1] // empty for a file directly in dir
		if children[name] == nil {
			children[name] = &directoryGrowth{}
		}
		children[name].addChange(change, growth[change.Path])
	}
	name := slices.MaxFunc(slices.Sorted(maps.Keys(children)), func(a, b string) int {
		return cmp.Compare(children[a].computeLimitRatio(), children[b].computeLimitRatio())
	})
	switch {
	case dir != "" && children[name].computeLimitRatio() < 0.9*total.computeLimitRatio():
		return dir, total
	case name == "":
		return dir, *children[name]
	}
	return findLargestDirectory(dir+name, *children[name], growth)
}
