package ghtest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// WorkflowRun is one attempt of a workflow run.
type WorkflowRun struct {
	ID       int64  // zero creates a run
	Attempt  int    // zero is the latest
	Workflow string // by default "CI"
	Event    string // by default "pull_request"
	Commit   string // any revision; by default the default branch
	// State is queued, in_progress, waiting, or a conclusion: success, failure,
	// cancelled, timed_out, action_required and so on. If empty, it is derived from the run's checks.
	State string
}

// Check is a check run: a job of a workflow, or another App's report.
type Check struct {
	Commit   string // any revision; by default the default branch
	Name     string
	State    string // same values as WorkflowRun.State; required
	Workflow string // makes it a job in this workflow's run on the commit
	RunID    int64  // makes it a job in this run, on that run's commit
	Summary  string
	Log      string // job log; empty simulates an expired log
}

type storedRun struct {
	WorkflowRun
	suiteID       int64
	branch        string
	attemptStates []string // by attempt number minus 1
	createdAt     time.Time
}

type checkRun struct {
	Check
	id        int64
	run       *storedRun
	attempt   int
	createdAt time.Time
}

type commitStatus struct {
	id                                  int64
	commit, context, state, description string
	createdAt                           time.Time
}

// splitRunState splits state into GitHub's status and conclusion.
func splitRunState(state string) (status, conclusion string) {
	if slices.Contains([]string{"queued", "in_progress", "waiting", "requested", "pending"}, state) {
		return state, ""
	}
	return "completed", state
}

// SetRun adds a workflow run or attempt, or updates its state, and returns the run ID.
func (s *Server) SetRun(r WorkflowRun) int64 {
	defer s.lockState()()
	return s.setRun(r).ID
}

func (s *Server) setRun(r WorkflowRun) *storedRun {
	stored := s.findRunByID(r.ID)
	if stored == nil {
		stored = &storedRun{WorkflowRun: r, suiteID: s.newID(), createdAt: s.Now()}
		stored.ID, stored.Commit = cmp.Or(r.ID, s.newID()), s.mustResolveRevision(r.Commit)
		stored.Workflow, stored.Event = cmp.Or(r.Workflow, "CI"), cmp.Or(r.Event, "pull_request")
		branches := mustSucceed(s.git.runGit("", "for-each-ref", "--format=%(refname:lstrip=2)", "--points-at", stored.Commit, "refs/heads"))
		stored.branch, _, _ = strings.Cut(branches, "\n")
		s.runs = append(s.runs, stored)
	}
	attempt := cmp.Or(r.Attempt, len(stored.attemptStates), 1)
	for len(stored.attemptStates) < attempt {
		stored.attemptStates = append(stored.attemptStates, "failure")
	}
	stored.attemptStates[attempt-1] = r.State
	return stored
}

// mustResolveRevision treats an empty revision as the default branch, even before its first commit.
func (s *Server) mustResolveRevision(revision string) string {
	if revision == "" {
		return cmp.Or(s.BranchTip(s.config.DefaultBranch), zeroSHA)
	}
	return mustSucceed(s.git.resolveRevision(revision))
}

func (s *Server) findRunByID(id int64) *storedRun {
	return findFirst(s.runs, func(r *storedRun) bool { return r.ID == id })
}

func (r *storedRun) workflowPath() string {
	return workflowsDir + "/" + strings.ToLower(strings.ReplaceAll(r.Workflow, " ", "-")) + ".yml"
}

// AddCheck adds a check run, superseding any of the same name, and returns its ID, which is also the job ID.
func (s *Server) AddCheck(c Check) int64 {
	defer s.lockState()()
	r := s.findRunByID(c.RunID)
	if c.State == "" || r == nil && c.RunID != 0 {
		panicOnError(fmt.Errorf("check %q requires a State, and its RunID must exist", c.Name))
	}
	if r != nil {
		c.Commit = r.Commit
	} else if c.Commit = s.mustResolveRevision(c.Commit); c.Workflow != "" {
		r = findFirst(reverseCopy(s.runs), func(r *storedRun) bool { return r.Commit == c.Commit && r.Workflow == c.Workflow })
		if r == nil {
			r = s.setRun(WorkflowRun{Workflow: c.Workflow, Commit: c.Commit})
		}
	}
	added := &checkRun{Check: c, id: s.newID(), run: r, createdAt: s.Now()}
	if r != nil {
		added.attempt = len(r.attemptStates)
	}
	if c.Log != "" {
		s.storeDownload(added.logPath(), []byte(c.Log))
	}
	s.checks = append(s.checks, added)
	return added.id
}

