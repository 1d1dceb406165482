package rpc

import (
	"errors"
	"fmt"

	"github.com/afk/afk/bot/task"
)

// handleFinalCall validates and records finalCall, replacing any earlier one.
func (s *State) handleFinalCall(finalCall task.FinalCall) (string, error) {
	if err := s.validateFinalCall(finalCall); err != nil {
		return "", err
	}
	s.Report.FinalCall = finalCall
	return "Recorded. Stop now; afk runs the remaining steps.", nil
}

func (s *State) validateFinalCall(c task.FinalCall) error {
	plan, isDone, isAsk := s.Report.Plan, c.Kind == task.FinalCallDone, c.Kind == task.FinalCallAsk
	switch {
	case !isDone && !isAsk && c.Kind != task.FinalCallGiveUp:
		return errors.New("a turn ends with done, ask or give-up")
	case isDone && s.Role != RoleReview && plan == nil:
		return errors.New("done needs an accepted plan; first run " +
			"`afk agent plan --goal T --criterion T --approach T --task T`, then call done again")
	case isDone && c.Summary == "":
		return errors.New("done needs --summary: what you did or found, and why")
	case isDone && plan != nil && len(c.Evidence) > 0 &&
		(len(c.Evidence) > len(plan.Criteria) || len(c.Evidence) < len(plan.Criteria) && c.RemainingWork == ""):
		return fmt.Errorf("give one --evidence for each criterion, in the plan's order: it has %d and you gave %d", len(plan.Criteria), len(c.Evidence))
	case isAsk && s.Role == RoleReview:
		return errors.New("a reviewer cannot ask; report the concern with `afk agent finding`, then `afk agent done`")
	case isAsk && c.Question == "":
		return errors.New("ask needs the question, after any --option")
	case c.Kind == task.FinalCallGiveUp && c.Critique == "":
		return errors.New("give-up needs --critique: what went wrong, and what to do differently")
	case exceedsItemLimit(c.Evidence, c.Options):
		return fmt.Errorf("a call takes at most %d of --evidence or --option; merge some", maxItemCount)
	}
	return nil
}

// handleStop returns the reason to block the agent's stop, or "" to allow it.
func (s *State) handleStop() string {
	if s.Report.FinalCall.Kind != task.FinalCallNone || s.BlockedStopCount >= maxBlockedStopCount {
		return ""
	}
	s.BlockedStopCount++
	if s.Role == RoleReview {
		return "You stopped without finishing the review. Report each defect with `afk agent finding`, " +
			"then run `afk agent done --summary T`."
	}
	return "You stopped without telling afk how the work ended, and nothing you left running will be waited for. " +
		"Finish the work, then run one of: `afk agent done --summary T` (after `afk agent plan`; " +
		"add `--remaining T` if part is left), `afk agent ask QUESTION`, `afk agent give-up --critique T`."
}
