package ecosystem

import (
	"path"
	"strings"

	"github.com/afk/afk/bot/text"
)

func init() {
	Register(Ecosystem{
		Name:           "c",
		Order:          90,
		DetectProjects: (*Detector).detectCMake,
		TestPatterns:   []string{`(^|[/_-])(unit)?tests?\.(cc?|cpp|cxx)`, `(^|/)test[_-][^/]*\.(cc?|cpp|cxx)`},
		ConfigPatterns: []string{`CTest(Config|Custom)\.cmake(\.in)?`, `\.clang-(format|tidy)`},
		EnvVariables: []string{"CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "DEVELOPER_DIR", "SDKROOT",
			"CMAKE_GENERATOR", "CMAKE_BUILD_TYPE", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE"},
	})
}

const (
	cmakeBuildDir = "cmake-build-afk" // not "build", which some projects track
	maxCMakeFiles = 50                // read per project
)

var (
	cmakeProjectPattern    = text.NewLazyRegexp(`(?im)^\s*project\s*\(`)
	cmakeTestingPattern    = text.NewLazyRegexp(`(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\b)`)
	cmakeTestOptionPattern = text.NewLazyRegexp(`(?im)^\s*\w*option\s*\(\s*((?:\w+_)?(?:BUILD|ENABLE|WITH)_?(?:UNIT_?)?TEST(?:S|ING)?)\s`)
)

func (d *Detector) detectCMake() {
	for _, dir := range d.findOutermostProjectDirs("CMakeLists.txt") {
		source := d.readCMakeFiles(dir)
		hasTests := cmakeTestingPattern().MatchString(source)
		// Without tests, it is usually a native extension that the enclosing project builds.
		if !cmakeProjectPattern().MatchString(source) || !hasTests && (d.isDirTested(dir) || d.isAuxiliaryProject(dir)) {
			continue
		}
		d.logDetection("CMake, from %s", path.Join(dir, "CMakeLists.txt"))
		d.addToolchain("cmake", "")
		d.addGitExcludes(dir, cmakeBuildDir)
		configure := "cmake -S . -B " + cmakeBuildDir
		for _, option := range cmakeTestOptionPattern().FindAllStringSubmatch(d.ReadText(dir, "CMakeLists.txt"), maxCMakeFiles) {
			configure += " -D" + option[1] + "=ON"
		}
		if strings.Contains(source, "FetchContent") {
			d.addSetup(dir, buildFetchContentSetup(configure))
		}
		// ctest builds nothing, so the check that runs it must.
		build := configure + " && cmake --build " + cmakeBuildDir + ` -j "$(getconf _NPROCESSORS_ONLN)"`
		if hasTests {
			d.addTestCheck(dir, build+" && ctest --test-dir "+cmakeBuildDir+" --output-on-failure")
		} else {
			d.addBuildCheck(dir, build)
		}
	}
}

// readCMakeFiles concatenates the project's list file with those of its subdirectories and its modules.
func (d *Detector) readCMakeFiles(dir string) string {
	sources := []string{d.ReadText(dir, "CMakeLists.txt")}
	for _, p := range d.listFilesUnder(dir) {
		isCMakeFile := strings.HasSuffix(p, "/CMakeLists.txt") || strings.HasSuffix(p, ".cmake")
		if isCMakeFile && strings.Count(p, "/") <= 1 && len(sources) < maxCMakeFiles && !nonProjectDirPattern().MatchString(p) {
			sources = append(sources, d.ReadText(dir, p))
		}
	}
	return strings.Join(sources, "\n")
}

// buildFetchContentSetup caches in HOME the sources that FetchContent downloads into the build
// directory. The key covers their declarations, so that a changed version is downloaded again.
func buildFetchContentSetup(configure string) string {
	const deps = cmakeBuildDir + "/_deps"
	return `cache=~/.cache/cmake-sources/$({ git grep --untracked -hE 'FetchContent_Declare|GIT_REPOSITORY|GIT_TAG|URL' -- '*CMakeLists.txt' '*.cmake' || true; } | git hash-object --stdin); ` +
		`if [ -d "$cache" ]; then mkdir -p ` + deps + `; cp -Rf "$cache/." ` + deps + "; " + configure + " -DFETCHCONTENT_FULLY_DISCONNECTED=ON; " +
		"else " + configure + `; mkdir -p "$cache"; for source in ` + deps + `/*-src; do [ ! -d "$source" ] || cp -R "$source" "$cache"; done; fi`
}
