package ecosystem

import (
	"errors"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/afk/afk/bot/text"
)

// The parsers are recursive, so both limits also bound stack depth.
const (
	maxScriptBytes = 64 << 10
	maxBrackets    = 5000
)

// A ShellCommand is one simple command in a script.
type ShellCommand struct {
	Args []string
	// IsOutputCaptured indicates that the command is the program under test.
	IsOutputCaptured bool
	IsFailureIgnored bool
}

func countCharacters(s, characters string) (n int) {
	for _, c := range characters {
		n += strings.Count(s, string(c))
	}
	return n
}

func parseShell(script string) (*syntax.File, error) {
	if len(script) > maxScriptBytes || countCharacters(script, "({&|") > maxBrackets {
		return nil, errors.New("the script exceeds the size or nesting limit")
	}
	return syntax.NewParser().Parse(strings.NewReader(script), "")
}

// ParseCommands lists the commands in script. If script does not parse, as with
// some Makefile recipes, each line is treated as one command.
func ParseCommands(script string) []ShellCommand {
	var commands []ShellCommand
	file, err := parseShell(script)
	if err != nil {
		for line := range strings.Lines(script) {
			if args := strings.Fields(line); len(args) > 0 {
				commands = append(commands, ShellCommand{Args: args})
			}
		}
		return commands
	}
	exited := false
	for i, stmt := range file.Stmts {
		// In `jest; exit 0`, the second command determines the exit status.
		_, simple := stmt.Cmd.(*syntax.CallExpr)
		statusOverridden := simple && i+2 == len(file.Stmts) && stmt.Semicolon.IsValid() && alwaysSucceeds(file.Stmts[i+1]) && !strings.Contains(script, "set -e")
		commands = appendCommands(commands, stmt, ShellCommand{IsFailureIgnored: exited || statusOverridden})
		exited = exited || runsAnyProgram(stmt, "exit") && alwaysSucceeds(stmt)
	}
	return commands
}

func appendCommands(commands []ShellCommand, root syntax.Node, context ShellCommand) []ShellCommand {
	syntax.Walk(root, func(node syntax.Node) bool {
		inner := context
		switch n := node.(type) {
		case *syntax.CallExpr:
			if inner.Args = unquoteWords(n.Args); len(inner.Args) > 0 {
				commands = append(commands, inner)
			}
		case *syntax.CmdSubst, *syntax.ProcSubst:
			if !context.IsOutputCaptured {
				inner.IsOutputCaptured = true
				commands = appendCommands(commands, n, inner)
				return false
			}
		case *syntax.BinaryCmd:
			inner.IsFailureIgnored = inner.IsFailureIgnored || n.Op == syntax.OrStmt && alwaysSucceeds(n.Y)
			inner.IsOutputCaptured = inner.IsOutputCaptured || n.Op == syntax.Pipe && !runsAnyProgram(n.Y, "tee")
			commands = appendCommands(appendCommands(commands, n.X, inner), n.Y, context)
			return false
		}
		return true
	})
	return commands
}

func runsAnyProgram(stmt *syntax.Stmt, programs string) bool {
	c, ok := stmt.Cmd.(*syntax.CallExpr)
	return ok && len(c.Args) > 0 && text.ContainsWord(c.Args[0].Lit(), programs)
}

func alwaysSucceeds(stmt *syntax.Stmt) bool {
	return runsAnyProgram(stmt, "true : echo printf") || runsAnyProgram(stmt, "exit") && slices.Contains(unquoteWords(stmt.Cmd.(*syntax.CallExpr).Args), "0")
}

// unquoteWords removes quotes and replaces each expansion with $.
func unquoteWords(args []*syntax.Word) []string {
	list := make([]string, len(args))
	for i, arg := range args {
		list[i] = joinLiteralParts(arg.Parts)
	}
	return list
}

func joinLiteralParts(parts []syntax.WordPart) string {
	var s strings.Builder
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			s.WriteString(p.Value)
		case *syntax.SglQuoted:
			s.WriteString(p.Value)
		case *syntax.DblQuoted:
			s.WriteString(joinLiteralParts(p.Parts))
		default:
			s.WriteByte('$')
		}
	}
	return s.String()
}

// IsNoOp reports whether the command cannot test anything.
func (c ShellCommand) IsNoOp() bool {
	return text.ContainsWord(path.Base(c.Args[0]), "true : echo printf exit set cd sleep")
}

// isNoOpScript reports whether script cannot test anything, like npm's
// placeholder `echo "Error: no test specified" && exit 1`.
func isNoOpScript(script string) bool {
	return !strings.Contains(script, "[[") && !slices.ContainsFunc(ParseCommands(script), func(c ShellCommand) bool { return !c.IsNoOp() })
}

var shellSafeWordPattern = text.NewLazyRegexp(`^[\w./@+-]+$`)

func quoteShellWord(word string) string {
	if shellSafeWordPattern().MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// A sideEffect is something that a script does besides checking, in ascending order of severity.
type sideEffect int

const (
	effectNone sideEffect = iota
	effectWrite
	effectWatch
	effectDeploy
)

var (
	deployPattern    = text.NewLazyRegexp(`(^| )(deploy|publish|(git|docker) push|twine upload|semantic-release|release-it|gh-pages|vercel|netlify|rsync|scp|kubectl)(:\S+)?( |$)`)
	watchPattern     = text.NewLazyRegexp(`(^| )((--)?watch(All)?(=true)?|nodemon|(tsc|rollup|webpack|babel|mocha|vitest|sass)( .*)? -c?w|webpack(-dev-server| serve)|(vite|next) dev)( |$)`)
	writeFlagPattern = text.NewLazyRegexp(` (--(fix|write|apply(-unsafe)?|auto-?correct(-all)?|in-place)(=true)?)( |$)|\b(prettier|gofmt|gofumpt|goimports|shfmt)( .*)? -w( |$)|` +
		`\b(clang-format|sed|yapf|autopep8)( .*)? -i( |$)|\brubocop( .*)? -[aA]( |$)`)
	// These rewrite files unless a flag prevents it.
	formatterPattern = text.NewLazyRegexp(`(^|[ /])(black|isort|phpcbf|ruff format|(cargo|go|deno|dprint|terraform|golangci-lint) fmt|go mod tidy|php-cs-fixer fix)( |$)`)
	dryRunPattern    = text.NewLazyRegexp(` --?(check|diff|dry-run)\b`)
)

// findSideEffect returns the most severe side effect of script. If listReferenced
// is not nil, it returns the other scripts that a command runs, which count too.
func findSideEffect(script string, listReferenced func(ShellCommand) []string) (effect sideEffect) {
	seen := map[string]bool{script: true}
	for queue := []string{script}; len(queue) > 0; queue = queue[1:] {
		for _, c := range ParseCommands(queue[0]) {
			effect = max(effect, c.getSideEffect())
			if listReferenced == nil || c.IsNoOp() {
				continue
			}
			for _, referenced := range listReferenced(c) {
				if !seen[referenced] && len(seen) < maxCommands {
					seen[referenced] = true
					queue = append(queue, referenced)
				}
			}
		}
	}
	return effect
}

func (c ShellCommand) getSideEffect() sideEffect {
	switch line := strings.Join(c.Args, " "); {
	case c.IsNoOp():
	case deployPattern().MatchString(line):
		return effectDeploy
	case watchPattern().MatchString(strings.ReplaceAll(line, "--watch false", "")):
		return effectWatch
	case writeFlagPattern().MatchString(line), formatterPattern().MatchString(line) && !dryRunPattern().MatchString(line):
		return effectWrite
	}
	return effectNone
}
