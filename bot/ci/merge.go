package ci

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/afk/afk/bot/text"
)

const maxNameBytes = 60

var (
	secondaryJob    = text.NewLazyRegexp(`(?i)cover|[sx]ample|alternat|extern|integration|e2e|\bdocs?\b|compat|downstream|release|perf`)
	plainInstall    = text.NewLazyRegexp(`^((npm|pnpm|yarn|bun) (ci|i|install)|yarn|go mod download|cargo fetch|(bundle|composer|poetry) install|uv sync|dotnet restore)( --(frozen-lockfile|immutable|frozen|locked|no-interaction|no-progress|no-audit|no-fund|prefer-dist|prefer-offline))*$`)
	preparationName = text.NewLazyRegexp(`^(Switch|Prepare|Patch|Set|Setup|Enable|Disable|Configure) `)
	builtPackage    = text.NewLazyRegexp(`dist/|\.whl|\.tgz|\.gem\b`)
)

// merger combines jobs so that they can share one checkout.
type merger struct {
	plan         Plan
	names        map[string]int
	owners       map[string]string // the job that runs a check, by directory and script
	configuredBy string
}

func mergeCandidates(candidates []*candidate) Plan {
	m := merger{names: map[string]int{}, owners: map[string]string{}}
	for _, c := range slices.SortedStableFunc(slices.Values(candidates), func(a, b *candidate) int { return cmp.Compare(a.getRank(), b.getRank()) }) {
		if reason := cmp.Or(c.reason, m.findConflict(c)); reason != "" {
			m.plan.Deferred = append(m.plan.Deferred, DeferredStep{Job: c.name, Reason: reason})
		} else if len(c.steps) > 0 {
			m.addJob(c)
		}
	}
	return m.plan
}

// getRank is lowest for the primary job, which wins conflicts.
func (c *candidate) getRank() int {
	rank := 0
	if variantWord().MatchString(c.name) || secondaryJob().MatchString(c.name) {
		rank += 4
	}
	if !slices.ContainsFunc(c.steps, func(step plannedStep) bool { return step.analysis.kind == KindTest }) {
		rank += 2
	}
	if slices.ContainsFunc(c.steps, func(step plannedStep) bool { return step.analysis.mutates }) {
		rank++
	}
	return rank
}

func (s plannedStep) isCheck() bool { return s.analysis.kind != "" && s.analysis.kind != KindSetup }

func (s plannedStep) getKey() string { return s.directory + "\x00" + s.script }

// findConflict returns why c cannot join the jobs that are already planned, or "".
func (m *merger) findConflict(c *candidate) string {
	var owner string
	var hasNewCheck, hasNewTest, repeatsTest bool
	for _, step := range c.steps {
		previous, isTest := m.owners[step.getKey()], step.analysis.kind == KindTest
		switch {
		case step.analysis.mutates && len(m.plan.Jobs) > 0:
			return "it changes files or dependency versions in the checkout that the jobs share"
		case step.analysis.configures && m.configuredBy != "":
			return "it reconfigures the build of " + m.configuredBy
		case step.isCheck() && previous != "":
			owner, repeatsTest = previous, repeatsTest || isTest
		case step.analysis.kind == KindBuild && preparationName().MatchString(step.name): // it only serves later steps
		case step.isCheck():
			hasNewCheck, hasNewTest = true, hasNewTest || isTest || step.analysis.kind == KindStatic
		}
	}
	switch {
	case repeatsTest && !hasNewTest, owner != "" && !hasNewCheck:
		return "it repeats the checks of " + owner
	case !hasNewCheck && len(c.deferred) > 0:
		return fmt.Sprintf("step %q cannot run: %s", c.deferred[0].Name, c.deferred[0].Reason)
	case !hasNewCheck && len(c.steps) > 0:
		return "it has no recognized check"
	}
	return ""
}

