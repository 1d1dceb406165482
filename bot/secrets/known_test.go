package secrets

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// generateRandomString is deterministic. Generating dummy secrets keeps them out of the source.
func generateRandomString(seed uint64, length int) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	r, b := rand.New(rand.NewPCG(seed, 1)), make([]byte, length)
	for i := range b {
		b[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(b)
}

func generatePEMKey(seed uint64) string {
	const kind = " RSA PRIVATE" + " KEY-----"
	return "-----BEGIN" + kind + "\n" + generateRandomString(seed, 64) + "\n" + generateRandomString(seed+1, 64) + "\n" + generateRandomString(seed+2, 20) + "\n-----END" + kind
}

func newRegistry(values ...string) *Registry {
	var k Registry
	k.Add(values...)
	return &k
}

func TestRegistryRedactsEncodedForms(t *testing.T) {
	for seed := range uint64(200) {
		value := generateRandomString(seed, 3+int(seed)/2) + `?> "/~`
		k, quoted := newRegistry(value+"\r\n"), strconv.Quote(value)
		forms := []string{value, url.QueryEscape(value), url.PathEscape(value), quoted[1 : len(quoted)-1], hex.EncodeToString([]byte(value))}
		for _, before := range []string{"", "a", "ab", "x-access-token:"} {
			b := []byte(before + value + generateRandomString(seed, int(seed%3)))
			forms = append(forms, base64.StdEncoding.EncodeToString(b), base64.RawURLEncoding.EncodeToString(b))
		}
		for _, form := range forms {
			if got := k.Redact("a=" + form + " b"); got != "a=*** b" {
				t.Fatalf("secret %q encoded as %q: Redact() = %q; expected a=*** b", value, form, got)
			}
		}
	}
}

func TestRegistryRedactsLineWrappedBase64(t *testing.T) {
	value := generateRandomString(1, 108)
	for line := range slices.Chunk([]byte(base64.StdEncoding.EncodeToString([]byte("SOME_VERY_LONG_VARIABLE_NAME="+value+" and more"))), 76) {
		if got := newRegistry(value).Redact(string(line)); got != redactionMask {
			t.Errorf("Redact(base64 line) = %q; expected ***", got)
		}
	}
}

func TestRegistryRedactsIndividualKeyLines(t *testing.T) {
	key := generatePEMKey(1)
	for _, data := range []string{key, strings.ReplaceAll(key, "\n", "\r\n"), strings.ReplaceAll(key, "\n", `\n`)} {
		k := newRegistry(data)
		if got := k.Redact(strings.Split(key, "\n")[2]); got != redactionMask || k.Redact(data) != redactionMask || k.Redact(generatePEMKey(9)) != generatePEMKey(9) {
			t.Errorf("key %q: Redact(key line) = %q; expected *** for this key only", data, got)
		}
	}
}

func TestRegistryIgnoresShortValuesAndMergesOverlaps(t *testing.T) {
	k := newRegistry("", "true", "aaaa-bbbb", "bbbb-cccc", "aaaa-bbbb")
	if got := k.Redact("true aaaa-bbbb-cccc."); got != "true ***." || len(k.values) != 2 {
		t.Errorf("Redact() = %q with values %q; expected \"true ***.\" with 2 values", got, k.values)
	}
}

func TestRegistryIsSafeForConcurrentUse(t *testing.T) {
	var k Registry
	var all sync.WaitGroup
	for seed := range uint64(8) {
		all.Go(func() {
			value := generateRandomString(seed, 40)
			if k.Add(value); k.Redact(value) != redactionMask {
				t.Error("Redact() did not mask a concurrently added value")
			}
		})
	}
	all.Wait()
}

func TestRedactPersonalData(t *testing.T) {
	for in, expected := range map[string]string{
		"@octo-cat, ask (@b0b) or a.b+c@mail.example.co.uk.":                     "[user], ask ([user]) or [email].",
		"Thanks @alice. `x@example.com` <1+x[bot]@example.com>":                  "Thanks [user]. `[email]` <[email]>",
		"josé@exämple.de\n```\n@bob":                                             "[email]\n```\n[user]",
		"@types/node a@1.2.3 b@v4 c@1.0.0-rc.one git@github.com:o/r icon@2x.png": "",
		"@Override @app.route('/') @Input() `@cached` @@ -1 +1 @@":               "",
		"```py\n@cached\ndef f(): ...\n```":                                      "",
	} {
		if got := RedactPersonalData(in); got != expected && (expected != "" || got != in) {
			t.Errorf("RedactPersonalData(%q) = %q; expected %q (empty means unchanged)", in, got, expected)
		}
	}
}

const sampleLogLine = "2025-01-02 ok  	example.com/shop/internal/invoice	0.012s	coverage: 81.5% of statements"

func BenchmarkRegistryRedact(b *testing.B) {
	k := newRegistry(generateRandomString(1, 40), generateRandomString(2, 108), generatePEMKey(3))
	b.SetBytes(int64(len(sampleLogLine)))
	for b.Loop() {
		k.Redact(sampleLogLine)
	}
}

func TestRegistryRedactsJSONAndURLPasswordForms(t *testing.T) {
	const value = "pa$$<w&rd>,;:@x"
	asJSON, _ := json.Marshal(value)
	for _, printed := range []string{string(asJSON), "https://" + url.UserPassword("bot", value).String() + "@mirror.test"} {
		if got := newRegistry(value).Redact(printed); !strings.Contains(got, redactionMask) {
			t.Errorf("Redact(%s) = %s; expected it to contain ***", printed, got)
		}
	}
}
