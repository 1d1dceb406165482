package options

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A valueParser parses an option's text into its field. Its errors complete the sentence "option NAME …".
type valueParser struct {
	kind         string
	isRepeatable bool
	choices      []string
	set          func(text string) error
}

func newTextParser(field *string) valueParser {
	return valueParser{kind: "text", set: func(text string) error { *field = text; return nil }}
}

// newValidatedTextParser stores the text even if it is invalid, so that a secret can still be masked.
func newValidatedTextParser(field *string, isValid func(string) bool, requirement string) valueParser {
	return valueParser{kind: "text", set: func(text string) error {
		*field = text
		if !isValid(text) {
			return errors.New(requirement)
		}
		return nil
	}}
}

func newWordParser(field *string) valueParser {
	return newValidatedTextParser(field, func(s string) bool { return !strings.ContainsFunc(s, unicode.IsSpace) }, "must not contain spaces or line breaks")
}

// withQuotesTrimmed strips the quotes that an env file or a shell leaves around a credential.
func withQuotesTrimmed(v valueParser) valueParser {
	set := v.set
	v.set = func(text string) error { return set(strings.Trim(text, " \t\r\n\"'\ufeff")) }
	return v
}

func newLabelParser(field *string) valueParser {
	return newValidatedTextParser(field, func(s string) bool { return !strings.ContainsAny(s, "\n,") }, "must be one label")
}

func newURLParser(field *string) valueParser {
	return newValidatedTextParser(field, func(s string) bool {
		u, err := url.Parse(s)
		return err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http")
	}, "must be a URL that starts with https://")
}

func newBranchParser(field *string) valueParser {
	parser := newValidatedTextParser(field, func(s string) bool { return !strings.ContainsAny(s, " \t\n~^:?*[\\") }, "must be a valid branch name")
	return valueParser{kind: "text", set: func(text string) error { return parser.set(strings.TrimPrefix(text, "refs/heads/")) }}
}

func newChoiceParser(field *string, choices ...string) valueParser {
	parser := newValidatedTextParser(field, func(s string) bool { return slices.Contains(choices, s) }, "must be one of "+strings.Join(choices, ", "))
	return valueParser{kind: "text", choices: choices, set: func(text string) error { return parser.set(strings.ToLower(text)) }}
}

func newBoolParser(field *bool) valueParser {
	return valueParser{kind: "bool", set: func(text string) error {
		word := strings.ToLower(text)
		if *field = slices.Contains([]string{"true", "yes", "on", "1"}, word); !*field && !slices.Contains([]string{"false", "no", "off", "0"}, word) {
			return errors.New("must be true or false")
		}
		return nil
	}}
}

// newOnOffParser also accepts true and false, to which some YAML parsers convert on and off.
func newOnOffParser(field *string) valueParser {
	return valueParser{kind: "text", set: func(text string) error {
		var on bool
		if newBoolParser(&on).set(text) != nil {
			return errors.New("must be on or off")
		}
		*field = "off"
		if on {
			*field = "on"
		}
		return nil
	}}
}

func newIntParser(field *int, minimum int) valueParser {
	return valueParser{kind: "number", set: func(text string) (err error) {
		if *field, err = strconv.Atoi(text); err != nil || *field < minimum {
			return fmt.Errorf("must be a whole number, at least %d", minimum)
		}
		return nil
	}}
}

func newUSDParser(field *float64) valueParser {
	return valueParser{kind: "dollars", set: func(text string) (err error) {
		if *field, err = strconv.ParseFloat(strings.TrimPrefix(text, "$"), 64); err != nil || !(*field > 0) || math.IsInf(*field, 0) {
			return errors.New("must be an amount above zero, such as 7.50")
		}
		return nil
	}}
}

func newDurationParser(field *time.Duration) valueParser {
	return valueParser{kind: "duration", set: func(text string) (err error) {
		if *field, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", ""))); err != nil || *field <= 0 {
			return errors.New("must be a duration with a unit, such as 90m or 2h")
		}
		return nil
	}}
}
