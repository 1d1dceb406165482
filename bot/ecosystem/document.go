package ecosystem

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v4"
	"gopkg.in/ini.v1"
)

// A ConfigDocument is a parsed JSON, TOML or YAML file. Keys are dotted paths such
// as "tool.pytest". Getters return the zero value for a missing key or another type.
type ConfigDocument map[string]any

// ParseDocument parses source in the format that the extension of name indicates.
func ParseDocument(name, source string) (ConfigDocument, error) {
	var doc map[string]any
	var err error
	switch path.Ext(name) {
	case ".json":
		if strings.TrimSpace(source) != "" {
			err = json.Unmarshal([]byte(source), &doc)
		}
	case ".toml":
		if countCharacters(source, "[{") > maxBrackets {
			return ConfigDocument{}, fmt.Errorf("%s has more than %d tables and lists", name, maxBrackets)
		}
		err = toml.Unmarshal([]byte(source), &doc)
	default:
		err = yaml.Unmarshal([]byte(source), &doc)
	}
	if err != nil {
		return ConfigDocument{}, fmt.Errorf("%s is not valid: %w", name, err)
	}
	if doc == nil {
		return ConfigDocument{}, nil
	}
	return doc, nil
}

func (f *FileIndex) readDocument(elem ...string) ConfigDocument {
	doc, err := ParseDocument(path.Join(elem...), f.ReadText(elem...))
	f.recordError(err)
	return doc
}

func (d ConfigDocument) getValue(key string) any {
	first, rest, nested := strings.Cut(key, ".")
	if !nested {
		return d[first]
	}
	return d.GetTable(first).getValue(rest)
}

// setValue stores value under key; nil removes the key.
func (d ConfigDocument) setValue(key string, value any) {
	first, rest, nested := strings.Cut(key, ".")
	switch {
	case nested && (value != nil || d.GetTable(first) != nil):
		if d.GetTable(first) == nil {
			d[first] = map[string]any{}
		}
		d.GetTable(first).setValue(rest, value)
	case nested:
	case value == nil:
		delete(d, first)
	default:
		d[first] = value
	}
}

// GetTable returns the table at key.
func (d ConfigDocument) GetTable(key string) ConfigDocument {
	table, _ := d.getValue(key).(map[string]any)
	return table
}

// GetString returns the string at key.
func (d ConfigDocument) GetString(key string) string {
	s, _ := d.getValue(key).(string)
	return s
}

func (d ConfigDocument) getStringList(key string) []string {
	items, _ := d.getValue(key).([]any)
	var list []string
	for _, item := range items {
		if s, ok := item.(string); ok {
			list = append(list, s)
		}
	}
	return list
}

// A Merger handles a file that mixes production and check settings. If the check
// settings differ, it returns After with the check settings of Before. Nil content
// means that the whole base file must be restored.
type Merger func(MergeInput) (content []byte, differs bool)

// MergeInput holds both versions of the file at Path.
type MergeInput struct {
	Path, Before, After string
	Base                *FileIndex
	MayRunScript        func(name string) bool // whether the checks may run this package script
}

// FindMerger returns the merger for the file p, or nil.
func FindMerger(p string) Merger {
	for i := range registeredEcosystems {
		for glob, merge := range registeredEcosystems[i].ManifestMergers {
			if ok, _ := path.Match(glob, path.Base(p)); ok && !nonTestDirPattern().MatchString(p) {
				return merge
			}
		}
	}
	return nil
}

func newKeyMerger(keys string, encode func(any) ([]byte, error)) Merger {
	return func(in MergeInput) ([]byte, bool) {
		old, errOld := ParseDocument(in.Path, in.Before)
		merged, errNew := ParseDocument(in.Path, in.After)
		if errOld != nil || errNew != nil {
			return nil, errOld == nil
		}
		differs := false
		for key := range strings.FieldsSeq(keys) {
			if !reflect.DeepEqual(old.getValue(key), merged.getValue(key)) {
				merged.setValue(key, old.getValue(key))
				differs = true
			}
		}
		content, err := encode(map[string]any(merged))
		if err != nil {
			return nil, differs
		}
		return append([]byte{}, content...), differs // empty is not nil
	}
}

// newWholeFileMerger restores the whole file if its settings differ, for formats too free-form to merge.
func newWholeFileMerger(settings func(source string) []string) Merger {
	return func(in MergeInput) ([]byte, bool) {
		return nil, !equalIgnoringWhitespace(settings(in.Before), settings(in.After))
	}
}

func equalIgnoringWhitespace(a, b []string) bool {
	return slices.Equal(strings.Fields(strings.Join(a, " ")), strings.Fields(strings.Join(b, " ")))
}

// readINI merges the settings of the files that exist. Later paths take precedence.
func (m *MirrorConfig) readINI(delimiters string, paths ...string) map[string]string {
	settings := map[string]string{}
	for _, path := range paths {
		options := ini.LoadOptions{KeyValueDelimiters: delimiters, SkipUnrecognizableLines: true, SpaceBeforeInlineComment: true, AllowPythonMultilineValues: delimiters != "="}
		source, _ := m.ReadFile(path)
		if file, err := ini.LoadSources(options, source); err == nil { // the package manager reports invalid files
			for _, section := range file.Sections() {
				maps.Copy(settings, section.KeysHash())
			}
		}
	}
	return settings
}
