package doctor

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/memory/index"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/bot/workflow"
	"github.com/afk/afk/bot/workspace"
)

// branchState is what several checks read from the repository's branches.
type branchState struct {
	baseTip      string
	workflows    workflow.ScanResult
	hasAfkBranch bool // a branch named afk prevents any branch under afk/
}

func (d *Doctor) fetchBranches(ctx context.Context) (state branchState, err error) {
	defaultBranch, afkBranch := git.BranchRef(d.Repository.Metadata.DefaultBranch), git.BranchRef("afk")
	extraRefs := []string{git.OptionalRefPattern(afkBranch)}
	if d.Repository.BaseBranch() != d.Repository.Metadata.DefaultBranch {
		extraRefs = append(extraRefs, git.OptionalRefPattern(defaultBranch))
	}
	if state.baseTip, err = workspace.FetchBase(ctx, d.Repository.Git, d.Repository.BaseBranch(), git.DefaultFetchDepth, extraRefs...); err != nil {
		return state, err
	}
	tree, err := validation.LoadTree(ctx, d.Repository.Git, d.Repository.Git.ResolveID(defaultBranch))
	state.workflows, state.hasAfkBranch = workflow.ScanTree(tree), d.Repository.Git.ResolveID(afkBranch) != ""
	return state, err
}

func (d *Doctor) checkCredential(context.Context) Diagnosis {
	if d.githubErr != nil {
		return newFaultDiagnosis("%v", d.githubErr)
	}
	if expiry := d.GitHub.TokenExpiry(); !expiry.IsZero() && time.Until(expiry) < d.Options.Timeout {
		return newFaultDiagnosis("The token expires at %s, before one iteration's `timeout`. Use one that lasts longer.", expiry.UTC().Format(time.RFC3339))
	}
	return newOKDiagnosis("Acting as %s on %s.", d.Repository.Viewer, d.Repository.Metadata.FullName())
}

func (d *Doctor) checkPermissions(ctx context.Context) Diagnosis {
	granted, err := d.GitHub.GetAppPermissions(ctx)
	switch missing := workflow.ListMissingPermissions(granted); {
	case err != nil:
		return newFaultDiagnosis("%v", err)
	case granted != nil && len(missing) > 0:
		return newFaultDiagnosis("The App lacks %s. Grant that in its settings, then accept the change in its installation.", strings.Join(missing, ", "))
	case granted != nil:
		return newOKDiagnosis("The App has every permission that afk needs.")
	}
	switch allowed, known, err := d.GitHub.CanPush(ctx); {
	case err != nil:
		return newFaultDiagnosis("%v", err)
	case !known:
		return newUnknownDiagnosis("The git server did not report whether the token may push. Try again later.")
	case !allowed:
		return newFaultDiagnosis("The token may not push. It needs `contents: write`, and a user's token needs write access to the repository.")
	}
	return newUnknownDiagnosis("The token may push. GitHub does not report whether it may write issues and pull requests.")
}

func (d *Doctor) checkWorkflow(context.Context) Diagnosis {
	branches, err := d.getBranches()
	switch {
	case err != nil:
		return newUnknownDiagnosis("Not checked: it needs the base.")
	case slices.Contains(branches.workflows.UnreadablePaths, workflow.Path):
		return newFaultDiagnosis("%s is not a valid workflow. Fix it, or regenerate it with `afk init --force`.", workflow.Path)
	case len(branches.workflows.AFKJobs) == 0:
		return newUnknownDiagnosis("No workflow on %s uses afk, so a label starts nothing. Run `afk init`, and push what it writes.", d.Repository.Metadata.DefaultBranch)
	}
	for _, job := range branches.workflows.AFKJobs {
		switch missing := strings.Join(workflow.ListMissingPermissions(job.Permissions), ", "); {
		case job.HasCustomToken || missing == "":
		case job.Permissions == nil:
			return newUnknownDiagnosis("%s leaves its token to the repository's default. Give it `permissions` with %s.", job.Path, missing)
		default:
			return newFaultDiagnosis("The job in %s lacks %s. Add that to its `permissions`.", job.Path, missing)
		}
	}
	return newOKDiagnosis("%s runs afk. Its secrets and inputs were not tested: the other checks use this shell's.", branches.workflows.AFKJobs[0].Path)
}

