package ecosystem

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

// A Tree gives access to the files of a git tree. Paths are relative and slash-separated.
type Tree struct {
	Paths []string
	Read  func(path string) ([]byte, error)
}

const (
	maxFileBytes    = 8 << 20 // per parsed file
	maxProjects     = 1000    // per ecosystem
	maxProjectDepth = 2       // directory levels below the repository root
)

// A FileIndex is a Tree with path lookups. A missing file reads as empty;
// Err holds the first other failure, for the caller to check once.
type FileIndex struct {
	Tree
	isFileByPath map[string]bool // false for a directory
	Err          error
}

// NewFileIndex indexes the paths of t.
func NewFileIndex(t Tree) *FileIndex {
	f := &FileIndex{Tree: t, isFileByPath: make(map[string]bool, len(t.Paths))}
	for _, p := range t.Paths {
		f.isFileByPath[p] = true
		for dir := path.Dir(p); !f.HasDir(dir); dir = path.Dir(dir) {
			f.isFileByPath[dir] = false
		}
	}
	return f
}

// HasFile reports whether the joined path is a file.
func (f *FileIndex) HasFile(elem ...string) bool { return f.isFileByPath[path.Join(elem...)] }

// HasDir reports whether dir contains a file.
func (f *FileIndex) HasDir(dir string) bool {
	isFile, ok := f.isFileByPath[dir]
	return ok && !isFile
}

// FindFirstFile returns the path of the first of names that exists in dir, or "".
func (f *FileIndex) FindFirstFile(dir string, names ...string) string {
	for _, name := range names {
		if f.HasFile(dir, name) {
			return path.Join(dir, name)
		}
	}
	return ""
}

// findNearestFile is like FindFirstFile, but also searches dir's ancestors.
func (f *FileIndex) findNearestFile(dir string, names ...string) string {
	if p := f.FindFirstFile(dir, names...); p != "" || dir == "." {
		return p
	}
	return f.findNearestFile(path.Dir(dir), names...)
}

func (f *FileIndex) recordError(err error) { f.Err = cmp.Or(f.Err, err) }

// ReadText returns a file's content with LF line endings and no byte-order mark.
func (f *FileIndex) ReadText(elem ...string) string {
	p := path.Join(elem...)
	if !f.isFileByPath[p] {
		return ""
	}
	raw, err := f.Read(p)
	if err == nil && len(raw) > maxFileBytes {
		err = fmt.Errorf("the file is larger than %d MiB", maxFileBytes>>20)
	}
	if err != nil {
		f.recordError(fmt.Errorf("cannot read %s: %w", p, err))
		return ""
	}
	s, err := text.DecodeFile(raw)
	if err != nil { // the syntax of source code in a legacy encoding is still ASCII
		s = string(raw)
	}
	return strings.ReplaceAll(s, "\r\n", "\n")
}

// listFilesUnder returns paths relative to dir.
func (f *FileIndex) listFilesUnder(dir string) []string {
	if dir == "." {
		return f.Paths
	}
	var found []string
	for _, p := range f.Paths {
		if rest, ok := strings.CutPrefix(p, dir+"/"); ok {
			found = append(found, rest)
		}
	}
	return found
}

var nonProjectDirPattern = text.NewLazyRegexp(`(?i)(^|/)([._][^/]*|vendor|node_modules|third[_-]?party|externals?|deps|googletest[^/]*|testdata|fixtures?|` +
	`examples?|samples?|demos?|docs?|templates?|bench(marks?)?|fuzz)/`)

// findProjectDirs lists the directories within maxProjectDepth that contain a match of the globs in manifests, parents first.
func (f *FileIndex) findProjectDirs(manifests ...string) []string {
	var dirs []string
	for _, p := range f.Paths {
		if strings.Count(p, "/") <= maxProjectDepth && matchesAnyGlob(manifests, path.Base(p)) && !nonProjectDirPattern().MatchString(p) {
			dirs = append(dirs, path.Dir(p))
		}
	}
	getDepth := func(dir string) int { return strings.Count(path.Join(dir, "file"), "/") }
	slices.SortFunc(dirs, func(a, b string) int { return cmp.Or(getDepth(a)-getDepth(b), strings.Compare(a, b)) })
	if dirs = slices.Compact(dirs); len(dirs) > maxProjects {
		f.recordError(fmt.Errorf("more than %d directories contain a %s", maxProjects, manifests[0]))
		return nil
	}
	return dirs
}

// findOutermostProjectDirs is like findProjectDirs, but omits nested projects.
func (f *FileIndex) findOutermostProjectDirs(manifests ...string) []string {
	var outermost []string
	for _, dir := range f.findProjectDirs(manifests...) {
		if !slices.ContainsFunc(outermost, func(parent string) bool { return parent == "." || strings.HasPrefix(dir, parent+"/") }) {
			outermost = append(outermost, dir)
		}
	}
	return outermost
}

