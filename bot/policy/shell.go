package policy

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/afk/afk/bot/text"
)

const (
	maxCommandBytes = 256 << 10 // twice Linux's limit for one argument
	maxNestingDepth = 32        // of commands that invoke commands
	maxAnalysisCost = 4 << 20   // bytes parsed and expanded per command
	statementCost   = 512       // cost charged per statement
)

var errCommandTooComplex = errors.New("this command is too long or too deeply nested to check. Split it up, and write files with your file tool")

// CheckShellCommand statically analyzes command. It rejects pushes (with AllowPush,
// only dangerous ones), bypassing git hooks, reading secret files, and removing
// the root or home directory.
//
// The check is advisory: it cannot inspect script files, programs, or state
// left by earlier commands.
func CheckShellCommand(command string, execution ExecutionContext) error {
	if len(command) > maxCommandBytes {
		return errCommandTooComplex
	}
	execution.Cwd, execution.Home = execution.resolvePath("."), cmp.Or(execution.Home, "/home/"+unknownValue)
	sh := shellAnalyzer{ExecutionContext: execution, vars: map[string]string{"HOME": execution.Home, "IFS": " \t\n"}, aliases: map[string]string{}}
	return sh.checkScript(command)
}

// shellAnalyzer holds the shell state known while analyzing a command from left to right.
type shellAnalyzer struct {
	ExecutionContext
	vars        map[string]string
	aliases     map[string]string // git aliases have the key "git NAME"
	depth, cost int
}

// simpleCommand is a command with expanded arguments.
type simpleCommand struct {
	args  []string
	stdin string // if statically known
}

var riskyCommandPattern = text.NewLazyRegexp(`(?s)\bgit\b.*\bpush\b|--no-verify|[\s/'"<]\.env\b|\ssecrets/|\brm\s+-`)

