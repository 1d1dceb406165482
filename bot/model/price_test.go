package model

import (
	"fmt"
	"testing"
)

func TestOpenAICostIncludesCacheWritesAndLongContext(t *testing.T) {
	for _, c := range []struct {
		model                string
		input, read, written int
		expected             float64
	}{
		{"gpt-6.1-sol", 250_000, 100_000, 100_000, 0.1 + 0.01 + 0.25 + 1},
		{"gpt-6-astra", 272_000, 0, 0, 2.72 + 5},
		{"gpt-6-astra", 300_000, 100_000, 100_000, 2*(1+0.1+1.25) + 1.5*5},
		{"gpt-6.3-astra", 200_000, 100_000, 0, 0.8 + 0.04 + 4},
		{"claude-opus-5-6", 200_000, 100_000, 0, 0.4 + 0.02 + 2},
		{"gpt-5.6-luna", 100_000, 0, 0, 0.02 + 0.12},
		{"gpt-5-codex", 300_000, 0, 0, 0.375 + 1},
	} {
		const response = `{"model":%q,"usage":{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d,"cache_write_tokens":%d},"output_tokens":1e5}}`
		if got := computeResponseCost(requestInfo{}, fmt.Sprintf(response, c.model, c.input, c.read, c.written)); !approxEqual(got, c.expected) {
			t.Errorf("cost of %+v = $%v; expected $%v", c, got, c.expected)
		}
	}
}