func (c *checkRun) logPath() string { return fmt.Sprintf("/logs/%d.txt", c.id) }

// The App that reports the checks that are not workflow jobs.
const (
	externalAppSlug = "other-ci"
	externalAppID   = 254
)

func (s *Server) checkRunURL(c *checkRun) string {
	if c.run == nil {
		return s.webURL("/runs/%d", c.id)
	}
	return s.webURL("/actions/runs/%d/job/%d", c.run.ID, c.id)
}

// SetCommitStatus sets a commit status on revision. state is pending, success, failure or error.
func (s *Server) SetCommitStatus(revision, context, state, description string) {
	defer s.lockState()()
	commit := s.mustResolveRevision(revision)
	s.statuses = slices.DeleteFunc(s.statuses, func(old *commitStatus) bool { return old.commit == commit && old.context == context })
	s.statuses = append(s.statuses, &commitStatus{s.newID(), commit, context, state, description, s.Now()})
}

func (st *commitStatus) targetURL() string { return fmt.Sprintf("https://ci.example/builds/%d", st.id) }

func (s *Server) listCommitStatuses(commit string) []*commitStatus {
	return filterSlice(s.statuses, func(st *commitStatus) bool { return st.commit == commit })
}

func (s *Server) listCommitChecks(commit string) []*checkRun {
	return filterSlice(s.checks, func(c *checkRun) bool { return c.Commit == commit })
}

// filterLatestChecks drops checks superseded by a later one with the same name and run.
func filterLatestChecks(checks []*checkRun) []*checkRun {
	return filterSlice(checks, func(c *checkRun) bool {
		return !slices.ContainsFunc(checks, func(later *checkRun) bool {
			return later.id > c.id && later.Name == c.Name && later.run == c.run
		})
	})
}

// combineStates reduces states to failure, pending or success.
func combineStates(states []string) string {
	result := "success"
	for _, state := range states {
		switch _, conclusion := splitRunState(state); conclusion {
		case "":
			result = "pending"
		case "success", "neutral", "skipped":
		default:
			return "failure"
		}
	}
	return result
}

func listCheckStates(checks []*checkRun) []string {
	return mapSlice(filterLatestChecks(checks), func(c *checkRun) string { return c.State })
}

func listStatusStates(statuses []*commitStatus) []string {
	return mapSlice(statuses, func(st *commitStatus) string { return st.state })
}

// computeSuiteState returns in_progress until every check has completed.
func computeSuiteState(checks []*checkRun) string {
	states := listCheckStates(checks)
	running := slices.ContainsFunc(states, func(state string) bool { return combineStates([]string{state}) == "pending" })
	return ifElse(running || len(states) == 0, "in_progress", combineStates(states))
}

func (s *Server) computeRunState(r *storedRun, attempt int) string {
	jobs := filterSlice(s.checks, func(c *checkRun) bool { return c.run == r && c.attempt <= attempt })
	return cmp.Or(r.attemptStates[attempt-1], computeSuiteState(jobs))
}

// matchesQueryParam reports whether parameter is absent or equals one of values.
func (c *restCall) matchesQueryParam(parameter string, values ...string) bool {
	requested := c.exchange.Query.Get(parameter)
	return requested == "" || slices.Contains(values, requested)
}

func (c *restCall) listCheckRuns() response {
	commit, err := c.server.git.resolveRevision(c.params["ref"])
	if err != nil {
		return respondUnprocessable("No commit found for SHA: " + c.params["ref"])
	}
	checks := c.server.listCommitChecks(commit)
	checks = filterSlice(ifElse(c.matchesQueryParam("filter", "latest"), filterLatestChecks(checks), checks), func(check *checkRun) bool {
		status, _ := splitRunState(check.State)
		return c.matchesQueryParam("check_name", check.Name) && c.matchesQueryParam("status", status)
	})
	return paginateWithTotal(c, "check_runs", reverseCopy(checks), c.checkJSON, nil)
}

func (c *checkRun) appIdentity() (id int64, slug string) {
	if c.run == nil {
		return externalAppID, externalAppSlug
	}
	return actionsAppID, "github-actions"
}

func (c *checkRun) suiteID() int64 { return cmp.Or(derefOrZero(c.run).suiteID, externalAppID) }

