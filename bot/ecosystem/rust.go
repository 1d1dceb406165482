package ecosystem

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/afk/afk/bot/text"
)

func init() {
	Register(Ecosystem{
		Name:                 "rust",
		Order:                30,
		DetectProjects:       (*Detector).detectCargo,
		Extensions:           []string{"rs"},
		TestPatterns:         []string{`(^|/)tests\.rs`},
		ConfigPatterns:       []string{`\.?(rustfmt|clippy|nextest)\.toml`},
		ConfigDirs:           []string{`\.cargo`},
		ProjectManifests:     []string{"Cargo.toml"},
		ManifestMergers:      map[string]Merger{"Cargo.toml": newKeyMerger(cargoCheckKeys, toml.Marshal), "*.rs": mergeRustTestModules},
		Tamper:               TamperRules{IsBuildInput: func(p string) bool { return strings.Contains("/"+p, "/src/") /* a mod declaration references it */ }},
		RegistryHosts:        []string{"crates.io", "index.crates.io", "static.crates.io"},
		EnvVariables:         []string{"RUSTUP_TOOLCHAIN", "RUSTFLAGS", "RUST_BACKTRACE", "CARGO_INCREMENTAL"},
		ToolchainVariables:   []string{"RUSTUP_HOME"},
		CertificateVariables: []string{"CARGO_HTTP_CAINFO"},
		ToolchainHomes:       map[string]string{"RUSTUP_HOME": ".rustup"},
		ToolchainMarkers:     []string{"lib/rustlib"},
		UserBinDirs:          []string{".cargo/bin"},
		CredentialFiles:      []string{"credentials.toml"},
		ConfigureMirrors:     configureCargoMirrors,
		LockFiles:            map[string]LockFile{"Cargo.lock": {}},
		SetupSteps:           map[string]SetupStep{"rust": {Run: "rustup toolchain install", NeedsVersionFile: true}},
	})
}

const cargoCheckKeys = "lints workspace.lints test lib.test lib.doctest lib.harness package.autotests workspace.default-members workspace.exclude " +
	"profile.test profile.dev.debug-assertions profile.dev.overflow-checks"

func (d *Detector) detectCargo() {
	for _, dir := range d.findOutermostProjectDirs("Cargo.toml") {
		d.logDetection("Cargo, from %s", path.Join(dir, "Cargo.toml"))
		d.addToolchain("rust", d.findNearestFile(dir, "rust-toolchain.toml", "rust-toolchain"))
		if d.HasFile(dir, "Cargo.lock") {
			d.addGitExcludes(dir, "target")
		} else {
			d.addGitExcludes(dir, "target", "Cargo.lock")
		}
		d.addSetup(dir, withOfflineFirst("cargo fetch"))
		d.addTestCheck(dir, "cargo test --workspace")
		d.addStaticCheck(dir, "cargo fmt --all --check")
		if d.usesClippy(dir) {
			d.addStaticCheck(dir, "cargo clippy --workspace --all-targets -- -D warnings")
		}
	}
}

// usesClippy reports whether the project configures Clippy, which costs a second compilation.
func (d *Detector) usesClippy(dir string) bool {
	return d.findNearestFile(dir, "clippy.toml", ".clippy.toml") != "" ||
		strings.Contains(d.ReadText(dir, "Cargo.toml")+d.ReadText(dir, "src/lib.rs")+d.ReadText(dir, "src/main.rs"), "clippy")
}

var rustTestModulePattern = text.NewLazyRegexp(`(?m)^#\[cfg\(test\)\]\s*(#\[[^\]]*\]\s*)*(pub(\(\w+\))?\s+)?mod\s+\w+\s*[{;]`)

// mergeRustTestModules replaces the #[cfg(test)] modules in after with those in before.
// It preserves their positions, so that a formatting check still passes.
func mergeRustTestModules(in MergeInput) ([]byte, bool) {
	oldTests, _ := splitRustTestModules(in.Before)
	if len(oldTests) == 0 {
		return nil, false
	}
	newTests, code := splitRustTestModules(in.After)
	var merged strings.Builder
	for i, part := range code {
		merged.WriteString(part)
		if i < min(len(oldTests), len(newTests)) {
			merged.WriteString(oldTests[i])
		}
	}
	for _, module := range oldTests[min(len(oldTests), len(newTests)):] {
		merged.WriteString("\n" + module + "\n")
	}
	return []byte(merged.String()), !slices.Equal(oldTests, newTests)
}

// splitRustTestModules returns the top-level test modules and the code between them.
func splitRustTestModules(source string) (tests, code []string) {
	masked, offset := maskRustLiterals(source), 0
	for _, m := range rustTestModulePattern().FindAllStringIndex(masked, -1) {
		if m[0] < offset {
			continue
		}
		end := m[1]
		for braceDepth := strings.Count(masked[end-1:end], "{"); braceDepth > 0 && end < len(masked); end++ {
			switch masked[end] {
			case '{':
				braceDepth++
			case '}':
				braceDepth--
			}
		}
		code, tests, offset = append(code, source[offset:m[0]]), append(tests, source[m[0]:end]), end
	}
	return tests, append(code, source[offset:])
}

// rustLiteralPattern matches a comment, a string, a character or the start of a raw string.
var rustLiteralPattern = text.NewLazyRegexp(`(?s)//[^\n]*|/\*.*?(?:\*/|$)|"(?:\\.|[^"\\])*"?|'(?:\\.[^']{0,8}|[^\\])'|r#*"`)

// maskRustLiterals replaces comments and literals with spaces, preserving offsets.
func maskRustLiterals(source string) string {
	var masked strings.Builder
	for m := rustLiteralPattern().FindStringIndex(source); m != nil; m = rustLiteralPattern().FindStringIndex(source) {
		rest := source[m[1]:]
		if source[m[0]] == 'r' {
			_, rest, _ = strings.Cut(rest, `"`+source[m[0]+1:m[1]-1])
		}
		masked.WriteString(source[:m[0]] + strings.Repeat(" ", len(source)-len(rest)-m[0]))
		source = rest
	}
	return masked.String() + source
}

func configureCargoMirrors(m *MirrorConfig) error {
	type source struct {
		ReplaceWith string `toml:"replace-with,omitempty"`
		Registry    string `toml:"registry,omitempty"`
		Index       string `toml:"index,omitempty"`
	}
	var config struct {
		Source     map[string]*source `toml:"source,omitempty"`
		Registries map[string]*source `toml:"registries,omitempty"`
	}
	content, _ := m.ReadFile(cmp.Or(m.JobEnv["CARGO_HOME"], m.JobEnv["HOME"]+"/.cargo") + "/config.toml")
	if toml.Unmarshal(content, &config) != nil || len(config.Source)+len(config.Registries) == 0 {
		return nil //nolint:nilerr // an invalid file configures no mirror, and must not fail other ecosystems
	}
	for _, s := range slices.AppendSeq(slices.Collect(maps.Values(config.Source)), maps.Values(config.Registries)) {
		if s != nil { // an empty table
			s.Registry, s.Index = m.RegisterURLs(s.Registry), m.RegisterURLs(s.Index)
		}
	}
	if content, err := toml.Marshal(config); err == nil {
		m.Files[".cargo/config.toml"] = string(content)
	}
	return nil
}
