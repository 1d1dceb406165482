package worker

import (
	"fmt"

	"github.com/afk/afk/bot/memory"
	"github.com/afk/afk/bot/policy"
	"github.com/afk/afk/bot/task"
)

// listFailedAttempts returns the failed attempts since the task was last labelled.
func listFailedAttempts(j task.Journal) (failed []task.Attempt) {
	for _, it := range j.ListIterationsForApproval(j.LatestIteration().ApprovalID) {
		for _, attempt := range it.Attempts {
			if attempt.FailureReason != "" {
				failed = append(failed, attempt)
			}
		}
	}
	return failed
}

// checkPlan rejects a plan that repeats a failed one, or cites an episode that is not in store.
func checkPlan(plan task.Plan, failedAttempts []task.Attempt, store *memory.Store) error {
	for _, failed := range failedAttempts {
		if old := failed.AgentReport.Plan; old != nil && policy.IsRepeatedApproach(string(plan.Approach), string(old.Approach)) {
			return fmt.Errorf("this approach nearly repeats one that failed: %q. That attempt's critique: %s. "+
				"Choose another approach, or add what you will do differently", old.Approach, failed.FormatCritique())
		}
	}
	for _, id := range plan.EpisodeIDs {
		if store == nil {
			return fmt.Errorf("there is no episode %q. Omit --recall", id)
		} else if _, err := store.Get(id); err != nil {
			return fmt.Errorf("there is no episode %q. Pass --recall only the IDs of episodes that you were shown, or omit it", id)
		}
	}
	return nil
}
