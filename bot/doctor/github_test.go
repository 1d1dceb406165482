package doctor

import (
	"context"
	"testing"

	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/workflow"
	"github.com/afk/afk/internal/bottest"
)

// fakeGitHub gives the same answer to every question about a permission.
type fakeGitHub struct {
	GitHub
	appPermissions map[string]string
	allowed, known bool
	rules          []string
}

func (g fakeGitHub) GetAppPermissions(context.Context) (map[string]string, error) {
	return g.appPermissions, nil
}
func (g fakeGitHub) CanPush(context.Context) (allowed, known bool, err error) {
	return g.allowed, g.known, nil
}
func (g fakeGitHub) CanActionsOpenPulls(ctx context.Context) (allowed, known bool, err error) {
	return g.CanPush(ctx)
}
func (g fakeGitHub) ListBranchRules(context.Context, string) ([]string, error) { return g.rules, nil }

func TestGitHubDiagnoses(t *testing.T) {
	withJob := func(job workflow.Job) branchState {
		return branchState{workflows: workflow.ScanResult{AFKJobs: []workflow.Job{job}}}
	}
	readOnly := map[string]string{"contents": "read"}
	for name, c := range map[string]struct {
		check    func(*Doctor, context.Context) Diagnosis
		github   fakeGitHub
		branches branchState
		status   Status
		text     string
	}{
		"App lacks a permission":   {(*Doctor).checkPermissions, fakeGitHub{appPermissions: readOnly}, branchState{}, StatusFault, "contents"},
		"token may not push":       {(*Doctor).checkPermissions, fakeGitHub{known: true}, branchState{}, StatusFault, "contents: write"},
		"token may push":           {(*Doctor).checkPermissions, fakeGitHub{allowed: true, known: true}, branchState{}, StatusUnknown, "may push"},
		"no workflow":              {(*Doctor).checkWorkflow, fakeGitHub{}, branchState{}, StatusUnknown, "afk init"},
		"default job permissions":  {(*Doctor).checkWorkflow, fakeGitHub{}, withJob(workflow.Job{}), StatusUnknown, "default"},
		"job lacks a permission":   {(*Doctor).checkWorkflow, fakeGitHub{}, withJob(workflow.Job{Permissions: readOnly}), StatusFault, "contents"},
		"job has a custom token":   {(*Doctor).checkWorkflow, fakeGitHub{}, withJob(workflow.Job{HasCustomToken: true}), StatusOK, "runs afk"},
		"setting is off":           {(*Doctor).checkPullSetting, fakeGitHub{known: true}, withJob(workflow.Job{}), StatusFault, "Turn on"},
		"setting is unreadable":    {(*Doctor).checkPullSetting, fakeGitHub{}, branchState{}, StatusUnknown, "administrator"},
		"setting is not needed":    {(*Doctor).checkPullSetting, fakeGitHub{known: true}, withJob(workflow.Job{HasCustomToken: true}), StatusOK, "no Actions setting"},
		"branch named afk":         {(*Doctor).checkBranchRules, fakeGitHub{}, branchState{hasAfkBranch: true}, StatusFault, "Rename"},
		"rules that afk satisfies": {(*Doctor).checkBranchRules, fakeGitHub{rules: []string{"deletion", "non_fast_forward"}}, branchState{}, StatusOK, "No ruleset"},
		"signature rule":           {(*Doctor).checkBranchRules, fakeGitHub{rules: []string{"required_signatures"}}, branchState{}, StatusFault, "sign-commits"},
		"unrecognized rule":        {(*Doctor).checkBranchRules, fakeGitHub{rules: []string{"max_file_size"}}, branchState{}, StatusUnknown, "max_file_size"},
		"blocking rule":            {(*Doctor).checkBranchRules, fakeGitHub{rules: []string{"max_file_size", "update"}}, branchState{}, StatusFault, "update"},
	} {
		d := &Doctor{GitHub: c.github, Repository: &repository.Handle{}, getBranches: func() (branchState, error) { return c.branches, nil }}
		diagnosis := c.check(d, t.Context())
		bottest.AssertEqual(t, name, diagnosis.Status, c.status)
		bottest.AssertContains(t, diagnosis.Text, c.text)
	}
}
