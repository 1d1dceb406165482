package model

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/afk/afk/bot/secrets"
)

func newTestValueSet() *secrets.ValueSet {
	values := new(secrets.ValueSet)
	values.Add("plain/value+1", `quo"te<d>value`, "-----BEGIN KEY-----\r\nfirstLINEofKEY01\r\nlastLINE==\r\n-----END KEY-----")
	return values
}

func TestRedactRequest(t *testing.T) {
	const signed = `{"messages":[{"content":[{"thinking":"plain/value+1"}]}], "input":[{"encrypted_content":"plain/value+1"}]}`
	for body, expected := range map[string]string{
		`{ "z" : "\u00e9", "a": ["K=plain/value+1\n", 1.0] }`:                   `{ "z" : "\u00e9", "a": ["K=***\n", 1.0] }`,
		`{"a":"pl\u0061in\/value+1","a":"quo\"te\u003cd>value"}`:                `{"a":"***","a":"***"}`,
		`{"output":"{\"text\":\"quo\\\"te<d>value\"}"}`:                         `{"output":"{\"text\":\"***\"}"}`,
		`{"a":"+-----BEGIN KEY-----\n+firstLINEofKEY01\nk.pem:3:lastLINE==\n"}`: `{"a":"+-----BEGIN KEY-----\n+***\nk.pem:3:***\n"}`,
		`{"messages":[{"content":[{"input":{"thinking":"plain/value+1"}}]}]}`:   `{"messages":[{"content":[{"input":{"thinking":"***"}}]}]}`,
		signed: signed,
	} {
		if got := redactRequest([]byte(body), newTestValueSet()); string(got) != expected {
			t.Errorf("redactRequest(%s) = %s; expected %s", body, got, expected)
		}
	}
}

func FuzzRedactRequestKeepsJSONValid(f *testing.F) {
	f.Add("a\\", "\"\xff")
	values := newTestValueSet()
	f.Fuzz(func(t *testing.T, before, after string) {
		body, _ := json.Marshal(map[string]string{"text": before + "plain/value+1" + after})
		if got := redactRequest(body, values); !json.Valid(got) || strings.Contains(string(got), "plain/value+1") {
			t.Errorf("redactRequest(%s) = %s; expected valid JSON without the value", body, got)
		}
	})
}

func BenchmarkRedactRequest(b *testing.B) {
	values := newTestValueSet()
	for i := range 100 {
		values.Add(fmt.Sprintf("%x-secret-value", i*7919))
	}
	message := `{"role":"user","content":"` + strings.Repeat(`func main() { print(\"hello\") }\n`, 8) + `plain/value+1"}`
	body := []byte(`{"messages":[` + strings.Repeat(message+",", 30<<10/len(message)) + message + `]}`)
	for b.Loop() {
		redactRequest(body, values)
	}
}
