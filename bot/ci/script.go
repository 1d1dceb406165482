package ci

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/afk/afk/bot/text"
)

// analysis describes what a script does, including the scripts that it calls.
type analysis struct {
	kind           Kind   // "" if it only calls utilities
	reason         string // why it must not run
	systemInstall  string // the apt commands that were removed from it
	programs       []string
	variables      map[string]bool // that it reads
	installers     map[string]bool // that need an unprivileged destination or a cache: go, npm, pip, bundle
	hasEffect      bool            // it does more than print
	hasPipe        bool
	hasInstall     bool
	downloads      bool
	configures     bool // it configures a native build tree
	mutates        bool // it edits tracked files or replaces the project's dependencies
	hadRootCommand bool // sudo commands other than apt were removed from it
	hasUnknownCall bool // it calls a program of no recognized kind

	installsToolchain bool // with a version manager that is a function of the runner's login shell
}

func (a analysis) isPlumbing() bool {
	return a.reason == "" && (!a.hasEffect || a.installsToolchain && (a.kind == "" || a.kind == KindSetup))
}

// addKind keeps the most significant kind.
func (a *analysis) addKind(kind Kind) {
	order := []Kind{"", KindSetup, KindBuild, KindStatic, KindTest}
	a.hasEffect = true
	if slices.Index(order, kind) > slices.Index(order, a.kind) {
		a.kind = kind
	}
}

func (a *analysis) addReason(reason string) {
	if a.reason == "" || reason == reasonPublishes {
		a.reason = reason
	}
}

// analyzer walks a script. Nested scripts get a copy with a greater depth.
type analyzer struct {
	reader    *reader
	result    *analysis
	visited   map[string]bool
	directory string
	depth     int
}

// analyzeStep returns the analysis of step, and its script without the statements that need root.
func (r *reader) analyzeStep(step plannedStep) (analysis, string) {
	result := analysis{variables: map[string]bool{}, installers: map[string]bool{}}
	shell, _, _ := strings.Cut(cmp.Or(step.shell, "bash"), " ")
	if !text.ContainsWord(path.Base(shell), "bash sh") {
		result.reason = "its shell, " + shell + ", is not supported"
		return result, step.script
	}
	file, err := parseScript(step.script)
	if err != nil {
		result.reason = "its script cannot be parsed"
		return result, step.script
	}
	script := step.script
	for i, statement := range slices.Backward(file.Stmts) {
		start, end := statement.Pos().Offset(), statement.End().Offset()
		switch {
		case statement.Background && i == len(file.Stmts)-1:
			result.reason = "it leaves a background process for later steps"
		case strings.Contains(step.script[start:min(int(end), len(step.script))], "<<") || int(end) > len(script):
			// A here-document extends past its statement.
		case isSystemInstall(statement):
			result.systemInstall = strings.TrimSpace(script[start:end] + "\n" + result.systemInstall)
			script = script[:start] + script[end:]
		case needsRoot(statement):
			result.hadRootCommand = true
			script = script[:start] + script[end:]
		}
	}
	a := analyzer{reader: r, result: &result, directory: step.directory, visited: map[string]bool{}}
	a.analyzeScript(script)
	if result.kind == KindBuild && !result.configures && getKindOfName(step.name) == KindStatic {
		result.kind = KindStatic
	}
	if result.hasInstall && result.kind != KindTest && setupName().MatchString(step.name) && step.name != step.script {
		result.kind = KindSetup // its other commands only select what to install
	}
	return result, strings.TrimSpace(script)
}

func parseScript(script string) (*syntax.File, error) {
	return syntax.NewParser().Parse(strings.NewReader(script), "")
}

// needsRoot reports whether statement starts with sudo or pipes into it.
func needsRoot(statement *syntax.Stmt) bool {
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		return needsRoot(command.X) || command.Op == syntax.Pipe && needsRoot(command.Y)
	case *syntax.CallExpr:
		return len(command.Args) > 0 && command.Args[0].Lit() == "sudo"
	}
	return false
}

func isSystemInstall(statement *syntax.Stmt) bool {
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		return isSystemInstall(command.X) && isSystemInstall(command.Y)
	case *syntax.CallExpr:
		words := unwrapCommand(getWords(command))
		return len(words) > 0 && text.ContainsWord(words[0], "apt apt-get add-apt-repository apt-add-repository")
	}
	return false
}

func (a analyzer) analyzeScript(script string) {
	file, err := parseScript(script)
	if err != nil {
		// A Make recipe, for example, need not be valid shell before expansion.
		for line := range strings.Lines(script) {
			a.analyzeCall(strings.Fields(line))
		}
		return
	}
	functions := map[string]bool{}
	var conditionalEnd uint
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			if node.Name != nil {
				functions[node.Name.Value] = true
			}
		case *syntax.IfClause, *syntax.CaseClause:
			conditionalEnd = max(conditionalEnd, node.End().Offset())
		case *syntax.BinaryCmd:
			a.result.hasPipe = a.result.hasPipe || a.depth == 0 && (node.Op == syntax.Pipe || node.Op == syntax.PipeAll)
		case *syntax.ParamExp:
			if node.Param != nil {
				a.result.variables[node.Param.Value] = true
			}
		case *syntax.TestClause:
			a.result.hasEffect = true
		case *syntax.Redirect:
			if target := getLiteral(node.Word); node.Op != syntax.DplOut && target != "/dev/null" && target != "$GITHUB_STEP_SUMMARY" {
				a.result.hasEffect = true
			}
		case *syntax.CallExpr:
			words := getWords(node)
			if len(words) > 1 && words[0] == "cd" {
				a.directory = path.Join(a.directory, words[1])
			}
			if len(words) > 0 && !functions[words[0]] {
				a.analyzeCall(words)
				if a.depth == 0 && node.Pos().Offset() >= conditionalEnd {
					a.addProgram(unwrapCommand(words))
				}
			}
		}
		return true
	})
}

