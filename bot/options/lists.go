package options

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// splitList splits text at newlines and at commas outside glob braces.
// It strips YAML list syntax: dashes, brackets and quotes.
func splitList(text string) []string {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") && strings.Count(text, "[") == 1 {
		text = text[1 : len(text)-1]
	}
	var items []string
	depth, start := 0, 0
	for i, r := range text + "\n" {
		switch {
		case r == '{':
			depth++
		case r == '}':
			depth--
		case r == '\n' || r == ',' && depth <= 0:
			item := strings.TrimPrefix(strings.TrimSpace(text[start:i]), "- ")
			if item = strings.Trim(item, ` "'`); item != "" {
				items = append(items, item)
			}
			depth, start = 0, i+1
		}
	}
	return items
}

func newListParser(field *[]string) valueParser {
	return valueParser{kind: "list", isRepeatable: true, set: func(text string) error { *field = splitList(text); return nil }}
}

// newWordListParser parses a list whose items may also be separated by spaces.
func newWordListParser(addItem func(item string) error) valueParser {
	return valueParser{kind: "list", isRepeatable: true, set: func(text string) error {
		for item := range strings.FieldsSeq(strings.Join(splitList(text), " ")) {
			if err := addItem(item); err != nil {
				return err
			}
		}
		return nil
	}}
}

func newIntListParser(field *[]int, maximum int) valueParser {
	return newWordListParser(func(item string) error {
		n, err := strconv.Atoi(strings.TrimPrefix(item, "#"))
		if err != nil || n < 1 || n > maximum {
			return fmt.Errorf("must be a list of numbers from 1 to %d", maximum)
		}
		if !slices.Contains(*field, n) {
			*field = append(*field, n)
		}
		return nil
	})
}

func newNameListParser(field *[]string, normalize func(string) string) valueParser {
	return newWordListParser(func(item string) error {
		if name := normalize(item); name != "" {
			*field = append(*field, name)
		}
		return nil
	})
}

// normalizeBotLogin strips "[bot]" to match issues.Actor logins. normalizeLogin keeps it,
// because the bare name may belong to a user.
func normalizeBotLogin(input string) string {
	return strings.TrimSuffix(normalizeLogin(input), "[bot]")
}

func normalizeLogin(input string) string { return strings.TrimPrefix(strings.ToLower(input), "@") }

func newEnvNameListParser(field *[]string) valueParser {
	return newWordListParser(func(item string) error {
		if !syntax.ValidName(strings.TrimSuffix(item, "*")) {
			return errors.New("must be a list of variable names")
		}
		*field = append(*field, item)
		return nil
	})
}

// newCommandListParser parses one command per line, following the shell's line continuation rules.
func newCommandListParser(field *[]string) valueParser {
	return valueParser{kind: "command", isRepeatable: true, set: func(text string) error {
		script, err := syntax.NewParser().Parse(strings.NewReader(text), "")
		if err != nil {
			return fmt.Errorf("must be shell commands, one per line (%w)", err)
		}
		lines := strings.Split(text, "\n")
		var first, last uint
		for _, statement := range script.Stmts {
			if statement.Pos().Line() > last {
				first, *field = statement.Pos().Line(), append(*field, "")
			}
			syntax.Walk(statement, func(node syntax.Node) bool { // a here-document ends after its command
				if node != nil {
					last = min(max(last, node.End().Line()), uint(len(lines)))
				}
				return true
			})
			(*field)[len(*field)-1] = strings.TrimSpace(strings.Join(lines[first-1:last], "\n"))
		}
		return nil
	}}
}

func newAssignmentListParser(field *[]string) valueParser {
	return valueParser{kind: "list", set: func(text string) error {
		for i, line := range strings.Split(text, "\n") {
			if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
				continue
			}
			name, value, ok := strings.Cut(strings.TrimPrefix(line, "export "), "=")
			if name, value = strings.TrimSpace(name), strings.TrimSpace(value); !ok || !syntax.ValidName(name) {
				return fmt.Errorf("must be NAME=value lines; line %d is invalid", i+1)
			}
			if n := len(value); n > 1 && value[0] == value[n-1] && strings.ContainsAny(value[:1], `"'`) {
				value = value[1 : n-1]
			}
			*field = append(*field, name+"="+value)
		}
		return nil
	}}
}
