package secrets

import (
	"strings"
	"testing"
)

func TestFindURLTokensSkipsWords(t *testing.T) {
	const guid = "0f8fad5b-d9cb-469f-a165-70867728950e"
	for rawURL, expected := range map[string]string{
		"https://m.test/aBcD3fGh1jKlMn0p/engineering/python/simple": "aBcD3fGh1jKlMn0p",
		"https://m.test/F/production/auth/" + guid + "/npm":         guid,
		"https://m.test/qwhfkzlpxmvbtrns/simple":                    "qwhfkzlpxmvbtrns",
		"https://m.test/simple?channel=production&t=a1%2Bb2c3d4":    "a1+b2c3d4 a1%2Bb2c3d4",
		"https://m.test/simple?a1b2c3d4e5==":                        "a1b2c3d4e5",
		"https://m.test/MyCompany/npm-virtual-2024/2024-01-15/":     "",
		"https://pkgs.dev.azure.com/o/" + guid + "/_packaging/f":    "",
		"aBcD3fGh1jKlMn0p/a": "",
	} {
		if got := strings.Join(FindURLTokens(rawURL), " "); got != expected {
			t.Errorf("FindURLTokens(%q) = %q; expected %q", rawURL, got, expected)
		}
	}
}
