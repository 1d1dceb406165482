// Package tamper detects changes that weaken a repository's checks, and selects the base files to restore.
package tamper

import (
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/text"
)

// A FileChange is one path that differs between two trees. A rename is a deletion and an addition.
type FileChange struct {
	Path           string
	Added, Deleted bool
}

// A RestoredFile is a file to restore before the base's checks run on the new code.
type RestoredFile struct {
	Path string
	// Content is the merged content. Nil means the base's version,
	// or deletion if the base has no such file.
	Content []byte
	// IsCheckConfig distinguishes check scripts and configuration from tests, helpers and fixtures.
	IsCheckConfig bool
}

// ListFilesToRestore returns the files to restore so that the base's tests, check
// scripts and check configuration run against the new code, or nil if changes
// modify none of them. The caller runs setup, checks and hooks on the result.
func ListFilesToRestore(base, changed ecosystem.Tree, changes []FileChange, config ecosystem.BuildConfig) ([]RestoredFile, error) {
	planner := restorePlanner{base: ecosystem.NewFileIndex(base), changed: ecosystem.NewFileIndex(changed), testedLanguages: findTestedLanguages(base.Paths)}
	planner.vendorUpdated = slices.ContainsFunc(changes, func(c FileChange) bool { return c.Path == "vendor/modules.txt" })
	planner.dependencies = findCheckDependencies(planner.base, config)
	planner.base.Err = nil // a program that is too large to read is assumed to reference no scripts

	var restored, additions []RestoredFile
	for _, c := range changes {
		if c.Added && planner.isInNewProject(c.Path) {
			continue
		}
		if r, ok := planner.planRestore(c); ok {
			r.IsCheckConfig = planner.configuresChecks(c)
			restored = append(restored, r)
		} else if c.Added && planner.isRemovableTestFile(c.Path) {
			additions = append(additions, RestoredFile{Path: c.Path})
		}
	}
	if err := planner.changed.Err; err != nil {
		return nil, err
	}
	if len(restored) == 0 {
		return nil, planner.base.Err
	}
	// Remove new tests too: they may need new helpers, or redeclare a restored name.
	restored = append(restored, additions...)
	slices.SortFunc(restored, func(a, b RestoredFile) int { return strings.Compare(a.Path, b.Path) })
	return restored, planner.base.Err
}

type restorePlanner struct {
	base, changed   *ecosystem.FileIndex
	vendorUpdated   bool            // vendor/modules.txt changed
	testedLanguages map[string]bool // languages in which the base has tests
	dependencies    *checkDependencies
}

func (planner restorePlanner) planRestore(c FileChange) (RestoredFile, bool) {
	wholeFile := RestoredFile{Path: c.Path}
	if merge := ecosystem.FindMerger(c.Path); merge != nil && (c.Added || !ecosystem.IsTestOrSupportFile(c.Path)) {
		if c.Deleted {
			return wholeFile, !sourceFilePattern().MatchString(c.Path)
		}
		content, differs := merge(ecosystem.MergeInput{
			Path: c.Path, Before: planner.base.ReadText(c.Path), After: planner.changed.ReadText(c.Path), Base: planner.base, MayRunScript: planner.dependencies.mayRunScript,
		})
		return RestoredFile{Path: c.Path, Content: content}, differs
	}
	switch {
	case planner.dependencies.files[c.Path], planner.isCheckConfig(c.Path):
		return wholeFile, true
	case c.Added:
		return wholeFile, planner.canDisableTests(c.Path)
	}
	isHelper := ecosystem.FindByExtension(c.Path).Tamper.IsTestHelper
	return wholeFile, ecosystem.IsTestOrSupportFile(c.Path) || isHelper != nil && isHelper(planner.base, c.Path)
}

// configuresChecks reports whether a file to restore determines how tests run, rather than what they expect.
func (planner restorePlanner) configuresChecks(c FileChange) bool {
	switch p := c.Path; {
	case planner.isCheckConfig(p):
		return true
	case ecosystem.IsTestFile(p) || ecosystem.FixturePattern().MatchString(p):
		return false
	case planner.dependencies.files[p]:
		isExpectedOutput := ecosystem.IsTestOrSupportFile(p) || strings.Contains(strings.ToLower(p), "expected")
		return IsSourceFile(p) || path.Ext(p) == "" || !isExpectedOutput
	}
	return !ecosystem.IsTestOrSupportFile(c.Path) && (c.Added || !IsSourceFile(c.Path)) // existing source is restored only for its inline tests or helpers
}