func (d *Doctor) checkPullSetting(ctx context.Context) Diagnosis {
	const setting = `"Allow GitHub Actions to create and approve pull requests"`
	branches, _ := d.getBranches() // after an error, assume that the job's token is used
	jobs := branches.workflows.AFKJobs
	if !slices.ContainsFunc(jobs, func(job workflow.Job) bool { return !job.HasCustomToken }) && (len(jobs) > 0 || d.Options.AppID != "") {
		return newOKDiagnosis("afk does not use the job's token, so it needs no Actions setting.")
	}
	switch allowed, known, err := d.GitHub.CanActionsOpenPulls(ctx); {
	case err != nil:
		return newFaultDiagnosis("%v", err)
	case !known:
		return newUnknownDiagnosis("Only an administrator's token can read the setting. Check that %s is on, under Settings > Actions > General.", setting)
	case !allowed:
		return newFaultDiagnosis("A job's token may not open them. Turn on %s under Settings > Actions > General, or use an App.", setting)
	}
	return newOKDiagnosis("A job's token may open them.")
}

func (d *Doctor) checkBranchRules(ctx context.Context) Diagnosis {
	if branches, _ := d.getBranches(); branches.hasAfkBranch {
		return newFaultDiagnosis("A branch named afk prevents git from creating branches under afk/. Rename it.")
	}
	rules, err := d.GitHub.ListBranchRules(ctx, workflow.SampleBranch)
	if err != nil {
		return newFaultDiagnosis("%v", err)
	}
	var faults, blocking, uncertain []string
	for _, rule := range rules {
		switch rule {
		case "deletion", "non_fast_forward", "copilot_code_review": // afk neither deletes nor forces
		case "required_signatures":
			if !d.Options.SignCommits {
				faults = append(faults, "Commits on afk/ branches must be signed. Set `sign-commits: true`.")
			}
		case "creation", "update", "pull_request", "required_status_checks", "required_deployments", "merge_queue", "workflows", "code_scanning":
			blocking = append(blocking, rule)
		default:
			uncertain = append(uncertain, rule)
		}
	}
	const remedy = ". Exclude afk/** from their ruleset under Settings > Rules, unless afk's App may bypass it."
	if len(blocking) > 0 {
		faults = append(faults, "These rules reject pushes to afk/ branches: "+strings.Join(blocking, ", ")+remedy)
	}
	switch {
	case len(faults) > 0:
		return newFaultDiagnosis("%s", strings.Join(faults, "\n"))
	case len(uncertain) > 0:
		return newUnknownDiagnosis("These rules may reject some of afk's commits: %s%s", strings.Join(uncertain, ", "), remedy)
	}
	return newOKDiagnosis("No ruleset blocks a push to afk/ branches. Classic branch protection was not read.")
}

func (d *Doctor) checkLedger(ctx context.Context) Diagnosis {
	journalCount := 0
	err := d.Repository.ForEachJournal(ctx, func(task.Journal) { journalCount++ })
	if err == nil {
		err = d.Repository.Journals.Fetch(ctx)
	}
	if err == nil {
		_, err = d.Repository.Journals.ReadLedger()
	}
	if err != nil {
		return newFaultDiagnosis("%v", err)
	}
	return newOKDiagnosis("It can be read, and so can each task's journal (%d).", journalCount)
}

func (d *Doctor) checkMemory(ctx context.Context) Diagnosis {
	store, err := d.Repository.OpenMemory(ctx)
	if err == nil {
		err = store.ForEachEpisode(func(index.Episode) error { return nil })
	}
	if err != nil {
		return newFaultDiagnosis("%v", err)
	}
	return newOKDiagnosis("It can be read, and so can each episode (%d).", store.Len())
}

func (d *Doctor) checkBaseBranch(context.Context) Diagnosis {
	branches, err := d.getBranches()
	if err == nil {
		_, err = d.Inputs.Instructions.Read(d.Repository.Git, branches.baseTip)
	}
	if err != nil {
		return newFaultDiagnosis("%v", err)
	}
	return newOKDiagnosis("Work starts from %s, now at %.7s.", d.Repository.BaseBranch(), branches.baseTip)
}
