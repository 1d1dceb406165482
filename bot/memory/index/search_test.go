package index

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func applyIssueTemplate(title, body string) string {
	return title + `

### Is there an existing issue for this?
- [x] I have searched the existing issues and read the contributing guide

**Describe the bug**
` + body + `

### Environment
OS: macOS 14, Browser: Chrome, installed with Homebrew, latest stable release

### Additional context
_No response_`
}

func newJanuaryDate(n int) time.Time { return time.Date(2026, 1, n, 0, 0, 0, 0, time.UTC) }

func searchIDs(q Query, episodes ...Episode) string {
	return joinIDs(requireValue(requireValue(Open(storeEpisodes(episodes...))).Search(q)))
}

// generateUnrelatedEpisodes returns episodes that match no test query. app.js is a hot file.
func generateUnrelatedEpisodes() []Episode {
	episodes := generateEpisodes(300)
	for i := range 40 {
		episodes[i].Files = []string{"app.js"}
	}
	return episodes
}

func TestSearchReturnsFeedbackOnlyForSimilarTasks(t *testing.T) {
	forms := map[string]func(title, body string) string{
		"plain":    func(title, body string) string { return title + "\n" + body },
		"template": applyIssueTemplate,
		"CRLF": func(title, body string) string {
			return strings.ReplaceAll(applyIssueTemplate(title, body), "\n", "\r\n")
		},
	}
	for name, form := range forms {
		episodes := []Episode{
			{
				ID: "rounding", Files: []string{"billing/invoice.js", "app.js"}, Critique: "Sum in integer cents and round once, half to even.",
				Text: form("Fix invoice rounding", "The page should show 10.01 as the total, but it is off by a cent."),
			},
			{
				ID: "login", Files: []string{"auth/session.js", "app.js"}, Critique: "Renew the cookie before redirecting.",
				Text: form("Fix the login page error", "The page should not log users out when the session is renewed."),
			},
			{ID: "csv", Files: []string{"export.js"}, Text: form("[Bug]: CSV export should quote commas", "The file breaks in Excel.")},
		}
		for _, memory := range [][]Episode{episodes[:1], episodes[:2], episodes, append(generateUnrelatedEpisodes(), episodes...)} {
			for _, c := range []struct{ title, body, expected string }{
				{"Credit notes are rounded wrongly", "The page should show the same total as the invoice.", "rounding"},
				{"Tax is off by one cent", "Each line is rounded before the lines are summed.", "rounding"},
				{"Fix rounding of discounts", "", "rounding"},
				{"Fix the colour theme", "The page should be dark, but it is white.", ""},
				{"[Bug]: the page shows an error", "It should work.", ""},
				{"Chrome ignores the dark colour theme", "The page should follow the system.", ""},
				{"Search the contributing guide", "Additional context would help.", ""},
			} {
				if got := searchIDs(Query{Text: form(c.title, c.body)}, memory...); got != c.expected {
					t.Errorf("%s, %d episodes: Search(%q) = %q; expected %q", name, len(memory), c.title, got, c.expected)
				}
			}
		}
	}
}

func TestSearchMatchesIdentifiersPathsAndNonEnglishText(t *testing.T) {
	memory := []Episode{
		{ID: "date", Text: "parseHTTPDate loses the zone", Files: []string{"net/clock.go"}},
		{ID: "lesson", Text: "Speed up the nightly job\n" + generateEpisodes(1)[0].Text, Critique: "The migration takes a lock.", Review: "Use batches."},
		{ID: "japanese", Text: "請求書の端数を修正します"},
		{ID: "german", Text: "Überweisung schlägt fehl"},
	}
	for text, expected := range map[string]string{
		"parse_http_date": "date", "HTTP dates": "date", "clock": "date", "Drift\nSee net/clock.go:12": "date",
		"migrations": "lesson", "batch": "lesson", "端数がずれる": "japanese", "色を変更します": "", "ÜBERWEISUNG": "german",
		"": "", "the": "", "Drift\nA wall clock would do.": "",
	} {
		if got := searchIDs(Query{Text: text}, memory...); got != expected {
			t.Errorf("Search(%q) = %q; expected %q", text, got, expected)
		}
	}
}

func TestSearchRanksSameTaskFailuresFirst(t *testing.T) {
	memory := []Episode{
		{ID: "second", Task: "12", Outcome: "failed", Time: newJanuaryDate(2)},
		{ID: "third", Task: "12", Outcome: "failed", Time: newJanuaryDate(3)},
		{ID: "first", Task: "12", Outcome: "failed", Time: newJanuaryDate(1), Text: "Invoice rounding"},
		{ID: "like", Task: "7", Outcome: "merged", Text: "Invoice rounding"},
		{ID: "other", Task: "8", Outcome: "failed", Text: "Colour theme"},
		{ID: "keyless", Outcome: "failed"},
	}
	for expected, q := range map[string]Query{
		"third second first like": {Task: "12", Text: "Invoice rounding"},
		"third second":            {Task: "12", Text: "Invoice rounding", Limit: 2},
		"":                        {Text: "Login"},
	} {
		if got := searchIDs(q, memory...); got != expected {
			t.Errorf("Search(%+v) = %q; expected %q", q, got, expected)
		}
	}
}

func TestSearchLimitsResultsPerTask(t *testing.T) {
	memory := []Episode{{ID: "tax", Task: "2", Text: "Rounding of tax"}}
	for i := range 6 {
		memory = append(memory, Episode{ID: fmt.Sprint(i), Task: "1", Time: newJanuaryDate(i + 1), Text: "Invoice rounding"})
	}
	if got := searchIDs(Query{Text: "Invoice rounding"}, memory...); got != "5 4 tax" {
		t.Errorf("Search() = %q; expected 5 4 tax", got)
	}
}

