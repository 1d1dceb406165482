package queue

import (
	"context"
	"slices"
	"strings"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

// screeningBatchSize is the number of digests that one request loads.
const screeningBatchSize = 250

// screeningState tracks screening, which finds the waiting tasks without loading them in full:
// it calls task.SelectNextStep with an issue's digest, and accepts no step but task.Wait.
// It compares no timestamps and stores nothing, so each run decides from the current state.
type screeningState struct {
	candidates         map[task.Key]issues.IssueSummary // the issues that may still be screened
	hasFetchedJournals bool
}

func (q *Queue) isScreenable(e *Entry) bool {
	_, isCandidate := q.screening.candidates[e.Key]
	return isCandidate && e.Step == nil
}

// selectScreeningCandidates returns the open issues, except eventIssue and those with a listed pull request.
func selectScreeningCandidates(listing issues.RepositoryListing, eventIssue int) map[task.Key]issues.IssueSummary {
	candidates := map[task.Key]issues.IssueSummary{}
	for _, issue := range listing.OpenIssues {
		candidates[task.IssueKey(issue.Number)] = issue
	}
	delete(candidates, task.IssueKey(eventIssue))
	for _, branch := range listing.PullBranches {
		if key, isWorkBranch := task.ParseBranchKey(branch); isWorkBranch {
			delete(candidates, key)
		}
	}
	return candidates
}

// screenOldQueue screens the stuck entries, whose digests came with the listing. If there are any, the
// queue is old and its first new issues are probably waiting too, so it screens up to one that may be ready.
func (q *Queue) screenOldQueue(ctx context.Context, started map[task.Key]bool) error {
	batch := slices.DeleteFunc(slices.Clone(q.entries), func(e *Entry) bool { return q.screening.candidates[e.Key].Digest == nil })
	for len(batch) > 0 {
		if err := q.screenEntries(ctx, batch); err != nil {
			return err
		}
		batch = q.listScreeningBatch(started)
	}
	return nil
}

// listScreeningBatch returns the next entries to screen. It ignores those in excluded, and returns nil
// if the first unloaded entry needs a full load, or if one request can load them all.
func (q *Queue) listScreeningBatch(excluded map[task.Key]bool) (batch []*Entry) {
	for _, e := range q.entries {
		switch {
		case e.Step != nil || excluded[e.Key]:
		case q.isScreenable(e) && len(batch) < screeningBatchSize:
			batch = append(batch, e)
		case len(batch) == 0:
			return nil
		}
	}
	if len(batch) <= batchSize {
		return nil
	}
	return batch
}

// loadNextBatch screens or loads the first unloaded entries.
func (q *Queue) loadNextBatch(ctx context.Context) error {
	if batch := q.listScreeningBatch(nil); batch != nil {
		return q.screenEntries(ctx, batch)
	}
	return q.loadEntries(ctx, q.listUnloaded(batchSize))
}

// screenEntries sets the step of each entry that is certainly waiting. The others remain unloaded.
func (q *Queue) screenEntries(ctx context.Context, entries []*Entry) error {
	ledger, err := q.fetchCandidateJournals(ctx)
	if err != nil {
		return err
	}
	var settled []*Entry
	for _, e := range entries {
		q.resetEntry(e)
		if q.builder.readRecords(e, ledger) == nil && isSettled(e.Snapshot.Journal) { // loadEntries reports an unreadable journal
			settled = append(settled, e)
		}
	}
	decidable, err := q.attachDigests(ctx, settled)
	if err != nil {
		return err
	}
	if err := q.builder.evaluateSteps(ctx, decidable); err != nil {
		return err
	}
	for _, e := range entries {
		delete(q.screening.candidates, e.Key)
		if _, isWaiting := e.Step.(task.Wait); !isWaiting {
			q.resetEntry(e)
		}
	}
	q.applyLedger(ledger)
	return nil
}

// fetchCandidateJournals fetches all the candidates' journals on its first call,
// because the cost of each fetch is proportional to the number of journals in the repository.
func (q *Queue) fetchCandidateJournals(ctx context.Context) (task.Ledger, error) {
	if q.screening.hasFetchedJournals {
		return q.builder.Leases.ReadLedger()
	}
	var keys []task.Key
	for _, e := range q.entries {
		if q.isScreenable(e) {
			keys = append(keys, e.Key)
		}
	}
	q.screening.hasFetchedJournals = true
	return q.builder.fetchRecords(ctx, keys)
}

// isSettled reports whether the task is new, or has stopped until a maintainer acts and has no
// open pull request. The step of any other task can depend on reviews, CI, conflicts or the time.
func isSettled(j task.Journal) bool {
	latest := j.LatestIteration()
	if latest == nil {
		return true
	}
	hasUnresolvedPull := j.PullNumber != 0 && !slices.ContainsFunc(j.Iterations, func(it task.Iteration) bool {
		return it.Resolution != nil && it.Resolution.PullNumber == j.PullNumber
	})
	return latest.IsConcluded() && !hasUnresolvedPull && (latest.Outcome.Status.RequiresHuman() || latest.Resolution != nil)
}

// attachDigests sets the Issue and Pull of the entries whose digest is sufficient, and returns those entries.
func (q *Queue) attachDigests(ctx context.Context, entries []*Entry) (decidable []*Entry, err error) {
	var issueNumbers, pullNumbers []int
	for _, e := range entries {
		if summary := q.screening.candidates[e.Key]; summary.Digest == nil {
			issueNumbers = append(issueNumbers, summary.Number)
		}
		if number := e.Snapshot.Journal.PullNumber; number != 0 {
			pullNumbers = append(pullNumbers, number)
		}
	}
	digests, pulls, err := q.builder.GitHub.LoadDigests(ctx, issueNumbers, pullNumbers)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		s, summary := &e.Snapshot, q.screening.candidates[e.Key]
		digest, hasDigest := digests[summary.Number]
		if summary.Digest != nil {
			digest, hasDigest = *summary.Digest, true
		}
		if pull, found := pulls[s.Journal.PullNumber]; found {
			s.Pull = &pull
		}
		if hasDigest && isDigestSufficient(digest, *s) {
			digest.Issue.Labels = summary.Labels
			s.Issue, decidable = &digest.Issue, append(decidable, e)
		}
	}
	return decidable, nil
}

// isDigestSufficient reports whether nothing that digest omits could end the task's wait.
// Omitted text is safe: without it, a blocker is missed or afk's own comment counts as a reply.
func isDigestSufficient(digest issues.IssueDigest, s task.Snapshot) bool {
	hasLatestLabeling := digest.HasAllLabelEvents || slices.ContainsFunc(digest.Issue.LabelEvents, func(event issues.LabelEvent) bool {
		return strings.EqualFold(event.Label, s.Policy.Label)
	})
	last, comments := s.Journal.LastConcludedIteration(), digest.Issue.Comments
	ignoresReplies := last == nil || last.Resolution != nil
	hasAllReplies := ignoresReplies || digest.HasAllComments || len(comments) > 0 && comments[0].ID <= last.CommentID
	hasEndedPull := s.Pull != nil && !s.HasOpenPull()
	return hasLatestLabeling && hasAllReplies && (s.Journal.PullNumber == 0 || hasEndedPull)
}
