package model

import (
	"net/http"
	"strings"
	"testing"
)

func FuzzClassifyResponseReturnsOneLineWithoutKey(f *testing.F) {
	f.Add(uint16(401), `{"error":{"type":"authentication_error","message":"bad\nkey KEY"}}`)
	f.Add(uint16(429), `{"error":{"code":"insufficient_quota","type":"(KEY)"}}`)
	f.Add(uint16(502), "<html>KEY")
	m := &Model{Provider: Anthropic, Key: "dummy-7c1e9a4b2f"}
	f.Fuzz(func(t *testing.T, status uint16, body string) {
		providerErr := m.classifyResponse(&http.Response{StatusCode: int(status)}, []byte(strings.ReplaceAll(body, "KEY", m.Key)))
		if providerErr != nil && (strings.Contains(providerErr.Error(), m.Key) || strings.ContainsAny(providerErr.Error(), "\r\n")) {
			t.Errorf("classifyResponse(%d, %q) = %q; expected one line without the key", status, body, providerErr)
		}
	})
}
