package policy

import (
	"io"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// unknownValue is a placeholder for text that is known only at run time.
const unknownValue = "\ue000"

// expandFields performs shell expansion without globbing.
func (sh *shellAnalyzer) expandFields(words ...*syntax.Word) (fields []string) {
	for _, w := range words {
		expanded := []string{unknownValue}
		if isSafeToExpand(w) {
			if all, err := expand.Fields(sh.newExpandConfig(), w); err == nil {
				expanded = all
			}
		}
		fields = append(fields, expanded...)
	}
	return fields
}

func (sh *shellAnalyzer) expandLiteral(w *syntax.Word) string {
	if w == nil {
		return ""
	}
	if isSafeToExpand(w) {
		if s, err := expand.Literal(sh.newExpandConfig(), w); err == nil {
			return s
		}
	}
	return unknownValue
}

func (sh *shellAnalyzer) newExpandConfig() *expand.Config {
	return &expand.Config{
		Env:       expand.FuncEnviron(sh.lookupVariable),
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return unknownValue, nil },
		CmdSubst: func(w io.Writer, c *syntax.CmdSubst) error {
			out := unknownValue
			if len(c.Stmts) == 1 {
				out = sh.predictOutput(c.Stmts[0])
			}
			_, err := io.WriteString(w, out)
			return err
		},
	}
}

// lookupVariable returns a value for every name, which also prevents ~user from reading system files.
func (sh *shellAnalyzer) lookupVariable(name string) string {
	value, ok := sh.vars[name]
	if name == "PWD" {
		value, ok = sh.Cwd, true
	}
	if sh.cost += len(value); !ok || sh.cost > maxAnalysisCost {
		return unknownValue
	}
	return value
}

// isSafeToExpand reports whether w has no computed expansions and few brace alternatives.
func isSafeToExpand(w *syntax.Word) bool {
	const maxChoices = 8
	var literal strings.Builder
	for _, part := range w.Parts {
		if lit, ok := part.(*syntax.Lit); ok {
			literal.WriteString(lit.Value)
		}
	}
	safe := true
	syntax.Walk(w, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst:
			return false
		case *syntax.ArithmExp, *syntax.ExtGlob:
			safe = false
		case *syntax.ParamExp:
			safe = safe && !n.Excl && n.Index == nil && n.Slice == nil && n.Repl == nil && (n.Exp == nil || n.Exp.Op <= syntax.AssignUnsetOrNull)
		}
		return safe
	})
	_, braced, _ := strings.Cut(literal.String(), "{")
	return safe && !strings.Contains(braced, "..") && strings.Count(braced, ",")+strings.Count(braced, "{") <= maxChoices
}

func (sh *shellAnalyzer) assignVariables(assigns []*syntax.Assign) {
	for _, a := range assigns {
		if a.Name != nil && !a.Naked {
			value := sh.expandLiteral(a.Value)
			if a.Array != nil || a.Append {
				value = unknownValue
			}
			sh.vars[a.Name.Value] = value
		}
	}
}

// unsetVariables removes variables that were assigned for a single command.
func (sh *shellAnalyzer) unsetVariables(assigns []*syntax.Assign) {
	for _, a := range assigns {
		delete(sh.vars, a.Name.Value)
	}
	sh.vars["IFS"] = " \t\n"
	if _, ok := sh.vars["HOME"]; !ok {
		sh.vars["HOME"] = sh.Home
	}
}

// expandHereDocument returns the here-document or here-string of s.
func (sh *shellAnalyzer) expandHereDocument(s *syntax.Stmt) string {
	for _, r := range s.Redirs {
		switch {
		case r.Op == syntax.WordHdoc:
			return sh.expandLiteral(r.Word)
		case r.Hdoc != nil && isSafeToExpand(r.Hdoc):
			text, _ := expand.Document(sh.newExpandConfig(), r.Hdoc) // empty on an error
			return text
		}
	}
	return ""
}

// predictOutput returns the standard output of s if it is statically known, else unknownValue.
func (sh *shellAnalyzer) predictOutput(s *syntax.Stmt) string {
	if s == nil {
		return ""
	}
	c, ok := s.Cmd.(*syntax.CallExpr)
	if sh.cost += int(s.End().Offset() - s.Pos().Offset()); !ok || len(c.Args) == 0 || sh.cost > maxAnalysisCost {
		return unknownValue
	}
	switch name := c.Args[0].Lit(); name {
	case "echo", "printf", "which", "command":
		words := parseLeadingOptions(sh.expandFields(c.Args[1:]...), "").operands
		if name == "printf" && len(words) > 1 {
			words = words[1:]
		}
		return strings.ReplaceAll(strings.Join(words, " "), `\n`, "\n")
	case "pwd":
		return sh.Cwd
	case "cat":
		if text := sh.expandHereDocument(s); text != "" {
			return text
		}
	case "git":
		if c.Args[len(c.Args)-1].Lit() == "--show-toplevel" {
			return sh.Root
		}
	}
	return unknownValue
}

// quoteArgs shell-quotes args, each with a leading space.
func quoteArgs(args []string) string {
	var out strings.Builder
	for _, arg := range args {
		out.WriteString(" '" + strings.ReplaceAll(arg, "'", `'\''`) + "'")
	}
	return out.String()
}
