package local

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
)

const userSettings = `{
    "z": 1.50,
    "hooks": {
        "Stop": [
            {
                "hooks": [
                    {
                        "type": "command",
                        "command": "a && b > \u00e9"
                    }
                ]
            }
        ]
    },
    "permissions": {
        "deny": [
            "WebFetch",
            "Read(.env)"
        ],
        "allow": []
    },
    "a": 12345678901234567890
}
`

func TestMergeSettingsOnlyAddsLines(t *testing.T) {
	merged, err := mergeSettings(userSettings)
	if err != nil || strings.Count(merged, `"Read(.env)"`) != 1 || strings.Count(merged, "afk hook ") != len(ListHookEvents()) {
		t.Fatalf("mergeSettings() error = %v; expected each rule and hook once in:\n%s", err, merged)
	}
	rest, found := merged, false
	for line := range strings.Lines(userSettings) {
		if _, rest, found = strings.Cut(rest, strings.TrimRight(line, ",\n")); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", line, merged)
		}
	}
}

func TestInstallHandlesSettingsEncodingsAndErrors(t *testing.T) {
	install := func(content string) (string, error) {
		c := Clone{Root: t.TempDir()}
		if _, err := writeIfChanged(c.joinPath(settingsFile), content); err != nil {
			t.Fatal(err)
		}
		_, err := c.Install()
		after, _ := os.ReadFile(c.joinPath(settingsFile))
		return string(after), err
	}
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	fresh, _ := mergeSettings("{}")
	merged, _ := mergeSettings(userSettings)
	for content, expected := range map[string]string{
		"": fresh, "\n \n": fresh, "null": fresh, `{"permissions":null}`: fresh, "\xff\xfe{\x00}\x00": fresh,
		"\ufeff" + userSettings: merged, crlf(userSettings): crlf(merged), crlf(merged): crlf(merged),
	} {
		if got, err := install(content); got != expected || err != nil {
			t.Errorf("Install(%.30q) = %.80q, %v; expected %.80q", content, got, err, expected)
		}
	}
	for content, expected := range map[string]string{
		"{\n\"a\": 1,\n}": "line 3", "{} {}": "line 1", "[]": "it must be an object", `{"hooks":[]}`: `"hooks" must be an object`,
		`{"permissions":{"deny":"x"}}`: `"deny" must be a list`, strings.Repeat(" ", maxFileBytes+1): "larger than",
		`{"hooks":{"Stop":[{"type":"command","command":"x"}]}}`:                         "ignore the whole file",
		`{"a":` + strings.Repeat("[", 2000) + "1e999" + strings.Repeat("]", 2000) + "}": "indented, it could be larger than",
	} {
		if got, err := install(content); got != content || err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("Install(%.30q) error = %v; expected %q and an unchanged file", content, err, expected)
		}
	}
}

func TestInstallPreservesOversizedFile(t *testing.T) {
	content := skillMarker + strings.Repeat("\n", maxFileBytes)
	for name, expected := range map[string]string{skillFile: "it was kept", ignoreFile: "larger than"} {
		c := Clone{Root: t.TempDir()}
		if _, err := writeIfChanged(c.joinPath(name), content); err != nil {
			t.Fatal(err)
		}
		result, err := c.Install()
		if after, _ := os.ReadFile(c.joinPath(name)); string(after) != content || !strings.Contains(fmt.Sprint(result.Warnings, err), expected) {
			t.Errorf("%s has %d bytes after Install() = %+v, %v; expected it unchanged and reported", name, len(after), result, err)
		}
	}
}

func FuzzMergeSettings(f *testing.F) {
	for _, seed := range []string{userSettings, "", `{"hooks":{},"\u0068ooks" : {"Stop":[ ]}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, settings string) {
		once, err := mergeSettings(settings)
		if err != nil {
			return
		}
		if twice, err := mergeSettings(once); err != nil || twice != once || !json.Valid([]byte(once)) {
			t.Errorf("mergeSettings(%q) = %q, then %q, %v; expected valid JSON and idempotence", settings, once, twice, err)
		}
	})
}