func (a analyzer) addProgram(words []string) {
	if len(words) > 0 && words[0] != "" && !strings.ContainsAny(words[0], "/$@") && !isUtility(words[0]) && !slices.Contains(a.result.programs, words[0]) {
		a.result.programs = append(a.result.programs, words[0])
	}
}

func getWords(call *syntax.CallExpr) []string {
	var words []string
	for _, word := range call.Args {
		words = append(words, getLiteral(word))
	}
	return words
}

// getLiteral returns word without quotes. A variable is $NAME, and any other expansion is $.
func getLiteral(word *syntax.Word) string {
	var literal strings.Builder
	syntax.Walk(word, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Word, *syntax.DblQuoted:
			return true
		case *syntax.Lit:
			literal.WriteString(strings.TrimPrefix(node.Value, `\`))
		case *syntax.SglQuoted:
			literal.WriteString(node.Value)
		case *syntax.ParamExp:
			if node.Param != nil {
				literal.WriteString("$" + node.Param.Value)
			}
		case *syntax.CmdSubst:
			literal.WriteString("$")
		}
		return false
	})
	return literal.String()
}

// followScript analyzes a script that the current one calls. key identifies it, to end recursion.
func (a analyzer) followScript(key, script string) {
	if key = a.directory + "\x00" + key; a.visited[key] || script == "" {
		return
	}
	a.visited[key] = true
	if a.depth++; a.depth > maxDepth || !a.reader.consumeBudget() {
		a.result.addReason("its scripts are nested too deeply to classify")
		return
	}
	a.analyzeScript(script)
}

// followFile analyzes name if it is a shell script in the repository.
func (a analyzer) followFile(name string) {
	if a.reader.budget < 0 {
		return
	}
	file := path.Join(a.directory, name)
	for _, root := range []string{workspaceValue + "/", "$GITHUB_WORKSPACE/"} {
		if relative, ok := strings.CutPrefix(name, root); ok {
			file = path.Clean(relative)
		}
	}
	if text.ContainsWord(path.Base(file), "gradlew mvnw configure") {
		return // generated scripts
	}
	content, _ := a.reader.readFile(file)
	if firstLine, _, _ := strings.Cut(content, "\n"); path.Ext(file) == ".sh" || strings.HasPrefix(firstLine, "#!") && strings.Contains(firstLine, "sh") {
		a.followScript(file, content)
	}
}

// followPackageScripts analyzes the scripts of a package.json or composer.json that match pattern.
func (a analyzer) followPackageScripts(manifest, pattern string) {
	if !a.reader.consumeBudget() {
		return
	}
	content, _ := a.reader.readFile(path.Join(a.directory, manifest))
	var parsed struct{ Scripts map[string]any }
	if json.Unmarshal([]byte(content), &parsed) != nil {
		return
	}
	for _, name := range sortKeys(parsed.Scripts) {
		if !text.MatchesAny(name, []string{pattern, "pre" + pattern, "post" + pattern}) {
			continue
		}
		lines, ok := parsed.Scripts[name].([]any)
		if !ok {
			lines = []any{parsed.Scripts[name]}
		}
		for _, line := range lines {
			script, _ := line.(string)
			if reference, ok := strings.CutPrefix(script, "@"); ok {
				script = "composer " + reference
			}
			a.followScript(script, script)
		}
	}
}

var makeRule = text.NewLazyRegexp(`(?m)^([^\s:=#][^:=#\n]*)::?((?:[^=\n].*)?)\n((?:(?:\t.*|#.*|)\n)*)`)

// followMakeTarget analyzes the recipe and prerequisites of target; "" is the default target.
func (a analyzer) followMakeTarget(target string) {
	if !a.reader.consumeBudget() {
		return
	}
	file := path.Join(a.directory, "Makefile")
	rules, ok := a.reader.makeRules[file]
	if !ok {
		content, _ := a.reader.readFile(file)
		rules = makeRule().FindAllStringSubmatch(strings.ReplaceAll(content, "\\\n", " ")+"\n", -1)
		a.reader.makeRules[file] = rules
	}
	toShell := strings.NewReplacer("\n\t@", "\n", "\n\t-", "\n", "$$", "$", "$(MAKE)", "make", "$(GO)", "go", "$(", "$(: ")
	for _, rule := range rules {
		if !strings.Contains(rule[1], target) {
			continue
		}
		targets := strings.Fields(rule[1])
		if target == "" && rule[1][0] != '.' && len(targets) > 0 {
			target = targets[0]
		}
		if !slices.Contains(targets, target) {
			continue
		}
		prerequisites, _, _ := strings.Cut(rule[2], "#")
		script := toShell.Replace("\n" + rule[3])
		for _, prerequisite := range strings.Fields(prerequisites) {
			if !strings.ContainsAny(prerequisite, "$|()") {
				script += "\nmake " + quoteLiteral(prerequisite)
			}
		}
		a.followScript("make "+target, script)
	}
}
