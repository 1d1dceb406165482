// Package layout_test tests the package structure and the documentation's links.
package layout_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/afk/afk/internal/testenv"
)

const modulePrefix = "github.com/afk/afk/"

// packageOrder lists the product's packages. Each may import only those after it.
var packageOrder = strings.Fields(`
	cmd/afk issues/gh bot
	bot/check bot/doctor bot/queue bot/worker bot/local bot/workflow
	bot/report bot/publish bot/publish/gate bot/lease bot/snapshot bot/repository
	bot/validation bot/validation/tamper bot/workspace
	bot/agent bot/agent/client bot/agent/rpc bot/model bot/sandbox bot/sandbox/proxy bot/sandbox/shims
	bot/ci bot/ecosystem bot/service bot/validation/testreport
	bot/prompt bot/render bot/memory bot/memory/index bot/journal bot/git
	bot/console bot/actions bot/options bot/secrets bot/policy bot/task
	bot/logexcerpt bot/sanitize bot/text issues`)

// restrictedImports maps packages with effects outside the process to the packages that may import them.
var restrictedImports = map[string][]string{
	"os/exec":                     {"bot/agent", "bot/git", "bot/local", "bot/sandbox", "bot/service", "cmd/afk"},
	"net/http":                    {"bot/agent", "bot/model", "bot/sandbox", "bot/sandbox/proxy", "issues/gh"},
	"os":                          {"bot/actions", "bot/agent", "bot/git", "bot/local", "bot/repository", "bot/sandbox", "bot/sandbox/proxy", "bot/sandbox/shims", "bot/service", "bot/worker", "bot/workspace", "cmd/afk"},
	"github.com/google/go-github": {"issues/gh"},
	"github.com/bradleyfalzon/ghinstallation": {"issues/gh"},
	"golang.org/x/oauth2":                     {"issues/gh"},
	"github.com/spf13/cobra":                  {"bot/agent/client", "cmd/afk"},
	modulePrefix + "issues/gh":                {"cmd/afk"},
}

// forEachSourceFile visits the product's Go files, excluding tests, test support and the demo.
func forEachSourceFile(t *testing.T, visit func(name, source string)) {
	t.Helper()
	root := os.DirFS(testenv.ModuleRoot())
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if entry.IsDir() && slices.Contains([]string{".git", ".tools", "internal", "demo", "ghtest", "modeltest", "testdata"}, entry.Name()) {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(root, name)
		visit(name, string(source))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestImportsFollowPackageOrder(t *testing.T) {
	forEachSourceFile(t, func(name, source string) {
		pkg := path.Dir(name)
		position := slices.Index(packageOrder, pkg)
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil || position < 0 {
			t.Fatalf("%s is missing from packageOrder, or does not parse: %v", name, err)
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if internal, ok := strings.CutPrefix(imported, modulePrefix); ok && slices.Index(packageOrder, internal) <= position {
				t.Errorf("%s imports %s, which is not after it in packageOrder", name, internal)
			}
			for restricted, allowed := range restrictedImports {
				if (imported == restricted || restricted != "os" && strings.HasPrefix(imported, restricted+"/")) && !slices.Contains(allowed, pkg) {
					t.Errorf("%s imports %s; expected only %v to", name, imported, allowed)
				}
			}
		}
	})
}

func TestPushAndEnvironmentAccessAreConfined(t *testing.T) {
	for text, expectedFile := range map[string]string{`"push", "--`: "bot/git/push.go", "os.Environ(": "cmd/afk/main.go", "os.Getenv(": "", "os.LookupEnv(": ""} {
		var found []string
		forEachSourceFile(t, func(name, source string) {
			if strings.Contains(source, text) {
				found = append(found, name)
			}
		})
		if got := strings.Join(found, " "); got != expectedFile {
			t.Errorf("%s is in %q, expected %q", text, got, expectedFile)
		}
	}
}
