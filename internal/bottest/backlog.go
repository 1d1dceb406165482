package bottest

import (
	"encoding/json"
	"fmt"

	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

// SeedOldBacklog adds stuckCount issues that are alternately needs-human and failed, with journals, and
// then blockedCount issues that an open issue blocks, alternately through the body and a dependency.
func SeedOldBacklog(server *ghtest.Server, maintainer ghtest.User, stuckCount, blockedCount int) {
	var journals []task.Journal
	for i := range stuckCount {
		journals = append(journals, CreateStuckIssue(server, maintainer, []task.Status{task.StatusNeedsHuman, task.StatusFailed}[i%2]))
	}
	StoreJournals(maintainer, journals...)
	for i := range blockedCount {
		if blocker := maintainer.CreateIssue("A blocker", ""); i%2 == 0 {
			maintainer.CreateIssue("Blocked", fmt.Sprint("Blocked by #", blocker), "afk")
		} else {
			maintainer.AddBlocker(maintainer.CreateIssue("Blocked", "", "afk"), blocker)
		}
	}
}

// CreateStuckIssue adds an issue as a job leaves it after one iteration with status,
// which is StatusNeedsHuman or StatusFailed. It returns the journal without storing it.
func CreateStuckIssue(server *ghtest.Server, maintainer ghtest.User, status task.Status) task.Journal {
	number, bot := maintainer.CreateIssue("Stuck", "It says helo.", "afk"), server.User("github-actions[bot]")
	bot.AddLabels(number, task.LabelWorking)
	commentID := bot.AddComment(number, task.FormatMarker("report")+"\nafk stopped.")
	bot.RemoveLabels(number, task.LabelWorking)
	bot.AddLabels(number, "afk:"+string(status))
	key := task.IssueKey(number)
	return task.Journal{Task: key, Title: "Stuck", Label: "afk", Branch: key.BuildBranchName("Stuck"), BaseBranch: "main", Iterations: []task.Iteration{{
		ID: "first", PostedAs: issues.Actor{Login: "github-actions", IsBot: true}, ApprovalID: server.FindLabelEventID(number, "afk"),
		StartedAt: journal.Now(), Outcome: &task.Outcome{Status: status, At: journal.Now()}, Reported: true, CommentID: commentID,
	}}}
}

// StoreJournals creates the ref of each journal, which must not exist.
func StoreJournals(user ghtest.User, journals ...task.Journal) {
	filesByRef := map[string]Files{}
	for _, j := range journals {
		data, _ := json.Marshal(struct { // journals always marshal
			Version int `json:"version"`
			task.Journal
		}{journal.Version, j})
		filesByRef["refs/afk/tasks/"+string(j.Task)] = Files{"journal.json": string(data)}
	}
	user.CreateRefs(filesByRef)
}
