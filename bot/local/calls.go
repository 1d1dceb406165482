package local

import (
	"errors"
	"fmt"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
)

// ErrNoActiveFlow is returned for an agent call outside `afk run` and autonomous mode.
var ErrNoActiveFlow = errors.New("no afk session is active. Use this command in an agent that `afk run` started, or inside the clone after `afk local on` or /afk")

// HandleCall applies call to the current flow, and rewrites the flow's logs.
func (c Clone) HandleCall(call rpc.Call) (response string, err error) {
	if !c.hasMarker() && !pathExists(c.joinPath(StateDir, stateFile)) {
		return "", ErrNoActiveFlow
	}
	err = c.updateState(func(st *workTreeState) error {
		mode, err := c.readMode()
		if err != nil {
			return err
		}
		c.ensureFlow(st, mode)
		f := st.Flow
		if f == nil || f.Task == "" && mode == modeOff {
			return ErrNoActiveFlow
		}
		if response, err = f.HandleCall(call, rpc.Dependencies{Now: nowUTC()}); err != nil || call.FinalCall == nil {
			return err
		}
		f.Branch = c.getCurrentBranch()
		response = fmt.Sprintf("Recorded in %s and %s.", c.joinPath(StateDir, logFile), outcomeFile)
		if mode != modeLoop && mode != modeOff {
			response += " Autonomous mode is off."
		}
		return c.finishFlow(st, classifyFinalCall(f.Report.FinalCall), mode)
	})
	return response, err
}

// ensureFlow begins a flow if the marker was created manually and no flow is active.
func (c Clone) ensureFlow(s *workTreeState, m autonomousMode) {
	if m != modeOff && (s.Flow == nil || s.Flow.hasEnded() && m == modeOn) {
		c.beginFlow(s, "")
	}
}

// finishFlow ends the flow and, except in modeLoop, removes the marker.
func (c Clone) finishFlow(st *workTreeState, status task.Status, m autonomousMode) (err error) {
	st.endFlow(status)
	if view := st.Flow.toIterationView(); view.Task != "" {
		err = c.AppendBranchLog(render.FormatLogLine(view.Journal, *view.LatestIteration()))
	}
	if m == modeLoop {
		return err
	}
	return errors.Join(err, c.removeMarker())
}

func classifyFinalCall(call task.FinalCall) task.Status {
	switch {
	case call.Kind == task.FinalCallAsk:
		return task.StatusNeedsHuman
	case call.Kind == task.FinalCallGiveUp:
		return task.StatusFailed
	case call.RemainingWork != "":
		return task.StatusPartial
	}
	return statusCompleted
}