func (sh *shellAnalyzer) checkScript(source string) error {
	if sh.cost += len(source); sh.cost > maxAnalysisCost {
		return errCommandTooComplex
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	if err == nil {
		return sh.checkSyntaxTree(file)
	}
	// The parser has no distinct error type for its nesting limit.
	if parseErr, ok := errors.AsType[syntax.ParseError](err); ok && strings.HasPrefix(parseErr.Text, "nesting is deeper than") {
		return errCommandTooComplex
	}
	// The syntax may be valid in another shell, and a shell runs the lines before a syntax error.
	if riskyCommandPattern().MatchString(source) {
		return fmt.Errorf("this command cannot be checked (%w). Write it in plain bash", err)
	}
	return nil
}

func (sh *shellAnalyzer) checkSyntaxTree(root syntax.Node) (err error) {
	piped := map[*syntax.Stmt]*syntax.Stmt{}
	syntax.Walk(root, func(n syntax.Node) bool {
		if err != nil {
			return false
		}
		switch n := n.(type) {
		case *syntax.Subshell:
			err = sh.checkSubshell(n.Stmts)
			return false
		case *syntax.CmdSubst:
			err = sh.checkSubshell(n.Stmts)
			return false
		case *syntax.BinaryCmd:
			if n.Op == syntax.Pipe || n.Op == syntax.PipeAll {
				piped[n.Y] = n.X
			}
		case *syntax.DeclClause:
			sh.assignVariables(n.Args)
		case *syntax.WordIter:
			sh.bindLoopVariable(n)
		case *syntax.Stmt:
			err = sh.checkStatement(n, piped[n])
		}
		return err == nil
	})
	return err
}

func (sh *shellAnalyzer) checkSubshell(body []*syntax.Stmt) error {
	defer func(cwd string) { sh.Cwd = cwd }(sh.Cwd)
	return sh.withDepthLimit(func() error { return sh.checkSyntaxTree(&syntax.File{Stmts: body}) })
}

func (sh *shellAnalyzer) withDepthLimit(check func() error) error {
	sh.depth++
	defer func() { sh.depth-- }()
	if sh.depth > maxNestingDepth || sh.cost > maxAnalysisCost {
		return errCommandTooComplex
	}
	return check()
}

func (sh *shellAnalyzer) checkStatement(s, upstream *syntax.Stmt) error {
	if sh.cost += statementCost; sh.cost > maxAnalysisCost {
		return errCommandTooComplex
	}
	for _, r := range s.Redirs {
		if r.Op == syntax.RdrIn || r.Op == syntax.RdrInOut {
			if err := sh.checkFileReads(sh.expandFields(r.Word)); err != nil {
				return err
			}
		}
	}
	c, ok := s.Cmd.(*syntax.CallExpr)
	if !ok {
		return nil
	}
	args := sh.expandFields(c.Args...)
	sh.assignVariables(c.Assigns)
	if len(args) > 0 {
		defer sh.unsetVariables(c.Assigns)
	}
	return sh.checkCommand(simpleCommand{args, cmp.Or(sh.expandHereDocument(s), sh.predictOutput(upstream))})
}

// bindLoopVariable assigns the first item that is a secret file, or else the last item.
func (sh *shellAnalyzer) bindLoopVariable(loop *syntax.WordIter) {
	sh.vars[loop.Name.Value] = unknownValue
	for _, item := range sh.expandFields(loop.Items...) {
		if sh.vars[loop.Name.Value] = item; CheckFileRead(item, sh.ExecutionContext) != nil {
			return
		}
	}
}

func (sh *shellAnalyzer) checkCommand(c simpleCommand) error {
	if len(c.args) == 0 {
		return nil
	}
	sh.cost += len(c.args)
	return sh.withDepthLimit(func() error {
		if body, ok := sh.aliases[c.args[0]]; ok {
			delete(sh.aliases, c.args[0]) // an alias may use its own name
			defer func() { sh.aliases[c.args[0]] = body }()
			return sh.checkScript(body + quoteArgs(c.args[1:]))
		}
		return sh.checkProgram(strings.ToLower(path.Base(c.args[0])), simpleCommand{c.args[1:], c.stdin})
	})
}

func (sh *shellAnalyzer) checkProgram(name string, c simpleCommand) error {
	if valueOptions, ok := wrapperValueOptions[name]; ok {
		return sh.checkWrappedCommand(name, valueOptions, c)
	}
	switch name {
	case "git":
		return sh.checkGit(c.args)
	case "git-push", "git-send-pack":
		return sh.checkGit(append([]string{strings.TrimPrefix(name, "git-")}, c.args...))
	case "sh", "bash", "zsh", "dash", "ksh", "ash":
		return sh.checkChildShell(c)
	case "eval":
		return sh.checkScript(strings.Join(c.args, " "))
	case "trap":
		return sh.checkScript(parseArgs(c.args, "").getOperand(0))
	case "alias":
		for _, definition := range c.args {
			if name, body, ok := strings.Cut(definition, "="); ok {
				sh.aliases[name] = body
			}
		}
		return nil
	case "cd", "pushd", "popd":
		sh.changeDirectory(name, parseArgs(c.args, "").getOperand(0))
		return nil
	case "find":
		return sh.checkFindCommand(c.args)
	case "rm":
		if rm := parseArgs(c.args, ""); rm.hasOption("-r -R --recursive") {
			return sh.checkRecursiveRemove(rm.operands)
		}
		return nil
	}
	return sh.checkFileReads(listFilesRead(name, c))
}

func (sh *shellAnalyzer) changeDirectory(name, to string) {
	if name == "popd" || to == "-" {
		to = cmp.Or(sh.vars["OLDPWD"], unknownValue)
	}
	sh.vars["OLDPWD"] = sh.Cwd
	if sh.Cwd = sh.resolvePath(cmp.Or(to, sh.Home)); len(sh.Cwd) > maxPathBytes {
		sh.Cwd = "/" + unknownValue
	}
}

func (sh *shellAnalyzer) checkFileReads(files []string) error {
	for _, file := range files {
		if err := CheckFileRead(file, sh.ExecutionContext); err != nil {
			return err
		}
	}
	return nil
}

func (sh *shellAnalyzer) checkRecursiveRemove(files []string) error {
	for _, file := range files {
		target := sh.resolvePath(cmp.Or(file, unknownValue))
		if slices.Contains([]string{"*", "**", ".*"}, path.Base(target)) {
			target = path.Dir(target)
		}
		if target == "/" || strings.HasPrefix(path.Clean(sh.Home)+"/", target+"/") {
			return fmt.Errorf("removing %s would delete the home directory or the root file system. Specify the files to remove", file)
		}
	}
	return nil
}
