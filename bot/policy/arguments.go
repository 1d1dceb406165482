package policy

import (
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

// parsedArgs holds a program's arguments, parsed with getopt conventions.
type parsedArgs struct {
	options  []commandOption
	operands []string
}

type commandOption struct{ name, value string }

// parseArgs accepts options at any position. valueOptions lists those that take a value.
func parseArgs(args []string, valueOptions string) parsedArgs {
	return parseGetopt(args, valueOptions, false)
}

// parseLeadingOptions stops at the first operand.
func parseLeadingOptions(args []string, valueOptions string) parsedArgs {
	return parseGetopt(args, valueOptions, true)
}

func parseGetopt(args []string, valueOptions string, stopAtOperand bool) (a parsedArgs) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		switch {
		case arg == "--":
			a.operands = append(a.operands, args[i+1:]...)
			return a
		case len(arg) > 1 && arg[0] == '-':
			if a.readOption(arg, valueOptions) && i+1 < len(args) {
				i++
				a.options[len(a.options)-1].value = args[i]
			}
		case stopAtOperand:
			a.operands = args[i:]
			return a
		default:
			a.operands = append(a.operands, arg)
		}
	}
	return a
}

// readOption parses --name[=value] or a cluster of short options, and reports whether the
// next argument is its value. In valueOptions, "-u?" means the value must be attached.
func (a *parsedArgs) readOption(arg, valueOptions string) (consumesNext bool) {
	if arg[1] == '-' {
		name, value, attached := strings.Cut(arg, "=")
		a.options = append(a.options, commandOption{name, value})
		return !attached && text.ContainsWord(name, valueOptions)
	}
	for i := 1; i < len(arg); i++ {
		name := "-" + arg[i:i+1]
		if text.ContainsWord(name, valueOptions) || text.ContainsWord(name+"?", valueOptions) {
			a.options = append(a.options, commandOption{name, arg[i+1:]})
			return i+1 == len(arg) && text.ContainsWord(name, valueOptions)
		}
		a.options = append(a.options, commandOption{name: name})
	}
	return false
}

func (a parsedArgs) hasOption(names string) bool { return len(a.listOptionValues(names)) > 0 }

func (a parsedArgs) listOptionValues(names string) (values []string) {
	for _, o := range a.options {
		if text.ContainsWord(o.name, names) {
			values = append(values, o.value)
		}
	}
	return values
}

// hasAbbreviatedOption reports whether an option is a prefix of name no shorter than shortest, as git allows.
func (a parsedArgs) hasAbbreviatedOption(name, shortest string) bool {
	return slices.ContainsFunc(a.options, func(o commandOption) bool {
		return strings.HasPrefix(name, o.name) && strings.HasPrefix(o.name, shortest)
	})
}

func (a parsedArgs) getOperand(i int) string {
	if i < len(a.operands) {
		return a.operands[i]
	}
	return ""
}

// listTrailingOperands returns the operands after the first.
func (a parsedArgs) listTrailingOperands() []string { return a.operands[min(1, len(a.operands)):] }
