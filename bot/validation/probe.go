package validation

import (
	"context"
	"slices"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/workspace"
)

const (
	// unparsableSource is a syntax error in every language; without the tag, PHP would print it.
	unparsableSource = `<?php ) ] } afk replaced this file to see whether a test notices`
	// maxProbeCount bounds the runs of the test commands. More changed files than that are probed in groups.
	maxProbeCount = 8
)

// probeSources makes the changed product source unparsable in run's checkout, and
// returns a reason if the test commands, which give no per-test report, still pass.
func (v *Validator) probeSources(ctx context.Context, target Target, run suiteRun, diff *treeDiff) (string, error) {
	sources := diff.listChangedSources()
	if len(sources) == 0 {
		return "", nil
	}
	v.Workspace.Console.Logf("The checks give no per-test report. Running them with the changed source unparsable, where they should fail.")
	groupSize := (len(sources) + maxProbeCount - 1) / maxProbeCount
	var unnoticed []string
	for group := range slices.Chunk(sources, groupSize) {
		if noticed, err := probeFiles(ctx, run, group); err != nil {
			return "", err
		} else if !noticed {
			unnoticed = append(unnoticed, group...)
		}
	}
	reason := "The test commands still pass when " + formatNameList(unnoticed) + " cannot be parsed, so they do not exercise the change."
	if len(unnoticed) == len(sources) {
		return reason, nil
	}

	// Another changed file, such as a script that the checks call, may be what stopped them from exercising these.
	unnoticed = slices.DeleteFunc(unnoticed, func(file string) bool { return diff.byPath[file].Old.ID == "" })
	if len(unnoticed) == 0 {
		return "", nil
	}
	onBase, err := v.startSuite(ctx, suiteSpec{target: v.baseline.target, tree: v.Workspace.Repo.ResolveTree(target.MergeBase)}, v.baseline)
	defer onBase.removeCheckout()
	if err != nil || onBase.failedSetup != nil {
		return "", err
	}
	onBase.checks = v.baseline.run.checks
	if noticed, err := probeFiles(ctx, onBase, unnoticed); err != nil || !noticed {
		return "", err
	}
	return reason + " On the base branch they fail.", nil
}

// probeFiles reports whether a build or test command that passed in run fails while files are unparsable.
func probeFiles(ctx context.Context, run suiteRun, files []string) (noticed bool, err error) {
	run.checkout.ExpectsFailures = true
	if err := runForFiles(ctx, run.checkout, `for file; do echo '`+unparsableSource+`' >"$file"; done`, files); err != nil {
		return false, err
	}
	for _, passed := range run.checks {
		if kind := passed.check.Kind; noticed || passed.hasFailed() || kind != ecosystem.KindTest && kind != ecosystem.KindBuild {
			continue
		}
		probed, err := runCheck(ctx, run.checkout, passed)
		if err != nil {
			return false, interruptedError{err, passed.check.Name}
		}
		noticed = probed.hasFailed()
	}
	return noticed, runForFiles(ctx, run.checkout, `git --literal-pathspecs checkout -- "$@"`, files)
}

// runForFiles runs script with files as its arguments, and ignores its exit code.
func runForFiles(ctx context.Context, checkout *workspace.Checkout, script string, files []string) error {
	const batchSize = 25 // at PATH_MAX, this stays below the kernel's limit on one argument
	for batch := range slices.Chunk(files, batchSize) {
		arguments := ""
		for _, file := range batch {
			arguments += " " + quoteShellWord("./"+file)
		}
		if _, err := checkout.RunInspectionScript(ctx, "set --"+arguments+"; ("+script+") || true"); err != nil {
			return err
		}
	}
	return nil
}
