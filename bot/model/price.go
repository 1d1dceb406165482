package model

import "strings"

// A tokenPrice is in USD per million tokens.
type tokenPrice struct{ input, cached, output float64 }

// fallbackPrice applies to unknown models. It is high, so that the budget is exhausted early rather than late.
var fallbackPrice = tokenPrice{15, 1.5, 75}

// modelPrices holds each family's highest list price. The first match applies.
var modelPrices = []struct {
	family, kind string
	tokenPrice
}{
	{"claude-3-opus", "", tokenPrice{15, 1.5, 75}},
	{"opus-4-0", "", tokenPrice{15, 1.5, 75}},
	{"opus-4-1", "", tokenPrice{15, 1.5, 75}},
	{"opus-4-2025", "", tokenPrice{15, 1.5, 75}},
	{"opus-5-5", "", tokenPrice{4, 0.2, 20}},
	{"opus-5-6", "", tokenPrice{4, 0.2, 20}},
	{"opus", "", tokenPrice{5, 0.5, 25}},
	{"fable", "", tokenPrice{10, 1, 50}},
	{"mythos", "", tokenPrice{10, 1, 50}},
	{"sonnet-5", "", tokenPrice{2, 0.2, 10}},
	{"sonnet", "", tokenPrice{3, 0.3, 15}},
	{"haiku-5", "", tokenPrice{0.5, 0.05, 2.5}},
	{"haiku", "", tokenPrice{1, 0.1, 5}},
	{"o1-pro", "", tokenPrice{150, 150, 600}},
	{"o3-pro", "", tokenPrice{20, 20, 80}},
	{"gpt-", "-pro", tokenPrice{30, 30, 180}},
	{"gpt-6.2", "-astra", tokenPrice{8, 0.4, 40}},
	{"gpt-6.3", "-astra", tokenPrice{8, 0.4, 40}},
	{"gpt-6", "-astra", tokenPrice{10, 1, 50}},
	{"gpt-6.1", "-sol", tokenPrice{2, 0.1, 10}},
	{"gpt-6", "-sol", tokenPrice{2, 0.2, 10}},
	{"gpt-6", "-luna", tokenPrice{0.1, 0.01, 0.5}},
	{"gpt-5", "-nano", tokenPrice{0.2, 0.02, 1.25}},
	{"gpt-5", "-mini", tokenPrice{0.75, 0.075, 4.5}},
	{"gpt-5.1", "", tokenPrice{1.25, 0.125, 10}},
	{"gpt-5.2", "", tokenPrice{1.75, 0.175, 14}},
	{"gpt-5.3", "", tokenPrice{1.75, 0.175, 14}},
	{"gpt-5.4", "", tokenPrice{2.5, 0.25, 15}},
	{"gpt-5.6", "-luna", tokenPrice{0.2, 0.02, 1.2}},
	{"gpt-5.6", "-terra", tokenPrice{2, 0.2, 12}},
	{"gpt-5.", "", tokenPrice{5, 0.5, 30}},
	{"gpt-5", "", tokenPrice{1.25, 0.125, 10}},
	{"gpt-4.1", "", tokenPrice{2, 0.5, 8}},
	{"gpt-4o", "", tokenPrice{2.5, 1.25, 10}},
}

// lookUpPrice returns the price of the first known model in models.
func lookUpPrice(used tokenCounts, models ...string) tokenPrice {
	for _, model := range models {
		model = strings.ToLower(model)
		for _, p := range modelPrices {
			if strings.Contains(model, p.family) && strings.Contains(model, p.kind) {
				return p.adjustForContextSize(model, used)
			}
		}
	}
	return fallbackPrice
}

// longContextTokens is the input size above which gpt-5.4 and later charge more for the whole request.
const longContextTokens = 272_000

func (p tokenPrice) adjustForContextSize(model string, t tokenCounts) tokenPrice {
	_, version, isGPT := strings.Cut(model, "gpt-")
	if isGPT && version >= "5.4" && t.input+t.cacheRead+t.cacheWrite > longContextTokens {
		return tokenPrice{2 * p.input, 2 * p.cached, 1.5 * p.output}
	}
	return p
}

// tokenCounts is the usage of one request. The fields are disjoint.
type tokenCounts struct{ input, cacheRead, cacheWrite, cacheWriteHour, output float64 }

func (p tokenPrice) computeCostUSD(t tokenCounts) float64 {
	return (p.input*(t.input+1.25*t.cacheWrite+2*t.cacheWriteHour) + p.cached*t.cacheRead + p.output*t.output) / 1e6
}