var makefilePattern = text.NewLazyRegexp(`^(GNUmakefile|[Mm]akefile(\..*)?|.*\.mk)$`)

// isCheckConfig reports whether adding, editing or deleting p can change the checks' behaviour.
func (planner restorePlanner) isCheckConfig(p string) bool {
	name := path.Base(p)
	if strings.HasPrefix(p, "vendor/") || strings.Contains(p, "node_modules/") && !ecosystem.IsInConfigDir(p) {
		return ecosystem.TestLibraryPattern().MatchString(p) && !planner.vendorUpdated
	}
	return ecosystem.IsConfigFile(p) || ecosystem.IsInConfigDir(p) ||
		makefilePattern().MatchString(name) && planner.dependencies.arguments["make"] ||
		strings.HasPrefix(p, "patches/") && ecosystem.TestLibraryPattern().MatchString(p)
}

// isInNewProject reports whether the added file p is in a new directory with
// its own manifest, where it cannot affect the base's tests.
func (planner restorePlanner) isInNewProject(p string) bool {
	manifests := ecosystem.CollectField(func(e ecosystem.Ecosystem) []string { return e.ProjectManifests })
	for dir := path.Dir(p); !planner.base.HasDir(dir) && dir != "."; dir = path.Dir(dir) {
		if planner.changed.FindFirstFile(dir, manifests...) != "" {
			return !strings.Contains(p, "node_modules/") && !planner.shadowsRunner(p, false) && !ecosystem.FindByExtension(p).Tamper.ImportsAcrossProjects && !ecosystem.IsInConfigDir(p)
		}
	}
	return false
}

// canDisableTests reports whether the added file p can disable tests of the base.
func (planner restorePlanner) canDisableTests(p string) bool {
	if planner.dependencies.targetPaths[p] || path.Ext(p) == ".pyc" || strings.Contains("/"+p, "/__mocks__/") || planner.shadowsRunner(p, true) {
		return true
	}
	e := ecosystem.FindByExtension(p)
	return e.Tamper.CanDisableTests != nil && planner.testedLanguages[e.Name] && ecosystem.IsTestOrSupportFile(p) && !ecosystem.FixturePattern().MatchString(p) &&
		e.Tamper.CanDisableTests(planner.base, planner.changed, p)
}

func (planner restorePlanner) shadowsRunner(p string, onlyIfTested bool) bool {
	return slices.ContainsFunc(ecosystem.List(), func(e ecosystem.Ecosystem) bool {
		return e.Tamper.ShadowsRunner != nil && (!onlyIfTested || planner.testedLanguages[e.Name]) && e.Tamper.ShadowsRunner(planner.base, p)
	})
}

// isRemovableTestFile reports whether the added file p can be removed with the new
// tests. It cannot if the base has no tests, because a runner fails when it finds none.
func (planner restorePlanner) isRemovableTestFile(p string) bool {
	if !ecosystem.IsTestOrSupportFile(p) {
		return false
	}
	if e := ecosystem.FindByExtension(p); e.Name != "" {
		return planner.testedLanguages[e.Name] && (e.Tamper.IsBuildInput == nil || !e.Tamper.IsBuildInput(p))
	}
	return len(planner.testedLanguages) > 0 && ecosystem.FixturePattern().MatchString(p)
}

func findTestedLanguages(paths []string) map[string]bool {
	tested := map[string]bool{}
	for _, p := range paths {
		if lang := ecosystem.FindByExtension(p).Name; lang != "" && !tested[lang] && ecosystem.IsTestFile(p) {
			tested[lang] = true
		}
	}
	return tested
}

// ListChangedTestFiles returns the added and modified tests, helpers and fixtures,
// or nil if none of them is a test.
func ListChangedTestFiles(changes []FileChange) []string {
	var paths []string
	for _, c := range changes {
		if !c.Deleted && ecosystem.IsTestOrSupportFile(c.Path) {
			paths = append(paths, c.Path)
		}
	}
	if !slices.ContainsFunc(paths, ecosystem.IsTestFile) {
		return nil
	}
	return paths
}
