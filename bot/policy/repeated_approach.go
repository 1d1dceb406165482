package policy

import (
	"strings"

	"github.com/kljensen/snowball/english"

	"github.com/afk/afk/bot/text"
)

// stopWords do not distinguish one approach from another.
const stopWords = "again also anew another approach attempt basically better carefully correctly different differently ensure go going " +
	"just let ll make more new now plan please properly really simply still sure time try trying use used uses using via want way would"

var (
	wordPattern = text.NewLazyRegexp(`[\pL\pN\pM]+`)
	// Each character of a script without spaces counts as a word.
	unspacedScriptPattern = text.NewLazyRegexp(`[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]`)
	contrastWordPattern   = text.NewLazyRegexp(`(?i)\b(?:instead|rather|but|unlike|this time|except)\b`)
)

// IsRepeatedApproach reports whether approach restates failed, ignoring word order,
// inflection and stop words. Adding content or omitting much of it makes an approach new.
func IsRepeatedApproach(approach, failed string) bool {
	newStems, failedStems := extractStems(approach), extractStems(failed)
	shared := 0
	for stem := range newStems {
		if failedStems[stem] {
			shared++
		}
	}
	added := len(newStems) - shared
	switch {
	case shared*5 < len(failedStems)*3:
		return false
	case added == 0:
		return true
	case newStems["not"] != failedStems["not"], len(contrastWordPattern().FindAllString(approach, -1)) > len(contrastWordPattern().FindAllString(failed, -1)):
		return false
	}
	// One or two new words among many shared ones is a paraphrase.
	return added == 1 && shared >= 4 || added == 2 && shared >= 16
}

func extractStems(s string) map[string]bool {
	s = unspacedScriptPattern().ReplaceAllString(strings.ToLower(s), " $0 ")
	set := map[string]bool{}
	for _, w := range wordPattern().FindAllString(strings.NewReplacer("n't", " not", "n’t", " not").Replace(s), -1) {
		switch {
		case text.ContainsWord(w, "no not never without"):
			set["not"] = true
		case text.ContainsWord(w, "before after"):
			set[w] = true
		case !english.IsStopWord(w) && !text.ContainsWord(w, stopWords) && !contrastWordPattern().MatchString(w):
			set[english.Stem(w, true)] = true
		}
	}
	return set
}