func (c *restCall) checkJSON(check *checkRun) jsonObject {
	status, conclusion := splitRunState(check.State)
	self := c.server.restURL("/check-runs/%d", check.id)
	return jsonObject{
		"id": check.id, "node_id": formatNodeID("CR", check.id), "name": check.Name, "head_sha": check.Commit, "external_id": "",
		"url": self, "html_url": c.server.checkRunURL(check), "details_url": c.server.checkRunURL(check),
		"status": status, "conclusion": nullIfZero(conclusion),
		"started_at": formatTimestamp(check.createdAt), "completed_at": ifElse(conclusion == "", nil, formatTimestamp(check.createdAt)),
		"check_suite": jsonObject{"id": check.suiteID()}, "app": c.server.appJSON(check.appIdentity()), "pull_requests": []any{},
		"output": jsonObject{"title": nil, "summary": nullIfZero(check.Summary), "text": nil, "annotations_count": 0, "annotations_url": self + "/annotations"},
	}
}

func (c *restCall) getCombinedStatus() response {
	commit, err := c.server.git.resolveRevision(c.params["ref"])
	if err != nil {
		return respondNotFound()
	}
	statuses, self := c.server.listCommitStatuses(commit), c.server.restURL("/commits/%s", commit)
	return paginateWithTotal(c, "statuses", statuses, func(st *commitStatus) jsonObject {
		return jsonObject{
			"id": st.id, "node_id": formatNodeID("SC", st.id), "url": self, "avatar_url": nil, "target_url": st.targetURL(),
			"context": st.context, "state": st.state, "description": nullIfZero(st.description),
			"created_at": formatTimestamp(st.createdAt), "updated_at": formatTimestamp(st.createdAt),
		}
	}, jsonObject{
		"state": ifElse(len(statuses) == 0, "pending", combineStates(listStatusStates(statuses))),
		"sha":   commit, "url": self + "/status", "commit_url": self, "repository": c.server.repositoryJSON(),
	})
}

func (c *restCall) listRuns() response {
	runs := filterSlice(c.server.runs, func(r *storedRun) bool {
		status, conclusion := splitRunState(c.server.computeRunState(r, len(r.attemptStates)))
		return c.matchesQueryParam("head_sha", r.Commit) && c.matchesQueryParam("branch", r.branch) && c.matchesQueryParam("event", r.Event) && c.matchesQueryParam("status", status, conclusion)
	})
	return paginateWithTotal(c, "workflow_runs", reverseCopy(runs), func(r *storedRun) jsonObject { return c.runJSON(r, len(r.attemptStates)) }, nil)
}

func (c *restCall) getRun() response {
	r, attempt := c.server.findRunByID(c.parseIDParam("run_id")), int(c.parseIDParam("attempt_number"))
	if r == nil || attempt > len(r.attemptStates) {
		return respondNotFound()
	}
	return respondOK(c.runJSON(r, cmp.Or(attempt, len(r.attemptStates))))
}

func (c *restCall) runJSON(r *storedRun, attempt int) jsonObject {
	status, conclusion := splitRunState(c.server.computeRunState(r, attempt))
	self := c.server.restURL("/actions/runs/%d", r.ID)
	return mergeFields(buildURLFields(self, "jobs", "logs", "check_suite", "cancel", "rerun", "artifacts", "workflow"), jsonObject{
		"id": r.ID, "node_id": formatNodeID("WFR", r.ID), "url": self, "html_url": c.server.webURL("/actions/runs/%d", r.ID),
		"name": r.Workflow, "display_title": r.Workflow, "path": r.workflowPath(), "event": r.Event,
		"workflow_id": 1, "run_number": 1, "run_attempt": attempt, "check_suite_id": r.suiteID,
		"status": status, "conclusion": nullIfZero(conclusion), "created_at": formatTimestamp(r.createdAt), "updated_at": formatTimestamp(r.createdAt),
		"head_sha": r.Commit, "head_branch": nullIfZero(r.branch), "head_commit": nil, "pull_requests": []any{},
		"repository": c.server.repositoryJSON(), "head_repository": c.server.repositoryJSON(),
	})
}

func (c *restCall) getJobLog() response {
	job := findFirst(c.server.checks, func(check *checkRun) bool { return check.id == c.parseIDParam("job_id") && check.run != nil })
	switch {
	case job == nil:
		return respondNotFound()
	case job.Log == "":
		return respondError(http.StatusGone, "Gone")
	}
	return response{status: http.StatusFound}.withHeader("Location", c.server.storageURL+c.server.signDownloadPath(job.logPath(), time.Minute))
}
