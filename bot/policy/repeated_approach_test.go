package policy

import "testing"

func FuzzIsRepeatedApproachIgnoresStopWords(f *testing.F) {
	for _, approach := range []string{"Don’t cache it, but retry", "請求書を直す", ""} {
		f.Add(approach)
	}
	f.Fuzz(func(t *testing.T, approach string) {
		if !IsRepeatedApproach("Just try again:\n"+approach, approach) {
			t.Errorf("IsRepeatedApproach(%q with stop words added) = false; expected true", approach)
		}
	})
}
