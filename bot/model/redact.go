package model

import (
	"bytes"
	"encoding/json/jsontext"

	"github.com/afk/afk/bot/secrets"
	"github.com/afk/afk/bot/text"
)

// signedFieldPattern matches the JSON pointers of reasoning that the provider wrote, and rejects if modified.
var signedFieldPattern = text.NewLazyRegexp(`^/(?:messages/\d+/content/\d+/(?:thinking|signature|data)|input/\d+/encrypted_content)$`)

// redactRequest returns body, which is valid JSON, without the values in its strings. It
// preserves all other bytes and is deterministic, so the provider's prompt cache still matches.
func redactRequest(body []byte, values *secrets.ValueSet) []byte {
	if values.IsEmpty() {
		return body
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var redactedBody []byte
	copiedBytes := 0
	for decoder.PeekKind() != 0 {
		if decoder.PeekKind() != '"' {
			_, _ = decoder.ReadToken() // after an error, PeekKind returns 0
			continue
		}
		quoted, _ := decoder.ReadValue()
		unquoted, _ := jsontext.AppendUnquote(nil, quoted) // invalid UTF-8 is replaced
		redacted := values.Redact(string(unquoted))
		if redacted == string(unquoted) || signedFieldPattern().MatchString(string(decoder.StackPointer())) {
			continue
		}
		end := int(decoder.InputOffset())
		redactedBody, _ = jsontext.AppendQuote(append(redactedBody, body[copiedBytes:end-len(quoted)]...), redacted)
		copiedBytes = end
	}
	if copiedBytes == 0 {
		return body
	}
	return append(redactedBody, body[copiedBytes:]...)
}
