package layout_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/afk/afk/bot/agent"
)

func TestOnlyEntryFilesCompareTableEntries(t *testing.T) {
	catalog := agent.BuildCatalog()
	var names, entryVariables []string
	for _, name := range catalog.Agents {
		if name != catalog.CommandAgent { // also a shell built-in and a JSON key; matched next to an agent's name below
			names = append(names, name)
		}
	}
	for _, key := range catalog.ModelKeyOptions {
		names = append(names, key.Name, key.FallbackVariables[0])
	}
	declaration := regexp.MustCompile(`var (\w+) = (?:register\(Provider|&API)\{|append\(specs, Spec\{`)
	sources := map[string]string{}
	forEachSourceFile(t, func(name, source string) {
		matches := declaration.FindAllStringSubmatch(source, -1)
		if matches == nil {
			sources[name] = source
		}
		for _, match := range matches {
			if match[1] != "" {
				entryVariables = append(entryVariables, match[1])
			}
		}
	})
	entry := `(?:"(?:` + strings.Join(names, "|") + `)"|\b(?:model\.)?(?:` + strings.Join(entryVariables, "|") + `)\b)`
	comparison := regexp.MustCompile(`(?:[=!]= |\bcase (?:.*, )?|\b(?:Contains|EqualFold|HasPrefix)\(.*)` + entry + `|` + entry + `(?: [=!]=|:)` +
		`|(?:Agent|Name|Name\(\)) [=!]= "` + catalog.CommandAgent + `"`)
	for name, source := range sources {
		if found := comparison.FindString(source); found != "" {
			t.Errorf("%s has %q; expected a field of agent.Spec or model.Provider instead", name, found)
		}
	}
}