func TestSearchBreaksTiesByFeedbackAndReward(t *testing.T) {
	const text = "Invoice rounding"
	got := searchIDs(Query{Text: text}, Episode{ID: "lesson", Text: text, Critique: "Use cents."}, Episode{ID: "merged", Text: text, Reward: 1}, Episode{ID: "bare", Text: text})
	if got != "lesson merged bare" {
		t.Errorf("Search() = %q; expected lesson merged bare", got)
	}
}

func TestSearchLinksEpisodesBySharedFileExceptHotFiles(t *testing.T) {
	memory := append(generateUnrelatedEpisodes(),
		Episode{ID: "like", Text: "Invoice rounding", Files: []string{"money.go", "app.js"}},
		Episode{ID: "linked", Text: "Yen have no decimals", Files: []string{"money.go"}})
	if got := searchIDs(Query{Text: "Rounding of discounts"}, memory...); got != "like linked" {
		t.Errorf("Search() = %q; expected like linked", got)
	}
}

func TestSearchDiversifiesResultsAcrossFiles(t *testing.T) {
	memory := generateUnrelatedEpisodes()
	for i, name := range []string{"b.go", "b.go", "a.go", "a.go", "a.go"} {
		memory = append(memory, Episode{ID: fmt.Sprint(name, i), Text: "Invoice rounding", Files: []string{name}})
	}
	if got := searchIDs(Query{Text: "Invoice rounding", Limit: 2}, memory...); got != "a.go4 b.go1" {
		t.Errorf("Search() = %q; expected a.go4 b.go1", got)
	}
}

func TestSearchDecaysWeightOfRepeatedFeedback(t *testing.T) {
	memory := generateUnrelatedEpisodes()
	for i := range 5 {
		memory = append(memory,
			Episode{ID: fmt.Sprint("lesson", i), Time: newJanuaryDate(14), Text: "Invoice rounding", Critique: "Use cents.", Files: []string{"a.go"}},
			Episode{ID: fmt.Sprint("other", i), Time: newJanuaryDate(14), Text: "Discount rounding", Files: []string{fmt.Sprint("b", i, ".go")}})
	}
	if got := searchIDs(Query{Text: "Rounding of refunds"}, memory...); !strings.HasPrefix(got, "lesson") || !strings.Contains(got, "other") {
		t.Errorf("Search() = %q; expected lesson* first, and an other* result", got)
	}
	memory = append(memory[:len(memory)-1], Episode{ID: "fileless", Time: newJanuaryDate(14), Text: "Refunds fail", Critique: "Ask the bank."})
	if got := searchIDs(Query{Text: "Rounding of refunds"}, memory...); !strings.Contains(got, "fileless") {
		t.Errorf("Search() = %q; expected it to contain fileless", got)
	}
}

func TestSearchPenalizesBroadChanges(t *testing.T) {
	broadChange := Episode{ID: "sweep", Time: newJanuaryDate(14), Text: "Reformat", Files: []string{"money.go", "tax.go"}}
	for i := range maxFilesPerEpisode {
		broadChange.Files = append(broadChange.Files, fmt.Sprint("part", i))
	}
	memory := append(generateUnrelatedEpisodes(), broadChange,
		Episode{ID: "money", Time: newJanuaryDate(14), Text: "Invoice rounding", Files: []string{"money.go"}},
		Episode{ID: "tax", Time: newJanuaryDate(14), Text: "VAT rounding", Files: []string{"tax.go"}})
	if got := searchIDs(Query{Text: "Rounding of discounts", Limit: 1}, memory...); got != "money" && got != "tax" {
		t.Errorf("Search() = %q; expected money or tax", got)
	}
}

func TestSearchAppliesDefaultAndMaximumLimit(t *testing.T) {
	var memory []Episode
	for i := range maxResultLimit + 1 {
		memory = append(memory, Episode{ID: fmt.Sprint(i), Text: "Invoice rounding"})
	}
	for k, expected := range map[int]int{-1: defaultResultLimit, 0: defaultResultLimit, 7: 7, 1 << 40: maxResultLimit} {
		if got := len(strings.Fields(searchIDs(Query{Text: "Invoice rounding", Limit: k}, memory...))); got != expected {
			t.Errorf("Search(Limit=%d) returned %d episodes; expected %d", k, got, expected)
		}
	}
}

func TestTokenizeTextSplitsIdentifiers(t *testing.T) {
	got := slices.Collect(tokenizeText("parseHTTPDate, __max_age URLs utf8 CSV形式 " + strings.Repeat("A", maxWordBytes+1)))
	if expected := "parse http date parsehttpdate max age maxage urls utf8 csv 形式"; strings.Join(got, " ") != expected {
		t.Errorf("tokenizeText() = %q; expected %q", got, expected)
	}
}

func FuzzSearch(f *testing.F) {
	f.Add("parseHTTPDate\n## 請求書\xff", "a/index.ts")
	f.Fuzz(func(t *testing.T, text, file string) {
		e := Episode{ID: "a", Task: "1", Outcome: "failed", Text: text, Files: []string{file}}
		m := requireValue(Open(storeEpisodes(e)))
		found := requireValue(m.Search(Query{Text: text, Task: "1"}))
		if joinIDs(found) != "a" || requireValue(m.Put(found...)) != nil {
			t.Errorf("Search() = %+v; expected episode a, and no change from storing it again", found)
		}
	})
}
