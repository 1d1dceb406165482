package queue

import (
	"context"
	"slices"

	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/snapshot"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

// New issues are loaded in batches.
const (
	firstBatchSize = 3
	batchSize      = 50
)

// GitHub is the part of the GitHub client that a Builder uses.
type GitHub interface {
	GetOpenStates(ctx context.Context, refs []issues.Ref) (map[issues.Ref]bool, error)
	LoadDigests(ctx context.Context, issueNumbers, pullNumbers []int) (map[int]issues.IssueDigest, map[int]issues.Pull, error)
}

// Config selects and orders the tasks.
type Config struct {
	Label            string
	IncludeUnlabeled bool
	Issues           []int // with PlanFiles, the only tasks to work on
	PlanFiles        []task.PlanFile
	WorkflowName     string
	MaxBudgetUSD     float64
	EventIssue       int // the issue that triggered the run, or 0
}

// Builder creates queues.
type Builder struct {
	Config     Config
	GitHub     GitHub
	Repository *repository.Handle
	Snapshots  snapshot.Loader
	Leases     *lease.Manager
}

// Build lists the tasks, and screens or loads those that afk has worked on and the first few new ones.
// If deadlineErr is not nil, it is the limit that prevents all work.
func (b *Builder) Build(ctx context.Context, deadlineErr error) (*Queue, error) {
	return b.buildQueue(ctx, deadlineErr, true)
}

func (b *Builder) buildQueue(ctx context.Context, deadlineErr error, allowsScreening bool) (*Queue, error) {
	q := &Queue{ListedAt: journal.Now(), builder: b, deadlineErr: deadlineErr, byKey: map[task.Key]*Entry{}, explicitKeys: map[task.Key]bool{}}
	started, err := q.listTasks(ctx, allowsScreening)
	if err != nil || len(q.entries) == 0 {
		return q, err
	}
	if err := b.Repository.Open(ctx); err != nil {
		return nil, err
	}
	if err := q.screenOldQueue(ctx, started); err != nil {
		return nil, err
	}
	batch, newCount := []*Entry(nil), 0
	for _, e := range q.listUnloaded(len(q.entries)) {
		if started[e.Key] {
			batch = append(batch, e)
		} else if newCount++; newCount <= firstBatchSize {
			batch = append(batch, e)
		}
	}
	if err := q.loadEntries(ctx, batch); err != nil {
		return nil, err
	}
	return q, q.loadPullSlotHolders(ctx)
}

// ListAll loads every task in full, and returns them in the order that runs would take them.
func (b *Builder) ListAll(ctx context.Context) ([]*Entry, error) {
	q, err := b.buildQueue(ctx, nil, false)
	for err == nil {
		batch := q.listUnloaded(10 * batchSize)
		if len(batch) == 0 {
			q.markBlockerCycles()
			return q.entries, nil
		}
		err = q.loadEntries(ctx, batch)
	}
	return nil, err
}

// listTasks adds an entry for each task, and returns those that probably have a journal.
func (q *Queue) listTasks(ctx context.Context, allowsScreening bool) (started map[task.Key]bool, err error) {
	for _, number := range q.builder.Config.Issues {
		q.explicitKeys[q.getOrAddEntry(task.IssueKey(number)).Key] = true
	}
	for _, plan := range q.builder.Config.PlanFiles {
		q.explicitKeys[q.getOrAddEntry(plan.Key()).Key] = true
	}
	listing, err := q.builder.Repository.List(ctx, q.buildListScope(allowsScreening))
	if allowsScreening {
		q.screening.candidates = selectScreeningCandidates(listing, q.builder.Config.EventIssue)
	}
	started = map[task.Key]bool{}
	for _, issue := range listing.OpenIssues {
		e := q.getOrAddEntry(task.IssueKey(issue.Number))
		e.priority, e.createdAt = parsePriority(issue.Labels), issue.CreatedAt.Unix()
		if slices.ContainsFunc(task.ListStateLabels(), issue.Labels.Has) {
			started[e.Key] = true
		}
	}
	for _, number := range listing.ClosedIssueNumbers {
		started[q.getOrAddEntry(task.IssueKey(number)).Key] = true
	}
	for _, branch := range listing.PullBranches {
		if key, isWorkBranch := task.ParseBranchKey(branch); isWorkBranch {
			started[q.getOrAddEntry(key).Key] = true
		}
	}
	q.sortEntries()
	return started, err
}

// buildListScope covers the issues assigned to afk, and everything with a state label that afk must remove.
func (q *Queue) buildListScope(allowsScreening bool) issues.ListScope {
	unfinished := []string{task.LabelWorking, task.LabelNeedsHuman}
	scope := issues.ListScope{IssueLabels: append(unfinished, q.builder.Config.Label), ClosedLabels: unfinished, PullLabel: task.LabelReview}
	if allowsScreening {
		scope.DigestLabels = []string{task.LabelNeedsHuman, task.LabelFailed}
		scope.MinDigestCount = batchSize // one request loads fewer in full
	}
	switch {
	case len(q.explicitKeys) > 0:
		return issues.ListScope{IssueLabels: []string{}}
	case q.builder.Config.IncludeUnlabeled:
		scope.IssueLabels = nil
	}
	return scope
}

// loadPullSlotHolders adds the tasks in the ledger, which may no longer have any label.
func (q *Queue) loadPullSlotHolders(ctx context.Context) error {
	ledger, err := q.builder.Leases.ReadLedger()
	var holders []*Entry
	for _, key := range ledger.PullSlots {
		if _, isLeased := ledger.Leases[key]; !isLeased && q.getOrAddEntry(key).Step == nil {
			holders = append(holders, q.byKey[key])
		}
	}
	if err != nil || len(holders) == 0 {
		return err
	}
	return q.loadEntries(ctx, holders)
}

func (q *Queue) getOrAddEntry(key task.Key) *Entry {
	if q.byKey[key] == nil {
		q.byKey[key] = &Entry{Key: key, priority: parsePriority(nil)}
		q.entries = append(q.entries, q.byKey[key])
	}
	return q.byKey[key]
}

func (q *Queue) listUnloaded(limit int) (entries []*Entry) {
	for _, e := range q.entries {
		if len(entries) < limit && e.Step == nil {
			entries = append(entries, e)
		}
	}
	return entries
}
