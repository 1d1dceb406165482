package policy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/afk/afk/bot/text"
)

// wrapperValueOptions maps each program that executes its operands to its options that take a value.
var wrapperValueOptions = map[string]string{
	"command": "", "builtin": "", "nohup": "", "setsid": "", "busybox": "", "unbuffer": "",
	"exec": "-a", "time": timeValueOptions, "stdbuf": timeValueOptions, "sudo": sudoValueOptions, "doas": sudoValueOptions,
	"nice": niceValueOptions, "ionice": niceValueOptions, "watch": niceValueOptions,
	"env": "-u -C -S --unset --chdir --split-string", "timeout": "-k -s --kill-after --signal", "flock": "-w -E --timeout",
	"xargs": "-a -d -E -I -L -n -P -s -i? --arg-file --delimiter --max-args --max-procs",
}

const (
	sudoValueOptions = "-u -g -h -p -C -D -R -T -U --user --group --chdir"
	niceValueOptions = "-n -c --adjustment --interval"
	timeValueOptions = "-f -i -o -e"
)

func (sh *shellAnalyzer) checkWrappedCommand(name, valueOptions string, c simpleCommand) error {
	a := parseLeadingOptions(c.args, valueOptions)
	c.args = a.operands
	switch name {
	case "command":
		if a.hasOption("-v -V") {
			return nil
		}
	case "timeout", "flock":
		if c.args = a.listTrailingOperands(); a.getOperand(1) == "-c" {
			return sh.checkChildShell(c)
		}
	case "watch":
		return sh.checkScript(strings.Join(c.args, " "))
	case "xargs":
		if err := sh.checkFileReads(a.listOptionValues("-a --arg-file")); err != nil {
			return err
		}
		c = simpleCommand{args: buildXargsCommand(a, c.stdin)}
	case "env", "sudo":
		return sh.checkEnvCommand(a, c)
	}
	return sh.checkCommand(c)
}

func (sh *shellAnalyzer) checkEnvCommand(a parsedArgs, c simpleCommand) error {
	defer func(cwd string) { sh.Cwd = cwd }(sh.Cwd)
	for _, dir := range a.listOptionValues("-C -D --chdir") {
		sh.changeDirectory("cd", dir)
	}
	for len(c.args) > 0 && (c.args[0] == "-" || strings.Contains(c.args[0], "=")) {
		name, value, _ := strings.Cut(c.args[0], "=")
		sh.vars[name], c.args = value, c.args[1:]
	}
	if split := cmp.Or(a.listOptionValues("-S --split-string")...); split != "" {
		return sh.checkScript(split + quoteArgs(c.args))
	}
	return sh.checkCommand(c)
}

// buildXargsCommand returns the command that xargs would run for stdin.
func buildXargsCommand(xargs parsedArgs, stdin string) []string {
	if placeholders := xargs.listOptionValues("-I -i"); len(placeholders) > 0 {
		return replacePlaceholder(xargs.operands, cmp.Or(placeholders[0], "{}"), strings.TrimSpace(stdin))
	}
	if len(xargs.operands) == 0 {
		return nil
	}
	return slices.Concat(xargs.operands, strings.Fields(stdin))
}

func replacePlaceholder(args []string, placeholder, value string) []string {
	const maxReplacements = 8
	if value == "" || len(value) > maxPathBytes {
		value = unknownValue
	}
	args = slices.Clone(args)
	for i, arg := range args {
		args[i] = strings.Replace(arg, placeholder, value, maxReplacements)
	}
	return args
}

func (sh *shellAnalyzer) checkChildShell(c simpleCommand) error {
	defer func(cwd string) { sh.Cwd = cwd }(sh.Cwd)
	a := parseArgs(c.args, "-o -O --rcfile --init-file")
	switch {
	case a.hasOption("-c"):
		for i, arg := range a.listTrailingOperands() {
			sh.vars[strconv.Itoa(i)] = arg
		}
		return sh.checkScript(a.getOperand(0))
	case len(a.operands) == 0 || a.hasOption("-s") || a.getOperand(0) == "-":
		return sh.checkScript(c.stdin)
	}
	return sh.checkFileReads(a.operands[:1])
}

// checkFindCommand checks the -delete, -exec, -execdir and -ok actions of find.
func (sh *shellAnalyzer) checkFindCommand(args []string) error {
	first := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") })
	if first < 0 {
		return nil
	}
	if args[first] == "-delete" {
		return sh.checkRecursiveRemove(args[:first])
	}
	found := unknownValue
	for i := first; i < len(args)-1; i++ {
		switch {
		case text.ContainsWord(args[i], "-name -iname") && (i == 0 || !text.ContainsWord(args[i-1], "! -not")):
			found = unknownValue + "/" + args[i+1]
		case text.ContainsWord(args[i], "-o -prune"):
			found = unknownValue
		case text.ContainsWord(args[i], "-exec -execdir -ok"):
			start := i + 1
			for i < len(args) && !text.ContainsWord(args[i], "; +") {
				i++
			}
			if err := sh.checkCommand(simpleCommand{args: replacePlaceholder(args[start:i], "{}", found)}); err != nil {
				return err
			}
		}
	}
	return nil
}