func (m *merger) addJob(c *candidate) {
	job := Job{Name: c.name, Services: c.services}
	runtime := newJobRuntime("job-"+strconv.Itoa(len(m.plan.Jobs)), c.steps)
	kinds := assignKinds(c.steps)
	hasSetup := slices.Contains(kinds, KindSetup)
	for i, step := range c.steps {
		if owner := m.owners[step.getKey()]; owner != "" && owner != c.name {
			m.plan.Deferred = append(m.plan.Deferred, DeferredStep{c.name, step.name, "it repeats a check of " + owner})
			continue
		}
		if step.isCheck() {
			m.owners[step.getKey()] = c.name
		}
		if step.analysis.configures {
			m.configuredBy = c.name
		}
		// Go, Cargo and .NET restore dependencies implicitly: the job's first such step must download them.
		fetches := slices.ContainsFunc(sortKeys(step.analysis.installers), func(name string) bool {
			return strings.HasPrefix(name, "fetch ") && !slices.ContainsFunc(c.steps[:i], func(previous plannedStep) bool { return previous.analysis.installers[name] })
		})
		job.Steps = append(job.Steps, Step{
			Name: m.assignName(c.name, step), Command: runtime.formatCommand(step), Kind: kinds[i],
			Programs: runtime.getPrograms(step, hasSetup), Prefetch: kinds[i] != KindSetup && (step.analysis.downloads || fetches),
			PlainInstall: plainInstall().MatchString(step.script) && len(step.stepEnv) == 0, Dir: step.directory,
		})
	}
	m.plan.Jobs = append(m.plan.Jobs, job)
	m.plan.Deferred = append(m.plan.Deferred, c.deferred...)
	if c.hasOtherEntries {
		m.plan.Deferred = append(m.plan.Deferred, DeferredStep{c.name, "other matrix entries", "only one Linux entry runs here"})
	}
	for _, step := range c.toolchain {
		// A second version of a toolchain would replace the primary job's.
		if !slices.ContainsFunc(m.plan.ToolchainSteps, func(other ToolchainStep) bool {
			return getActionName(other.Uses) == getActionName(step.Uses) && other.Run == step.Run
		}) {
			m.plan.ToolchainSteps = append(m.plan.ToolchainSteps, step)
		}
	}
}

// assignKinds decides which steps move ahead as setup: installations, except of a package that
// the job builds, and the utility steps that prepare them.
func assignKinds(steps []plannedStep) []Kind {
	kinds := make([]Kind, len(steps))
	hasCheck := false
	for i, step := range steps {
		kinds[i] = cmp.Or(step.analysis.kind, KindBuild)
		hasCheck = hasCheck || step.isCheck()
		if kinds[i] == KindSetup && hasCheck && builtPackage().MatchString(step.script) {
			kinds[i] = KindBuild
		}
		for j := i - 1; j >= 0 && !hasCheck && kinds[i] == KindSetup && kinds[j] != KindSetup; j-- {
			kinds[j] = KindSetup
		}
	}
	return kinds
}

// getPrograms omits the programs that may be on PATH only inside the job's commands.
func (j jobRuntime) getPrograms(step plannedStep, hasSetup bool) []string {
	programs := slices.Clone(step.analysis.programs)
	if len(j.prelude) > 0 || j.usesFiles && hasSetup {
		programs = slices.DeleteFunc(programs, func(program string) bool {
			return !text.ContainsWord(program, "go node npm npx ruby gem cargo make cmake java dotnet php composer python3")
		})
	}
	return programs
}

func (m *merger) assignName(job string, step plannedStep) string {
	name := step.script
	if len(name) > maxNameBytes || strings.Contains(name, "\n") || strings.Contains(name, "@afk:") || m.names[name] > 0 {
		name = job + ": " + step.name
	}
	unique := name
	for m.names[unique] > 0 {
		m.names[name]++
		unique = fmt.Sprintf("%s (%d)", name, m.names[name])
	}
	m.names[unique]++
	return unique
}
