// Package doctor checks everything that a run needs, without writing to GitHub or spending on the model.
package doctor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/options"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/worker"
)

// Status is the result of one check.
type Status string

// StatusUnknown means that the check could not decide; it is neither a pass nor a failure.
const (
	StatusOK      Status = "ok"
	StatusUnknown Status = "unknown"
	StatusFault   Status = "FAULT"
)

// Diagnosis is the result of one check. The text of a fault includes the remedy.
type Diagnosis struct {
	Subject string
	Status  Status
	Text    string
}

func newOKDiagnosis(format string, args ...any) Diagnosis {
	return Diagnosis{Status: StatusOK, Text: fmt.Sprintf(format, args...)}
}

func newUnknownDiagnosis(format string, args ...any) Diagnosis {
	return Diagnosis{Status: StatusUnknown, Text: fmt.Sprintf(format, args...)}
}

func newFaultDiagnosis(format string, args ...any) Diagnosis {
	return Diagnosis{Status: StatusFault, Text: fmt.Sprintf(format, args...)}
}

// GitHub is the part of the GitHub client that a Doctor uses.
type GitHub interface {
	TokenExpiry() time.Time
	GetAppPermissions(ctx context.Context) (map[string]string, error)
	CanPush(ctx context.Context) (allowed, known bool, err error)
	CanActionsOpenPulls(ctx context.Context) (allowed, known bool, err error)
	ListBranchRules(ctx context.Context, branch string) ([]string, error)
}

// Doctor runs the checks.
type Doctor struct {
	Options    options.Options
	GitHub     GitHub
	Repository *repository.Handle
	Inputs     *worker.InputLoader
	Toolset    *worker.Toolset
	Console    *console.Console

	githubErr   error // why the repository cannot be read
	getBranches func() (branchState, error)
}

// Run runs all checks concurrently. githubErr says why GitHub is nil, if it is.
func (d *Doctor) Run(ctx context.Context, githubErr error) ([]Diagnosis, error) {
	d.Console.StartStatusLine(func() float64 { return 0 })
	d.Console.SetPhase("Diagnose")
	defer d.Console.SetPhase("")
	if d.githubErr = githubErr; githubErr == nil {
		d.githubErr = d.Repository.Open(ctx)
	}
	if err := d.Repository.CreateWorkDir(); err != nil { // the machine can be checked without GitHub
		return nil, err
	}
	d.Toolset.Start(ctx)
	d.getBranches = sync.OnceValues(func() (branchState, error) { return d.fetchBranches(ctx) })

	checks := []struct {
		subject     string
		needsGitHub bool
		run         func(context.Context) Diagnosis
	}{
		{"GitHub", false, d.checkCredential},
		{"Permissions", true, d.checkPermissions},
		{"Workflow", true, d.checkWorkflow},
		{"Pull requests", true, d.checkPullSetting},
		{"Branch rules", true, d.checkBranchRules},
		{"Ledger", true, d.checkLedger},
		{"Memory", true, d.checkMemory},
		{"Model", false, d.checkModelKey},
		{"Sandbox", false, d.checkSandbox},
		{"Agent", false, d.checkAgent},
		{"Base", true, d.checkBaseBranch},
		{"Checks", true, d.runChecksOnBase},
	}
	diagnoses := make([]Diagnosis, len(checks))
	var group errgroup.Group
	for i, check := range checks {
		group.Go(func() error {
			diagnosis := newUnknownDiagnosis("Not checked: it needs GitHub.")
			if !check.needsGitHub || d.githubErr == nil {
				diagnosis = check.run(ctx)
			}
			diagnoses[i] = Diagnosis{check.subject, diagnosis.Status, d.Console.Redact(diagnosis.Text)}
			return ctx.Err()
		})
	}
	return diagnoses, group.Wait()
}
