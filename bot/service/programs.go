package service

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// NewPathLookup returns a Host.LookPath that searches searchPath, a value of PATH, and then /usr/sbin.
// An absolute pattern is a glob, of whose matches it returns the highest version.
func NewPathLookup(searchPath string) func(pattern string) string {
	return func(pattern string) string {
		var candidates []string
		if filepath.IsAbs(pattern) {
			candidates, _ = filepath.Glob(pattern)
			// The matches differ only in a number, so the longer one is the higher.
			slices.SortFunc(candidates, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), strings.Compare(b, a)) })
		} else {
			for _, dir := range append(filepath.SplitList(searchPath), "/usr/sbin") {
				candidates = append(candidates, filepath.Join(dir, pattern))
			}
		}
		for _, candidate := range candidates {
			if _, err := exec.LookPath(candidate); err == nil && filepath.IsAbs(candidate) {
				return candidate
			}
		}
		return ""
	}
}

func (k serverKind) findProgram(majorVersion string, host Host) string {
	for _, pattern := range k.programs {
		if program := host.LookPath(strings.ReplaceAll(pattern, "{version}", majorVersion)); program != "" {
			return program
		}
	}
	return ""
}
