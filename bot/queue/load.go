package queue

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

// resetEntry discards what an earlier load added to e.
func (q *Queue) resetEntry(e *Entry) {
	config := q.builder.Config
	e.Step, e.Record = nil, journal.Record{}
	e.Snapshot = task.Snapshot{Now: time.Now(), Journal: task.Journal{Task: e.Key}, Policy: task.SelectionPolicy{
		Label: config.Label, IncludeUnlabeled: config.IncludeUnlabeled, IsExplicitTask: q.explicitKeys[e.Key], WorkflowName: config.WorkflowName,
		MaxBudgetUSD: config.MaxBudgetUSD,
	}}
	if i := slices.IndexFunc(config.PlanFiles, func(plan task.PlanFile) bool { return plan.Key() == e.Key }); i >= 0 {
		e.Snapshot.PlanFile = &config.PlanFiles[i]
	}
}

// loadEntries resolves the step of each entry. It reads GitHub after the journals, so that GitHub's state is never the older one.
func (q *Queue) loadEntries(ctx context.Context, entries []*Entry) error {
	b := q.builder
	var keys []task.Key
	for _, e := range entries {
		q.resetEntry(e)
		delete(q.screening.candidates, e.Key)
		keys = append(keys, e.Key)
	}
	ledger, err := b.fetchRecords(ctx, keys)
	if err != nil {
		return err
	}
	var readable []*Entry
	for _, e := range entries {
		if err := b.readRecords(e, ledger); err != nil {
			e.Step, q.JournalErr = task.Wait{Reason: err.Error()}, cmp.Or(q.JournalErr, err)
		} else {
			readable = append(readable, e)
		}
	}
	if err := b.resolveSteps(ctx, readable); err != nil {
		return err
	}
	for _, e := range entries {
		if issue := e.Snapshot.Issue; issue != nil {
			e.priority, e.createdAt = parsePriority(issue.Labels), issue.CreatedAt.Unix()
		}
	}
	q.applyLedger(ledger)
	return nil
}

// fetchRecords fetches the journals of keys and the ledger, and returns the ledger without its expired leases.
func (b *Builder) fetchRecords(ctx context.Context, keys []task.Key) (task.Ledger, error) {
	if err := b.Repository.Journals.Fetch(ctx, keys...); err != nil {
		return task.Ledger{}, err
	}
	b.Leases.PollHolders(ctx, b.Leases.LivenessCutoff())
	return b.Leases.ReadLedger()
}

// readRecords adds the task's journal and its part of ledger to e.
func (b *Builder) readRecords(e *Entry, ledger task.Ledger) (err error) {
	if e.Record, err = b.Repository.Journals.Read(e.Key); err != nil {
		return err
	}
	s := &e.Snapshot
	s.Journal, s.PlanFile, s.HasPullSlot = e.Record.Journal, cmp.Or(s.PlanFile, e.Record.PlanFile), slices.Contains(ledger.PullSlots, e.Key)
	if leaseRecord, isLeased := ledger.Leases[e.Key]; isLeased {
		s.Lease = &leaseRecord
	}
	return nil
}

// resolveSteps reads the entries from GitHub in full, and sets their steps.
func (b *Builder) resolveSteps(ctx context.Context, entries []*Entry) error {
	var snapshots []*task.Snapshot
	for _, e := range entries {
		snapshots = append(snapshots, &e.Snapshot)
	}
	if err := b.Snapshots.LoadEach(ctx, snapshots...); err != nil {
		return err
	}
	return b.evaluateSteps(ctx, entries)
}

// evaluateSteps calls task.SelectNextStep for each entry, and again once its open blockers are known.
func (b *Builder) evaluateSteps(ctx context.Context, entries []*Entry) error {
	var mentioned []issues.Ref
	err := b.Snapshots.ResolvePermissions(ctx, func(isTrusted func(issues.Actor) bool) {
		mentioned = nil
		for _, e := range entries {
			e.Snapshot.IsTrusted, e.Snapshot.Blockers = isTrusted, nil
			e.Step = task.SelectNextStep(e.Snapshot)
			mentioned = append(mentioned, b.listMentionedBlockers(e)...)
		}
	})
	if err != nil {
		return err
	}
	isOpen, err := b.GitHub.GetOpenStates(ctx, mentioned)
	for _, e := range entries {
		if s := &e.Snapshot; e.NeedsAgent() && s.MayBeBlocked() {
			s.Blockers = slices.Clone(s.Issue.Blockers)
			for _, ref := range b.listMentionedBlockers(e) {
				if isOpen[ref] && !slices.Contains(s.Blockers, ref) {
					s.Blockers = append(s.Blockers, ref)
				}
			}
			e.Step = task.SelectNextStep(*s)
		}
	}
	return err
}

// listMentionedBlockers returns the issues that e's approved text names as dependencies.
func (b *Builder) listMentionedBlockers(e *Entry) []issues.Ref {
	if !e.NeedsAgent() || !e.Snapshot.MayBeBlocked() {
		return nil
	}
	return parseBlockers(string(e.Snapshot.ApprovedText().Body), b.Repository.Metadata)
}
