package tamper

import (
	"testing"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/internal/samplerepo"
)

func listChanges(r, other fileMap) (changes []FileChange) {
	for _, p := range r.WithEdits(other).ToTree().Paths {
		before, inBefore := r[p]
		after, inAfter := other[p]
		if inBefore != inAfter || before != after {
			changes = append(changes, FileChange{Path: p, Added: !inBefore, Deleted: !inAfter})
		}
	}
	return changes
}

// applyRestoredFiles applies the result of ListFilesToRestore to r.
func applyRestoredFiles(r, base fileMap, restored []RestoredFile) fileMap {
	edit := fileMap{}
	for _, file := range restored {
		content, inBase := base[file.Path]
		switch {
		case file.Content != nil:
			edit[file.Path] = string(file.Content)
		case inBase:
			edit[file.Path] = content
		default:
			edit[file.Path] = samplerepo.DeletedFile
		}
	}
	return r.WithEdits(edit)
}

const jestPackageJSON = `{"scripts": {"test": "jest"}}`

func mustDetect(t testing.TB, r fileMap) ecosystem.BuildConfig {
	t.Helper()
	config, err := ecosystem.DetectBuildConfig(r.ToTree(), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

type fileMap = samplerepo.FileMap
