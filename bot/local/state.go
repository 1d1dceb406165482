package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
)

const stateFile, logFile, outcomeFile = "state.json", "autonomous-log.md", "outcome.md"

// Statuses specific to local mode, in which afk neither validates the work nor opens the pull request.
const (
	statusInProgress task.Status = "in progress"
	statusCompleted  task.Status = "completed"
	statusStopped    task.Status = "stopped"
)

// workTreeState is the content of stateFile.
type workTreeState struct {
	Flow  *autonomousFlow         `json:"flow,omitempty"`
	Tasks map[task.Key]taskRecord `json:"tasks,omitempty"`

	replacedFlow *autonomousFlow // the flow that the current update replaced
}

// autonomousFlow is one period of autonomous work, from its start to the agent's final call.
type autonomousFlow struct {
	rpc.State
	Task      task.Key     `json:"task,omitempty"` // set by `afk local prompt`
	Branch    string       `json:"branch"`
	StartedAt time.Time    `json:"started"`
	Outcome   task.Outcome `json:"outcome"`
}

func (f *autonomousFlow) hasEnded() bool { return f.Outcome.Status != statusInProgress }

func (f *autonomousFlow) toIterationView() render.IterationView {
	it := task.Iteration{StartedAt: f.StartedAt, Outcome: &f.Outcome, Attempts: []task.Attempt{{AgentReport: f.Report}}}
	return render.IterationView{Task: f.Task, Branch: f.Branch, Iterations: []task.Iteration{it}}
}

func nowUTC() time.Time { return time.Now().UTC() }

func (c Clone) beginFlow(s *workTreeState, key task.Key) {
	s.replacedFlow = s.Flow
	s.Flow = &autonomousFlow{Role: rpc.RoleWork, Task: key, Branch: c.getCurrentBranch(), StartedAt: nowUTC(), Outcome: task.Outcome{Status: statusInProgress}}
}

func (s *workTreeState) endFlow(status task.Status) {
	s.Flow.Outcome = task.Outcome{Status: status, At: nowUTC()}
	if t, ok := s.Tasks[s.Flow.Task]; ok {
		t.Status, t.UpdatedAt = status, nowUTC()
		s.Tasks[s.Flow.Task] = t
	}
}

func (c Clone) readState() (s workTreeState, err error) {
	data, err := os.ReadFile(c.joinPath(StateDir, stateFile))
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, fmt.Errorf("%s cannot be read; delete it to reset the state: %w", c.joinPath(StateDir, stateFile), err)
	}
	return s, nil
}

func (c Clone) hasOpenTask() bool {
	s, err := c.readState()
	return err == nil && s.Flow != nil && s.Flow.Task != "" && !s.Flow.hasEnded()
}

// updateState applies change under a file lock, since hooks and subagents run concurrently.
func (c Clone) updateState(change func(*workTreeState) error) error {
	if _, err := writeIfChanged(c.joinPath(StateDir, ".gitignore"), "*\n"); err != nil {
		return err
	}
	dir, err := os.Open(c.joinPath(StateDir))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("locking %s: %w", dir.Name(), err)
	}
	s, err := c.readState()
	if err != nil {
		return err
	}
	if err := change(&s); err != nil {
		return err
	}
	return c.saveState(s)
}

func (c Clone) saveState(s workTreeState) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	tempPath := c.joinPath(StateDir, stateFile+".new")
	if err := os.WriteFile(tempPath, data, 0o600); err != nil {
		return err
	}
	if err := os.Rename(tempPath, c.joinPath(StateDir, stateFile)); err != nil || s.Flow == nil {
		return err
	}
	if f := s.replacedFlow; f != nil && (f.Report.Plan != nil || f.Report.FinalCall.Kind != task.FinalCallNone || f.LogBytes > 0) {
		err = f.writeLogs(c.joinPath(StateDir, "earlier", f.StartedAt.Format("20060102-150405.000")))
	}
	return errors.Join(err, s.Flow.writeLogs(c.joinPath(StateDir)))
}

func (f *autonomousFlow) writeLogs(dir string) error {
	_, logErr := writeIfChanged(dir+"/"+logFile, render.FormatFlowLog(f.toIterationView()))
	_, outcomeErr := writeIfChanged(dir+"/"+outcomeFile, render.FormatFlowOutcome(f.toIterationView()))
	return errors.Join(logErr, outcomeErr)
}
