package gh

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/afk/afk/issues"
)

const workflowRunFields = "workflowRun {databaseId url event workflow {name}}"

var (
	contextsQuery = connectionQuery{field: "contexts", parentField: "statusCheckRollup", firstPageSize: pageSize, selection: "__typename" +
		" ... on CheckRun {databaseId name status conclusion url detailsUrl title summary checkSuite {" + workflowRunFields + "}}" +
		" ... on StatusContext {context state targetUrl description}"}
	// A run that awaits approval has no jobs yet, so it appears only in checkSuites.
	checkSuitesQuery = connectionQuery{field: "checkSuites", firstPageSize: pageSize, selection: "conclusion " + workflowRunFields}
)

var hiddenChecksMessage = "afk cannot read some CI results. " + readChecks.describeRemedy()

type commitNode struct {
	node
	Oid               string
	CheckSuites       connection[checkSuiteNode]
	StatusCheckRollup struct{ Contexts connection[checkContextNode] }
}

type checkSuiteNode struct {
	Conclusion  string
	WorkflowRun workflowRunNode
}

type workflowRunNode struct {
	DatabaseID int64
	URL, Event string
	Workflow   struct{ Name string }
}

// checkContextNode is a check run or a commit status.
type checkContextNode struct {
	Type string `json:"__typename"`

	DatabaseID                      int64
	Name, Status, Conclusion        string
	URL, DetailsURL, Title, Summary string
	CheckSuite                      checkSuiteNode

	Context, State, TargetURL, Description string
}

func (n *commitNode) listNextPages(isIgnorable func(graphQLError) bool) []queryPart {
	return slices.Concat(
		n.StatusCheckRollup.Contexts.buildNextPageQuery(n.node, contextsQuery, isIgnorable),
		n.CheckSuites.buildNextPageQuery(n.node, checkSuitesQuery, isIgnorable),
	)
}

// workflowKey groups the runs on one commit that supersede each other.
type workflowKey struct{ workflow, event string }

func (r workflowRunNode) getWorkflowKey() workflowKey { return workflowKey{r.Workflow.Name, r.Event} }

// listChecks returns the latest run of each check, then the workflow runs that await approval.
func (n *commitNode) listChecks() (all []issues.Check) {
	type identity struct {
		workflowKey
		run, status string
	}
	indexByID := map[identity]int{}
	oldestFirst := func(a, b *checkContextNode) int { return cmp.Compare(a.DatabaseID, b.DatabaseID) }
	for _, c := range slices.SortedStableFunc(n.StatusCheckRollup.Contexts.iterateNodes, oldestFirst) {
		id := identity{c.CheckSuite.WorkflowRun.getWorkflowKey(), c.Name, c.Context}
		if i, seen := indexByID[id]; seen {
			all[i] = c.toCheck()
		} else {
			indexByID[id], all = len(all), append(all, c.toCheck())
		}
	}
	for _, run := range n.listRunsAwaitingApproval() {
		if !slices.ContainsFunc(all, func(job issues.Check) bool { return job.RunID == run.DatabaseID }) {
			all = append(all, run.toCheck(run.Workflow.Name, issues.CheckAwaitingApproval, run.URL))
		}
	}
	return all
}

// listRunsAwaitingApproval excludes runs that a later run has superseded.
func (n *commitNode) listRunsAwaitingApproval() (awaiting []workflowRunNode) {
	latest := map[workflowKey]int64{}
	for suite := range n.CheckSuites.iterateNodes {
		run := suite.WorkflowRun
		latest[run.getWorkflowKey()] = max(latest[run.getWorkflowKey()], run.DatabaseID)
		if suite.Conclusion == "ACTION_REQUIRED" && run.DatabaseID != 0 {
			awaiting = append(awaiting, run)
		}
	}
	return slices.DeleteFunc(awaiting, func(run workflowRunNode) bool { return run.DatabaseID < latest[run.getWorkflowKey()] })
}

func (r workflowRunNode) toCheck(name string, state issues.CheckState, url string) issues.Check {
	return issues.Check{Name: name, State: state, URL: url, Workflow: r.Workflow.Name, Event: r.Event, RunID: r.DatabaseID}
}

func (n *checkContextNode) toCheck() issues.Check {
	if n.Type == "StatusContext" {
		return issues.Check{Name: n.Context, State: parseCheckState(n.State), URL: n.TargetURL, Summary: n.Description}
	}
	check := n.CheckSuite.WorkflowRun.toCheck(n.Name, parseCheckState(cmp.Or(n.Conclusion, n.Status)), cmp.Or(n.DetailsURL, n.URL))
	check.Summary = strings.TrimSpace(n.Title + "\n\n" + n.Summary)
	if check.RunID != 0 {
		check.JobID = n.DatabaseID // a job has the same ID as its check run
	}
	return check
}

// parseCheckState converts a check run's conclusion or status, or a commit status's state.
func parseCheckState(value string) issues.CheckState {
	switch value {
	case "SUCCESS", "NEUTRAL", "SKIPPED":
		return issues.CheckPassed
	case "FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE":
		return issues.CheckFailed
	case "CANCELLED", "STALE":
		return issues.CheckCancelled
	case "ACTION_REQUIRED", "WAITING":
		return issues.CheckAwaitingApproval
	}
	return issues.CheckRunning
}

// HasRunEnded reports whether the given attempt of a workflow run is known to have ended.
// It returns false for an unknown runID, which may belong to another repository.
func (c *Client) HasRunEnded(ctx context.Context, runID int64, attempt int) (bool, error) {
	owner, name := c.getOwnerAndName()
	run, _, err := c.rest.Actions.GetWorkflowRunByID(ctx, owner, name, runID)
	if getStatusCode(err) == http.StatusNotFound {
		return false, nil
	} else if err != nil {
		return false, wrapError(err, fmt.Sprint("read workflow run ", runID), readActions)
	}
	superseded := 0 < attempt && attempt < run.GetRunAttempt()
	return superseded || run.GetStatus() == "completed", nil
}
