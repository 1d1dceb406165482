package task

import (
	"regexp"
	"testing"
)

func FuzzParseKey(f *testing.F) {
	for _, input := range []string{"12", " #012\r\n", "afk/12-fix-it", "plan-port-to-c-1a2b", "-1", "+7", "afk/../x", "99999999999999999999"} {
		f.Add(input)
	}
	validKeyPattern := regexp.MustCompile(`^([1-9]\d*|plan-[a-z0-9-]+)$`)
	f.Fuzz(func(t *testing.T, input string) {
		key, ok := ParseKey(input)
		if reparsed, _ := ParseKey(key.DisplayName()); ok && (reparsed != key || !validKeyPattern.MatchString(string(key))) {
			t.Errorf("ParseKey(%q) = %q, reparsed as %q; expected the same valid ref component", input, key, reparsed)
		}
	})
}
