package local

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afk/afk/bot/agent/rpc"
)

// denyRules apply to every user of the settings and to `afk run`,
// so each is narrow: .env.example and `rm -rf /tmp/x` must stay allowed.
var denyRules = []string{
	"Read(.env)", "Read(.env.local)", "Read(.env.*.local)", "Read(.env.production)", "Read(/secrets/**)",
	"Bash(rm -rf /)", "Bash(rm -rf ~)", "Bash(rm -rf ~/)",
	"Bash(git push --force:*)", "Bash(git push -f:*)", "Bash(git push origin main:*)", "Bash(git push origin master:*)",
}

// ListHookEvents returns the hook events that autonomous mode needs.
func ListHookEvents() []string {
	return []string{"UserPromptSubmit", "PreToolUse", "PermissionRequest", "Stop"}
}

// buildHookEntry returns a hook that is a no-op if afk is not installed, or under `afk run`, which has its own hooks.
func buildHookEntry(event string) json.RawMessage {
	matcher := map[string]string{"PreToolUse": `"matcher":"Bash|Read|Edit|Grep",`}[event]
	command := fmt.Sprintf(`[ -n "$%s" ] || ! command -v afk >/dev/null || afk hook %s`, rpc.SocketVariable, event)
	return fmt.Appendf(nil, `{%s"hooks":[{"type":"command","command":%q}]}`, matcher, command)
}

// mergeSettings adds the missing deny rules and hooks. It preserves key order, values and
// indentation, and returns settings unchanged if nothing is missing.
func mergeSettings(settings string) (string, error) {
	if err, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(settings), new(json.RawMessage))); ok && strings.TrimSpace(settings) != "" {
		line := 1 + strings.Count(settings[:max(err.Offset-1, 0)], "\n")
		return "", fmt.Errorf("line %d is not valid JSON, which allows no comments or trailing commas: %w", line, err)
	}
	doc, added := json.RawMessage(strings.TrimSpace(settings)), false
	add := func(item json.RawMessage, matches func(json.RawMessage) bool, path ...string) (err error) {
		doc, err = editJSONArray(doc, path, "it", func(list []json.RawMessage) []json.RawMessage {
			if slices.ContainsFunc(list, matches) {
				return list
			}
			added = true
			return append(list, item)
		})
		return err
	}
	for _, rule := range denyRules {
		matches := func(item json.RawMessage) bool { return decodeOrZero[string](item) == rule }
		if err := add(fmt.Appendf(nil, "%q", rule), matches, "permissions", "deny"); err != nil {
			return "", err
		}
	}
	for _, event := range ListHookEvents() {
		matches := func(item json.RawMessage) bool { return bytes.Contains(item, []byte("afk hook "+event)) }
		if err := add(buildHookEntry(event), matches, "hooks", event); err != nil {
			return "", err
		}
	}
	if err := validateHooks(doc); err != nil || !added {
		return settings, err
	}
	indent := detectIndentation(settings)
	if len(doc)+estimateIndentBytes(doc, indent) > maxFileBytes {
		return "", fmt.Errorf("indented, it could be larger than %d MiB", maxFileBytes>>20)
	}
	var out bytes.Buffer
	err := json.Indent(&out, doc, "", indent)
	return out.String() + "\n", err
}

// estimateIndentBytes returns an upper bound on the bytes that indenting adds.
// That is proportional to depth times length, so a small file could exhaust memory.
func estimateIndentBytes(doc json.RawMessage, indent string) (total int) {
	d := newJSONDecoder(doc)
	for _, err := d.ReadToken(); err == nil && total <= maxFileBytes; _, err = d.ReadToken() {
		total += len("\r\n") + d.StackDepth()*len(indent)
	}
	return total
}

// newJSONDecoder accepts everything that json.Valid does.
func newJSONDecoder(doc []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewReader(doc), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// editJSONArray applies edit to the array at path, creating missing objects. name identifies value in errors.
func editJSONArray(value json.RawMessage, path []string, name string, edit func([]json.RawMessage) []json.RawMessage) (json.RawMessage, error) {
	missing := len(value) == 0 || string(value) == "null"
	if len(path) == 0 {
		if !missing && value[0] != '[' {
			return nil, fmt.Errorf("%s must be a list", name)
		}
		return joinJSONItems("[", edit(decodeOrZero[[]json.RawMessage](value)), "]"), nil
	}
	if !missing && value[0] != '{' {
		return nil, fmt.Errorf("%s must be an object", name)
	}
	keys, values := listJSONMembers(value)
	index := len(keys) - 1 // the last duplicate key takes effect
	for index >= 0 && decodeOrZero[string](keys[index]) != path[0] {
		index--
	}
	if index < 0 {
		index, keys, values = len(keys), append(keys, fmt.Appendf(nil, "%q", path[0])), append(values, nil)
	}
	edited, err := editJSONArray(values[index], path[1:], string(keys[index]), edit)
	values[index] = edited
	for i, key := range keys {
		values[i] = slices.Concat(key, []byte(":"), values[i])
	}
	return joinJSONItems("{", values, "}"), err
}

// listJSONMembers returns a valid object's raw keys and values, in order.
func listJSONMembers(object json.RawMessage) (keys, values []json.RawMessage) {
	d := newJSONDecoder(object)
	for _, _ = d.ReadToken(); d.PeekKind() == '"'; {
		key, _ := d.ReadValue()
		keys = append(keys, key.Clone())
		value, _ := d.ReadValue()
		values = append(values, value.Clone())
	}
	return keys, values
}

func joinJSONItems(prefix string, items []json.RawMessage, suffix string) json.RawMessage {
	out := []byte(prefix)
	for _, item := range items {
		out = append(append(out, item...), ',')
	}
	return append(bytes.TrimSuffix(out, []byte(",")), suffix...)
}

// decodeOrZero ignores errors, so JSON of another type yields the zero value.
func decodeOrZero[T any](data []byte) (value T) {
	_ = json.Unmarshal(data, &value)
	return value
}

// validateHooks detects the mistake that makes Claude Code silently ignore the whole file.
func validateHooks(doc json.RawMessage) error {
	type settings struct {
		Hooks map[string][]struct{ Type, Hooks any }
	}
	for event, entries := range decodeOrZero[settings](doc).Hooks {
		for _, entry := range entries {
			if entry.Type != nil && entry.Hooks == nil {
				return fmt.Errorf(`a %s hook is not inside {"hooks": [...]}, so Claude Code would ignore the whole file. Wrap it or remove it`, event)
			}
		}
	}
	return nil
}

func detectIndentation(settings string) string {
	_, second, _ := strings.Cut(strings.TrimSpace(settings), "\n")
	second = strings.TrimLeft(second, "\n")
	return cmp.Or(second[:min(len(second)-len(strings.TrimLeft(second, " \t")), 8)], "  ")
}
