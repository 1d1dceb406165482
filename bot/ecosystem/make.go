package ecosystem

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

func init() {
	Register(Ecosystem{Name: "make", Order: 100, DetectProjects: (*Detector).detectMake})
}

// ListMakefileNames returns the names in GNU Make's search order.
func ListMakefileNames() []string { return []string{"GNUmakefile", "makefile", "Makefile"} }

// detectMake is the fallback for tests: a Makefile next to another ecosystem's tests
// usually wraps the same command, with dependencies that afk cannot detect.
func (d *Detector) detectMake() {
	for _, dir := range d.findProjectDirs(ListMakefileNames()...) {
		file := d.FindFirstFile(dir, ListMakefileNames()...)
		m := d.readMakefile(dir)
		target := m.FindTestTarget()
		// A Makefile next to CMakeLists.txt may build optional parts that CMake's defaults omit.
		isBesideCMake := d.HasFile(dir, "CMakeLists.txt") && !strings.Contains(d.ReadText(file), "cmake")
		runsTests := target != "" && !d.isDirTested(dir)
		if build := m.findBuildTarget(); build != "" && (runsTests && !m.dependsOn(target, build) || !runsTests && isBesideCMake) {
			d.addBuildCheck(dir, "make "+quoteShellWord(build))
		}
		switch {
		case target == "":
		case !runsTests:
			d.logDetection("not used: `make %s`, from %s; add it to the `verify` option if it runs additional checks", target, file)
		default:
			d.logDetection("Make, from %s", file)
			d.addTestCheck(dir, m.buildCommand(target))
		}
		if m.isUsableAsCheck("lint") {
			d.addStaticCheck(dir, m.buildCommand("lint"))
		}
	}
}

// buildCommand adds -B unless target is phony, so that a file with its name cannot make it "up to date".
func (m Makefile) buildCommand(target string) string {
	if slices.Contains(m.Rules[".PHONY"].prerequisites, target) {
		return "make " + target
	}
	return "make -B " + target
}

// findBuildTarget returns the default target, or "" if it is not usable as a check.
func (m Makefile) findBuildTarget() string {
	target := m.expandVariables(cmp.Or(strings.TrimSpace(m.variables[".DEFAULT_GOAL"]), m.firstTarget))
	if text.ContainsWord(target, "help usage list clean install run dev start up lint") {
		target = "all"
	}
	if !m.isUsableAsCheck(target) {
		return ""
	}
	return target
}

// dependsOn reports whether target is other, or has it as a direct prerequisite.
func (m Makefile) dependsOn(target, other string) bool {
	return m.Rules[target] == m.Rules[other] || slices.Contains(m.Rules[target].prerequisites, other)
}

// isUsableAsCheck reports whether target exists and neither rewrites source files, watches, installs nor deploys.
func (m Makefile) isUsableAsCheck(target string) bool {
	rule := m.Rules[target]
	if rule == nil || slices.Contains(rule.prerequisites, "install") {
		return false
	}
	return findSideEffect(m.BuildScript(target), func(c ShellCommand) (scripts []string) {
		if c.Args[0] == "make" {
			for _, arg := range c.Args[1:min(len(c.Args), maxCommands)] {
				scripts = append(scripts, m.BuildScript(arg))
			}
		}
		return scripts
	}) == effectNone
}

// isDirTested reports whether a check already runs the tests of dir or of an ancestor.
func (d *Detector) isDirTested(dir string) bool {
	return d.testedDirs[dir] || dir != "." && d.isDirTested(path.Dir(dir))
}

// A Makefile holds the rules and variables needed to find the commands of a target.
type Makefile struct {
	Rules       map[string]*makeRule
	variables   map[string]string
	firstTarget string
}

type makeRule struct{ prerequisites, recipe []string }

const maxExpansionBytes = 64 << 10 // bytes that variables may add to one line

