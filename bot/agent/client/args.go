package client

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"github.com/afk/afk/bot/agent/rpc"
)

// parseArgs sets flags from args and returns the positional arguments. Unlike pflag's
// parser, it accepts what models type: text may begin with a dash, and a
// repeatable flag may be followed by several values. The value "-" is read from
// stdin, because the kernel rejects an argument over 128 KiB.
func parseArgs(flags *pflag.FlagSet, args []string, takesText bool, stdin io.Reader) ([]string, error) {
	p := argParser{flags: flags, remainingArgs: args, takesText: takesText, stdin: stdin}
	for len(p.remainingArgs) > 0 {
		if err := p.parseNextArg(); err != nil {
			return nil, err
		}
	}
	if len(p.positionalArgs) > 1 && p.unknownFlag != "" {
		return nil, fmt.Errorf("unknown flag %s; if it is part of the text, quote the whole text", p.unknownFlag)
	}
	return p.positionalArgs, nil
}

type argParser struct {
	flags         *pflag.FlagSet
	remainingArgs []string
	takesText     bool
	stdin         io.Reader // nil once read

	positionalArgs []string
	lastFlag       *pflag.Flag
	unknownFlag    string // a positional argument that may be a misspelled flag
	flagsEnded     bool   // after "--"
}

func (p *argParser) popArg() string {
	arg := p.remainingArgs[0]
	p.remainingArgs = p.remainingArgs[1:]
	return arg
}

func (p *argParser) parseNextArg() error {
	arg := p.popArg()
	flag, value, hasValue := p.lookupFlag(arg)
	switch {
	case p.flagsEnded:
		return p.parsePositionalArg(arg)
	case arg == "--":
		p.flagsEnded = true
		return nil
	case arg == "--help" || arg == "-h":
		return p.flags.Set("help", "true")
	case flag == nil && strings.HasPrefix(arg, "--") && !strings.ContainsAny(arg, " \t\n"):
		if !p.takesText {
			return fmt.Errorf("unknown flag %s", arg)
		}
		p.unknownFlag = arg
		return p.parsePositionalArg(arg)
	case flag == nil:
		return p.parsePositionalArg(arg)
	case hasValue:
		return p.setFlag(flag, value)
	case len(p.remainingArgs) == 0 || p.isFlag(p.remainingArgs[0]):
		return fmt.Errorf("%s needs a value", arg)
	}
	return p.setFlag(flag, p.popArg())
}

func (p *argParser) lookupFlag(arg string) (flag *pflag.Flag, value string, hasValue bool) {
	name, ok := strings.CutPrefix(arg, "--")
	if !ok {
		return nil, "", false
	}
	name, value, hasValue = strings.Cut(name, "=")
	return p.flags.Lookup(name), value, hasValue
}

// isFlag reports whether arg is a declared flag, to detect the missing value in `--summary --title T`.
func (p *argParser) isFlag(arg string) bool {
	flag, _, hasValue := p.lookupFlag(arg)
	return flag != nil && !hasValue && flag.Name != "help"
}

func (p *argParser) parsePositionalArg(arg string) error {
	switch {
	case p.takesText:
		arg, err := p.expandStdinArg(arg)
		p.positionalArgs = append(p.positionalArgs, arg)
		return err
	case p.lastFlag != nil && p.lastFlag.Value.Type() == "stringArray":
		return p.setFlag(p.lastFlag, arg)
	}
	return fmt.Errorf("%.40q belongs to no flag; quote text that has spaces", arg)
}

func (p *argParser) setFlag(flag *pflag.Flag, value string) error {
	value, err := p.expandStdinArg(value)
	if err != nil {
		return err
	}
	if flag.Changed && flag.Value.Type() == "string" { // a repeated flag such as --remaining appends
		value = flag.Value.String() + "\n" + value
	}
	p.lastFlag = flag
	return p.flags.Set(flag.Name, value)
}

func (p *argParser) expandStdinArg(value string) (string, error) {
	if value != "-" {
		return value, nil
	}
	if p.stdin == nil {
		return "", errors.New("only one text can come from standard input")
	}
	stdin := p.stdin
	p.stdin = nil
	content, err := io.ReadAll(io.LimitReader(stdin, 2*rpc.MaxSummaryBytes)) // Call.Normalize does the truncation
	return string(content), err
}
