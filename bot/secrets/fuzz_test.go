package secrets

import (
	"strings"
	"testing"
)

func FuzzRedactPersonalData(f *testing.F) {
	for _, s := range []string{"cc @ada, `@b` and @types/node", "```\n@Test", "git@a.test:b, a@2x.png"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		const address = "ada.byron@example.com"
		got := RedactPersonalData(s + " " + address)
		if !strings.HasSuffix(got, " [email]") || strings.Count(got, "\n") != strings.Count(s, "\n") {
			t.Errorf("RedactPersonalData(%q + address) = %q; expected suffix [email] and the same line count", s, got)
		}
	})
}

func FuzzPrivateKeyRedactorMasksKeyAfterAnyOutput(f *testing.F) {
	const boundary = " RSA PRIVATE KEY-----\n"
	for _, output := range []string{"", "-----END" + boundary, "-----begin" + boundary + "YQ==\r\n"} {
		f.Add(output)
	}
	f.Fuzz(func(t *testing.T, output string) {
		var k PrivateKeyRedactor
		k.Redact(output)
		k.Redact("-----BEGIN" + boundary)
		if got := k.Redact(strings.Repeat("abcd", 16)); got != redactionMask {
			t.Errorf("after output %q, Redact(key line) = %q; expected ***", output, got)
		}
	})
}

func FuzzIgnoreFileCannotExemptKnownSecret(f *testing.F) {
	for _, ignore := range []string{"a:" + KnownSecretRuleID + ":1", "\ufeff./a:github-pat:1\r\n# note", `abc:.\a:x:2`} {
		f.Add([]byte(ignore))
	}
	known := newRegistry(knownSecret)
	f.Fuzz(func(t *testing.T, ignore []byte) {
		if s, err := NewScanner(known, nil, ignore); err == nil && len(s.FindNewLeaks("a", nil, []byte(knownSecret))) == 0 {
			t.Errorf("FindNewLeaks() with ignore file %q found nothing; expected the known secret", ignore)
		}
	})
}
