package ecosystem

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

var goMirrorVariables = []string{"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"}

func init() {
	Register(Ecosystem{
		Name:               "go",
		Order:              10,
		DetectProjects:     (*Detector).detectGo,
		Extensions:         []string{"go"},
		TestPatterns:       []string{`_test\.go`},
		ConfigPatterns:     []string{`go\.work`, `\.golangci(\..*)?`, `staticcheck\.conf`},
		ProjectManifests:   []string{"go.mod"},
		ManifestMergers:    map[string]Merger{"go.mod": mergeGoMod},
		Tamper:             TamperRules{CanDisableTests: canDisableGoTests, IsTestHelper: isGoTestHelper},
		RegistryHosts:      []string{"sum.golang.org", "storage.googleapis.com"},
		HostedRegistries:   [][]string{{"goproxy.cn", "sum.golang.google.cn"}},
		EnvVariables:       []string{"CGO_*", "GOFLAGS", "GOTOOLCHAIN", "GOEXPERIMENT", "GOOS", "GOARCH", "GOAMD64", "GOMAXPROCS"},
		ToolchainVariables: []string{"GOROOT"},
		MirrorVariables:    goMirrorVariables,
		ToolchainMarkers:   []string{"pkg/tool"},
		UserBinDirs:        []string{"go/bin"},
		ConfigureMirrors:   configureGoMirrors,
		SetupSteps: map[string]SetupStep{
			"go": {
				Action:           "actions/setup-go@d8cbb8045d7f43706b9177cceb36c1f91a6644d5 # v7.1.0",
				NeedsVersionFile: true, Inputs: []string{"cache: false"}, OptionalVersionFiles: []string{"go.mod"},
			},
		},
	})
}

var goRequirePattern = text.NewLazyRegexp(`(?m)^\s*require\b`)

// detectGo adds a check per module, because ./... excludes nested modules.
func (d *Detector) detectGo() {
	for _, dir := range d.findProjectDirs("go.mod") {
		hasTests := slices.ContainsFunc(d.listFilesUnder(dir), func(p string) bool { return strings.HasSuffix(p, "_test.go") })
		nested := dir != "." && d.findNearestFile(path.Dir(dir), "go.mod") != ""
		if nested && !hasTests { // such a module usually only pins tools, and may have no packages
			continue
		}
		manifest := path.Join(dir, "go.mod")
		d.logDetection("Go, from %s", manifest)
		d.addToolchain("go", manifest)
		if goRequirePattern().MatchString(d.ReadText(manifest)) && !d.HasFile(dir, "vendor/modules.txt") {
			d.addSetup(dir, "go mod download")
		}
		// This downloads a newer toolchain and fills the build cache of every later checkout. `true` replaces each test binary.
		d.addPrefetch(dir, "go test -exec=true ./...")
		d.addCheck(dir, "go test -count=1 ./...", KindTest)
		d.testedDirs[dir] = hasTests
		d.addGoLinters(dir)
	}
}

func (d *Detector) addGoLinters(dir string) {
	d.addStaticCheck(dir, "go vet ./...")
	if d.findNearestFile(dir, ".golangci.yml", ".golangci.yaml", ".golangci.toml", ".golangci.json") != "" {
		d.addStaticCheck(dir, "golangci-lint run --fix=false")
	}
	if strings.Contains(d.ReadText(dir, "go.mod"), "honnef.co/go/tools/cmd/staticcheck") {
		d.addStaticCheck(dir, "go tool staticcheck ./...")
	} else if d.findNearestFile(dir, "staticcheck.conf") != "" {
		d.addStaticCheck(dir, "staticcheck ./...")
	}
}

var goIgnorePattern = text.NewLazyRegexp(`(?m)^\s*ignore\s*(\([^)]*\)|\S.*)`)

// mergeGoMod reverts directives that hide packages from ./... or replace a test library.
func mergeGoMod(in MergeInput) ([]byte, bool) {
	if !in.Base.HasFile(in.Path) {
		return nil, in.Base.HasDir(path.Dir(in.Path))
	}
	baseLines := map[string]bool{}
	for line := range strings.Lines(in.Before) {
		baseLines[strings.TrimSpace(line)] = true
	}
	var merged strings.Builder
	for line := range strings.Lines(in.After) {
		replaced, _, replaces := strings.Cut(line, "=>")
		if !replaces || baseLines[strings.TrimSpace(line)] || !TestLibraryPattern().MatchString(replaced) {
			merged.WriteString(line)
		}
	}
	oldIgnores := goIgnorePattern().FindAllString(in.Before, -1)
	differs := merged.Len() != len(in.After) || !equalIgnoringWhitespace(oldIgnores, goIgnorePattern().FindAllString(in.After, -1))
	return []byte(goIgnorePattern().ReplaceAllString(merged.String(), "") + strings.Join(oldIgnores, "\n") + "\n"), differs
}

var testingImportPattern = text.NewLazyRegexp(`(?m)^(import)?\s+"testing"$`)

func isGoTestHelper(base *FileIndex, p string) bool {
	return testingImportPattern().MatchString(base.ReadText(p))
}

// canDisableGoTests ignores new packages, because each package's tests run in a separate process.
func canDisableGoTests(base, changed *FileIndex, p string) bool {
	return base.HasDir(path.Dir(p)) && IsTestFile(p) && hasGlobalSideEffects(changed.ReadText(p), true)
}

func configureGoMirrors(m *MirrorConfig) error {
	var settings map[string]string
	// Without GO_TELEMETRY_CHILD, go starts a telemetry process on a new runner.
	output, err := m.RunProgram([]string{"GOENV", "GOTOOLCHAIN=local", "GO_TELEMETRY_CHILD=2"}, "go", append([]string{"env", "-json"}, goMirrorVariables...)...)
	if err == nil && output != nil {
		err = json.Unmarshal(output, &settings)
	}
	if err != nil {
		return fmt.Errorf("`go env` failed: %w. If Go uses a registry mirror, add its host to `allow-hosts`", err)
	}
	for _, name := range goMirrorVariables {
		if settings[name] != "" {
			m.Env = append(m.Env, name+"="+m.RegisterURLs(settings[name]))
		}
	}
	return nil
}