func matchesAnyGlob(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, name)
		return matched
	})
}

func init() {
	Register(Ecosystem{Name: "root", Order: 1000, DetectProjects: (*Detector).dropTestsIfRootIsUntested})
}

// projectManifestPattern matches the base name of a file that defines a project, whether or not afk can check it.
var projectManifestPattern = text.NewLazyRegexp(`^(go\.mod|(package|composer|deno)\.json|(Cargo|pyproject|Project|gleam)\.toml|setup\.py|requirements\.txt|pom\.xml|` +
	`(build|settings)\.gradle(\.kts)?|Gemfile|CMakeLists\.txt|(GNUm|[Mm])akefile(\.am|\.PL)?|configure(\.ac)?|meson\.build|SConstruct|(MODULE|BUILD)\.bazel|WORKSPACE|` +
	`mix\.exs|rebar\.config|(pubspec|stack)\.yaml|Package\.swift|build\.(sbt|zig|xml)|project\.clj|deps\.edn|dune-project|DESCRIPTION|.*\.(slnx?|[cf]sproj|cabal|gemspec|rockspec|nimble))$`)

const sourceExtensions = ".go .js .jsx .mjs .cjs .ts .tsx .vue .rs .py .java .kt .scala .groovy .rb .php .cs .fs .c .h .cc .cpp .cxx .hpp .m .swift " +
	".ex .erl .dart .zig .clj .hs .ml .R .jl .lua .pm .nim .gleam"

// findRootManifest returns a manifest in the repository's root, or "".
func (f *FileIndex) findRootManifest() string {
	for _, p := range f.Paths {
		if !strings.Contains(p, "/") && projectManifestPattern().MatchString(p) {
			return p
		}
	}
	return ""
}

// isAuxiliaryProject reports whether dir is below a root project and has no test files, like
// a build script for another platform. Its test command would pass without testing anything.
func (d *Detector) isAuxiliaryProject(dir string) bool {
	return dir != "." && d.findRootManifest() != "" && !d.hasTestFiles(dir, "")
}

// isRootInOtherLanguage reports whether the root has a manifest and most source files lack extension.
func (f *FileIndex) isRootInOtherLanguage(extension string) bool {
	matchCount, otherCount := 0, 0
	for _, p := range f.Paths {
		if path.Ext(p) == extension {
			matchCount++
		} else if text.ContainsWord(path.Ext(p), sourceExtensions) {
			otherCount++
		}
	}
	return otherCount > matchCount && f.findRootManifest() != ""
}

// hasTestFiles reports whether dir contains a test whose name ends with suffix.
func (f *FileIndex) hasTestFiles(dir, suffix string) bool {
	return slices.ContainsFunc(f.listFilesUnder(dir), func(p string) bool { return strings.HasSuffix(p, suffix) && IsTestFile(p) })
}

// dropTestsIfRootIsUntested runs last. It keeps the tests of nested projects from
// validating changes to a root project for which no test command was detected.
func (d *Detector) dropTestsIfRootIsUntested() {
	hasNestedTests := false
	for _, isTested := range d.testedDirs {
		hasNestedTests = hasNestedTests || isTested
	}
	if d.testedDirs["."] || !hasNestedTests {
		return
	}
	if manifest := d.findRootManifest(); manifest != "" && d.isMostSourceInRootProject() {
		d.logDetection("not used: the tests of nested projects, because no test command was detected for the root project, from %s", manifest)
		d.Checks = slices.DeleteFunc(d.Checks, func(c Check) bool { return c.Kind == KindTest })
	}
}

// isMostSourceInRootProject distinguishes a root project from a monorepo whose root manifest only runs tasks.
func (d *Detector) isMostSourceInRootProject() bool {
	nestedDirs := map[string]bool{}
	for _, p := range d.Paths {
		// Recursive builds, such as Make and Meson, repeat the root's manifest in their source directories.
		if name := path.Base(p); strings.Count(p, "/") <= maxProjectDepth && projectManifestPattern().MatchString(name) && (name == "package.json" || !d.HasFile(name)) {
			nestedDirs[path.Dir(p)] = true
		}
	}
	rootFileCount, nestedFileCount := 0, 0
	for _, p := range d.Paths {
		if !text.ContainsWord(path.Ext(p), sourceExtensions) || nonProjectDirPattern().MatchString(p) {
			continue
		}
		dir := path.Dir(p)
		for dir != "." && !nestedDirs[dir] && !d.testedDirs[dir] {
			dir = path.Dir(dir)
		}
		if dir == "." {
			rootFileCount++
		} else {
			nestedFileCount++
		}
	}
	return rootFileCount > nestedFileCount
}
