package ci

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gitea.dev/actionslib/pkg/exprparser"
	"gitea.dev/actionslib/pkg/model"
	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/text"
)

var (
	variantWord  = text.NewLazyRegexp(`(?i)nightly|preview|allow.?fail|beta|alpha|canary|\brc\b|head|master|-dev|devel|\btip\b|\bea\b|snapshot|experimental|pypy|jruby|truffle|graal|lowest|minimal|minimum|\bmin\b|msrv|oldstable|legacy|sanit|[atum]san\b|valgrind|\bold\b|miri|fuzz|bench|musl|wasm|wasi|arm|aarch|i[36]86|s390|ppc|powerpc|riscv|mips|android|mingw|cygwin|cross|\d\.\d+t\b`)
	otherSystem  = text.NewLazyRegexp(`(?i)windows|macos|\bmac\b|darwin|bsd`)
	numberSeries = text.NewLazyRegexp(`\d+`)
)

// expandMatrix returns a scope for each gating matrix entry of job, the preferred entry first.
func (r *reader) expandMatrix(job *jobSpec, s scope) ([]scope, error) {
	strategy, ok := s.evaluateNode(s.replaceUnknownAxes(&job.Strategy))
	if !ok || getChild(strategy, "matrix").Value == unknownValue {
		return nil, errUnknownValue
	}
	combinations, err := (&model.Job{Strategy: &model.Strategy{RawMatrix: *getChild(strategy, "matrix")}}).GetMatrixes()
	if err != nil {
		return nil, err
	}
	var entries []scope
	for _, values := range combinations {
		entry := s
		entry.matrix = values
		if !r.consumeBudget() || entry.interpolateExpressions(job.ContinueOnError) == "true" {
			continue
		}
		runner, _ := entry.evaluateNode(&job.RunsOn)
		if system := otherSystem().FindString(strings.Join(listScalars(runner), " ")); system != "" {
			entry.runnerOS = system
		}
		entries = append(entries, entry.withEnv(entry.interpolateMap(&job.Env)))
	}
	slices.SortStableFunc(entries, func(a, b scope) int {
		return cmp.Or(cmp.Compare(a.getPenalty(), b.getPenalty()), compareVersions(b.matrix, a.matrix), cmp.Compare(len(a.matrix), len(b.matrix)))
	})
	return entries, nil
}

// replaceUnknownAxes returns a copy of strategy in which an axis that only CI can compute has the one value
// unknownValue. Such an axis usually selects a toolchain version, and the steps that do not read it can run.
func (s scope) replaceUnknownAxes(strategy *yaml.Node) *yaml.Node {
	strategy = cloneNode(strategy)
	matrix := getChild(strategy, "matrix")
	for i := 0; i+1 < len(matrix.Content); i += 2 {
		_, isKnown := s.evaluateNode(matrix.Content[i+1])
		if !isKnown && !text.ContainsWord(matrix.Content[i].Value, "include exclude") {
			matrix.Content[i+1] = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!str", Value: unknownValue}}}
		}
	}
	return strategy
}

// getPenalty measures how far a matrix entry is from a plain, stable Linux build.
func (s scope) getPenalty() int {
	penalty := 0
	if s.runnerOS != "Linux" {
		penalty = 1000
	}
	for key, value := range s.matrix {
		if value == true {
			value = key
		}
		if value != "" && text.ContainsWord(key, "install packages apt") {
			penalty++ // the runner's image lacks this entry's toolchain
		}
		penalty += len(variantWord().FindAllString(fmt.Sprint(value), -1))
	}
	return penalty
}

// compareVersions compares two entries by the first key in which both have different versions.
func compareVersions(a, b map[string]any) int {
	for _, key := range slices.Sorted(maps.Keys(a)) {
		left, right := parseVersion(a[key]), parseVersion(b[key])
		if order := slices.Compare(left, right); order != 0 && left != nil && right != nil {
			return order
		}
	}
	return 0
}

func parseVersion(value any) []int {
	version := exprparser.CoerceToString(value)
	if text.ContainsWord(version, "stable latest current lts/*") || strings.HasSuffix(version, "-latest") {
		return []int{1 << 30}
	}
	var numbers []int
	for _, digits := range numberSeries().FindAllString(version, 3) {
		number, _ := strconv.Atoi(digits)
		numbers = append(numbers, number)
	}
	return numbers
}