var (
	makeVariablePattern  = text.NewLazyRegexp(`^(?:export\s+|override\s+)?([\w.]+)\s*(?::{1,3}|[?+!])?=\s*(.*)`)
	makeRulePattern      = text.NewLazyRegexp(`^([^\s:#=][^:#=]*)::?([^=;#]*)(?:;(.*)|#.*)?$`)
	makeReferencePattern = text.NewLazyRegexp(`\$\$|\$[({][\w.]+[)}]`)
)

func (f *FileIndex) readMakefile(dir string) Makefile {
	return ParseMakefile(f.ReadText(f.FindFirstFile(dir, ListMakefileNames()...)))
}

// ParseMakefile ignores the lines of source that it does not recognize.
func ParseMakefile(source string) Makefile {
	m := Makefile{Rules: map[string]*makeRule{".PHONY": {}}, variables: map[string]string{"MAKE": "make"}}
	current := &makeRule{}
	for line := range strings.SplitSeq(strings.ReplaceAll(source, "\\\n", " "), "\n") {
		if command, ok := strings.CutPrefix(line, "\t"); ok {
			current.recipe = append(current.recipe, command)
		} else if v := makeVariablePattern().FindStringSubmatch(line); v != nil {
			m.variables[v[1]] = v[2]
		} else if r := makeRulePattern().FindStringSubmatch(line); r != nil {
			targets := strings.Fields(r[1])
			if m.firstTarget == "" && len(targets) > 0 && !strings.HasPrefix(r[1], ".") && !strings.Contains(r[1], "%") {
				m.firstTarget = targets[0]
			}
			current = m.declareTargets(targets)
			current.prerequisites = append(current.prerequisites, strings.Fields(r[2])...)
			if r[3] != "" {
				current.recipe = append(current.recipe, r[3])
			}
		}
	}
	return m
}

// declareTargets returns the rule that targets share from this line on.
func (m Makefile) declareTargets(targets []string) *makeRule {
	shared := &makeRule{}
	for _, t := range targets {
		if m.Rules[t] != nil {
			shared = m.Rules[t]
		}
	}
	for _, t := range targets {
		m.Rules[t] = shared
	}
	return shared
}

// FindTestTarget returns the target that runs the tests, or "".
func (m Makefile) FindTestTarget() string {
	for _, target := range []string{"test", "tests", "check"} {
		if m.Rules[target] != nil {
			return target
		}
	}
	return ""
}

// BuildScript returns the shell commands of target and its prerequisites.
// It appends "|| true" to lines whose failure Make ignores.
func (m Makefile) BuildScript(target string) string {
	var script strings.Builder
	seen := map[*makeRule]bool{nil: true}
	for queue := []string{target}; len(queue) > 0 && script.Len() < maxFileBytes; queue = queue[1:] {
		r := m.Rules[queue[0]]
		if seen[r] {
			continue
		}
		seen[r] = true
		queue = append(queue, strings.Fields(m.expandVariables(strings.Join(r.prerequisites, " ")))...)
		for _, line := range r.recipe {
			if script.Len() >= maxFileBytes {
				break
			}
			command := strings.TrimLeft(line, "@+- \t")
			script.WriteString(strings.ReplaceAll(m.expandVariables(command), "$$", "$"))
			if strings.Contains(line[:len(line)-len(command)], "-") || m.Rules[".IGNORE"] != nil {
				script.WriteString(" || true")
			}
			script.WriteByte('\n')
		}
	}
	return script.String()
}

// expandVariables expands the variables that the Makefile defines, up to three levels deep.
func (m Makefile) expandVariables(s string) string {
	remainingBytes := maxExpansionBytes
	for range 3 {
		s = makeReferencePattern().ReplaceAllStringFunc(s, func(ref string) string {
			value, ok := m.variables[strings.Trim(ref, "$(){}")]
			if !ok || len(value) > remainingBytes {
				return ref
			}
			remainingBytes -= len(value)
			return value
		})
	}
	return s
}
