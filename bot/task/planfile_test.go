package task

import "testing"

var planTitles = map[string]string{
	"# Port to C#\n\nNow.":              "Port to C#",
	"\n\n##  Fix   it ##\nNow.":         "Fix it",
	"Fix it\n======\nNow.":              "Fix it",
	"Greet Jose\u0301":                  "Greet José",
	"**Fix it**":                        "Fix it",
	"- [ ] Fix it\n- [ ] Test it":       "Fix it",
	"--- \nowner: me\n---\n# Fix it":    "Fix it",
	"---\n# Fix it":                     "Fix it",
	"<!-- a\ntemplate -->\n```\nFix it": "Fix it",
	"# 修复问候":                            "修复问候",
	"---\nowner: me\n---":               "PLAN.md",
}

func TestNewPlanFileExtractsTitle(t *testing.T) {
	for text, expected := range planTitles {
		if got := NewPlanFile("PLAN.md", text).Title; got != expected {
			t.Errorf("NewPlanFile(%q).Title = %q; expected %q", text, got, expected)
		}
	}
}

func FuzzPlanFileBranchRoundTrip(f *testing.F) {
	for text := range planTitles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		plan := NewPlanFile("PLAN.md", text)
		if key, _ := ParseBranchKey(plan.Key().BuildBranchName(plan.Title)); key != plan.Key() || plan.Title == "" {
			t.Errorf("NewPlanFile(%q) has title %q and key %q; expected a title, and a branch name that parses to the key", text, plan.Title, plan.Key())
		}
	})
}
