package options_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/options"
	"github.com/afk/afk/internal/testenv"
)

var updateFlag = flag.Bool("update", false, "regenerate action.yml and docs/options.md from the option table")

func TestGeneratedFilesMatchTable(t *testing.T) {
	for name, expected := range map[string]string{"action.yml": renderActionYAML(), "docs/options.md": renderReferencePage()} {
		path := filepath.Join(testenv.ModuleRoot(), name)
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		file := string(data)
		start, end := strings.Index(file, "Generated from"), strings.Index(file, "End of the generated part")
		start, end = start+strings.Index(file[start:], "\n")+1, strings.LastIndex(file[:end], "\n")+1
		if *updateFlag {
			if err := os.WriteFile(path, []byte(file[:start]+expected+file[end:]), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if diff := cmp.Diff(expected, file[start:end]); diff != "" {
			t.Errorf("%s does not match the option table; run `make generate`:\n%s", name, diff)
		}
	}
}

func formatDefault(o options.Option) string {
	if o.Default != "" {
		return "`" + o.Default + "`"
	}
	return o.DefaultDescription
}

// renderActionYAML declares a default only for the token, so that an omitted input does not override its variable.
func renderActionYAML() string {
	var yaml strings.Builder
	yaml.WriteString("inputs:\n")
	for _, o := range agent.BuildCatalog().BuildTable(&options.Options{}) {
		help := o.Help
		if defaultText := formatDefault(o); defaultText != "" {
			help += " Default: " + defaultText + "."
		}
		fmt.Fprintf(&yaml, "  %s:\n    description: %s\n", o.Name, strconv.Quote(help))
		if o.Name == "github-token" {
			yaml.WriteString("    default: ${{ github.token }}\n")
		}
	}
	yaml.WriteString("outputs:\n")
	for _, o := range options.ListOutputs() {
		fmt.Fprintf(&yaml, "  %s:\n    description: %s\n    value: ${{ steps.run.outputs.%[1]s }}\n", o.Name, strconv.Quote(o.Help))
	}
	return yaml.String()
}

func renderReferencePage() string {
	var page strings.Builder
	page.WriteString("\n| Option | Default | Meaning |\n|---|---|---|\n")
	for _, o := range agent.BuildCatalog().BuildTable(&options.Options{}) {
		secret := map[bool]string{true: " Secret."}[o.Secret]
		fmt.Fprintf(&page, "| `%s` | %s | %s%s |\n", o.Name, formatDefault(o), o.Help, secret)
	}
	page.WriteString("\n## Outputs\n\nWith `loop`, outputs describe the last iteration.\n\n| Output | Meaning |\n|---|---|\n")
	for _, o := range options.ListOutputs() {
		fmt.Fprintf(&page, "| `%s` | %s |\n", o.Name, o.Help)
	}
	return page.String() + "\n"
}
