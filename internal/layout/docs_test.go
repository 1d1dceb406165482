package layout_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/afk/afk/internal/testenv"
)

func readProjectFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testenv.ModuleRoot(), name))
	if err != nil {
		t.Error(err)
	}
	return string(data)
}

func TestDocumentationLinksResolve(t *testing.T) {
	root, readme := testenv.ModuleRoot(), readProjectFile(t, "README.md")
	docs, _ := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	rootPages, _ := filepath.Glob(filepath.Join(root, "*.md"))
	for _, page := range append(docs, rootPages...) {
		name, _ := filepath.Rel(root, page)
		if strings.HasPrefix(name, "docs/") && !strings.Contains(readme, "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+\.\w+)[#)]`).FindAllStringSubmatch(readProjectFile(t, name), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	var product strings.Builder
	forEachSourceFile(t, func(_, source string) { product.WriteString(source) })
	product.WriteString(readProjectFile(t, "action/binary.sh"))
	quotes := regexp.MustCompile(`(?m)^\| “(.+?)” \|`).FindAllStringSubmatch(readProjectFile(t, "docs/troubleshooting.md"), -1)
	if len(quotes) == 0 {
		t.Fatal("docs/troubleshooting.md quotes no message")
	}
	for _, quote := range quotes {
		for part := range strings.SplitSeq(quote[1], "…") {
			if !strings.Contains(product.String(), strings.TrimSpace(part)) {
				t.Errorf("%q is not in the source", part)
			}
		}
	}
}
