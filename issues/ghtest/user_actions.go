package ghtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

func (s *Server) mustGetIssue(n int) *issue {
	i := s.findIssueByNumber(n)
	if i == nil {
		panicOnError(fmt.Errorf("issue or pull request #%d does not exist", n))
	}
	return i
}

func (s *Server) mustGetComment(id int64) *comment {
	c := s.comments[id]
	if c == nil {
		panicOnError(fmt.Errorf("comment %d does not exist", id))
	}
	return c
}

// CreateIssue opens an issue, with labels applied by its author, and returns its number.
func (u User) CreateIssue(title, body string, labels ...string) int {
	defer u.server.lockState()()
	return u.server.addIssue(u.account, title, body, labels).number
}

// AddLabels adds labels to issue or pull request n, creating any that do not exist.
func (u User) AddLabels(n int, labels ...string) {
	defer u.server.lockState()()
	u.server.addLabels(u.account, u.server.mustGetIssue(n), labels)
}

// RemoveLabels removes labels from issue or pull request n.
func (u User) RemoveLabels(n int, labels ...string) {
	defer u.server.lockState()()
	for _, name := range labels {
		u.server.removeLabel(u.account, u.server.mustGetIssue(n), name)
	}
}

// EditBody replaces the body of issue or pull request n.
func (u User) EditBody(n int, body string) {
	defer u.server.lockState()()
	i := u.server.mustGetIssue(n)
	u.server.editText(u.account, i, &i.editableText, body)
}

// DeleteRevision deletes one revision from the edit history of issue n. Revision 0 is the original.
func (u User) DeleteRevision(n, revision int) {
	defer u.server.lockState()()
	r := u.server.mustGetIssue(n).revisions[revision]
	r.deletedBy, r.deletedAt = u.account, u.server.Now()
}

// SetTitle replaces the title of issue or pull request n.
func (u User) SetTitle(n int, title string) {
	defer u.server.lockState()()
	u.server.setTitle(u.account, u.server.mustGetIssue(n), title)
}

// CloseIssue closes an issue, or a pull request without merging it.
func (u User) CloseIssue(n int) {
	defer u.server.lockState()()
	u.server.closeIssue(u.account, u.server.mustGetIssue(n), "completed", nil)
}

// ReopenIssue reopens an issue or an unmerged pull request.
func (u User) ReopenIssue(n int) {
	defer u.server.lockState()()
	i := u.server.mustGetIssue(n)
	if i.graphQLState() == "MERGED" {
		panicOnError(fmt.Errorf("#%d is merged and cannot be reopened", n))
	}
	u.server.reopenIssue(u.account, i)
}

// AddComment comments on issue or pull request n and returns the comment's ID.
func (u User) AddComment(n int, body string) int64 {
	defer u.server.lockState()()
	return u.server.addIssueComment(u.account, u.server.mustGetIssue(n), body).id
}

// EditComment replaces the text of a comment, an inline comment or a review.
func (u User) EditComment(id int64, body string) {
	defer u.server.lockState()()
	c := u.server.mustGetComment(id)
	u.server.editText(u.account, c.issue, &c.editableText, body)
}

// HideComment minimises a comment, an inline comment or a review.
func (u User) HideComment(id int64) {
	defer u.server.lockState()()
	u.server.mustGetComment(id).hidden = true
}

// DeleteComment deletes a comment or an inline comment.
func (u User) DeleteComment(id int64) {
	defer u.server.lockState()()
	u.server.deleteComment(u.server.mustGetComment(id))
}

// AddBlocker marks issue n as blocked by issue blocker.
func (u User) AddBlocker(n, blocker int) {
	defer u.server.lockState()()
	i := u.server.mustGetIssue(n)
	i.blockers = append(i.blockers, u.server.mustGetIssue(blocker))
}

// AddExternalBlocker marks issue n as blocked by an issue in another repository; see Server.SetExternalIssue.
func (u User) AddExternalBlocker(n int, repository string, blocker int) {
	defer u.server.lockState()()
	i := u.server.mustGetIssue(n)
	i.blockers = append(i.blockers, u.server.ensureExternalIssue(repository, blocker))
}

// AddSubIssue makes issue child a sub-issue of parent.
func (u User) AddSubIssue(parent, child int) {
	defer u.server.lockState()()
	parentIssue, childIssue := u.server.mustGetIssue(parent), u.server.mustGetIssue(child)
	parentIssue.subIssues, childIssue.parent = append(parentIssue.subIssues, childIssue), parentIssue
}

// SetExternalIssue opens or closes issue n in another repository ("owner/name"). Only GraphQL exposes it.
func (s *Server) SetExternalIssue(repository string, n int, open bool) {
	defer s.lockState()()
	if i := s.ensureExternalIssue(repository, n); open {
		s.reopenIssue(nil, i)
	} else {
		s.closeIssue(nil, i, "completed", nil)
	}
}

func (s *Server) ensureExternalIssue(repository string, n int) *issue {
	i := findFirst(s.externalIssues, func(i *issue) bool { return i.number == n && strings.EqualFold(i.externalRepository, repository) })
	if i == nil {
		i = &issue{editableText: s.newText(nil, "", s.Now()), externalRepository: repository, number: n, title: "Elsewhere"}
		s.externalIssues = append(s.externalIssues, i)
	}
	return i
}

// Special file contents for User.CommitFiles.
const (
	DeletedFile     = "\x00deleted"
	SymlinkPrefix   = "\x00symlink "   // followed by the target
	SubmodulePrefix = "\x00submodule " // followed by the commit
)

// CommitFiles commits files, keyed by path, to branch and returns the commit SHA. A new
// branch starts from the default branch. A file that begins with "#!" is executable.
func (u User) CommitFiles(branch, message string, files map[string]string) string {
	s := u.server
	defer s.lockRefs()()
	const tempRef = "refs/ghtest/commit"
	var script strings.Builder
	committer := s.gitIdentityOf(u.account)
	fmt.Fprintf(&script, "commit %s\nmark :1\ncommitter %s <%s> %d +0000\n%s", tempRef, committer.Name, committer.Email, committer.Date.Unix(), formatDataCommand(message+"\n"))
	old := s.BranchTip(branch)
	if parent := cmp.Or(old, s.BranchTip(s.config.DefaultBranch)); parent != "" {
		fmt.Fprintf(&script, "from %s\n", parent)
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		script.WriteString(formatFileChange(path, files[path]))
	}
	fmt.Fprintf(&script, "\nget-mark :1\nreset %s\n", tempRef) // the reset prevents tempRef from being written
	commit := mustSucceed(s.git.runGit(script.String(), "fast-import", "--quiet"))
	panicOnError(s.moveRef(u.account, "refs/heads/"+branch, old, commit))
	return commit
}

// CreateRefs creates each ref at a root commit with its files. One git process writes them all.
func (u User) CreateRefs(filesByRef map[string]map[string]string) {
	s := u.server
	defer s.lockRefs()()
	var script strings.Builder
	committer := s.gitIdentityOf(u.account)
	for ref, files := range filesByRef {
		fmt.Fprintf(&script, "commit %s\ncommitter %s <%s> %d +0000\n%s", ref, committer.Name, committer.Email, committer.Date.Unix(), formatDataCommand("Create "+ref+"\n"))
		for path, content := range files {
			script.WriteString(formatFileChange(path, content))
		}
	}
	mustSucceed(s.git.runGit(script.String(), "fast-import", "--quiet"))
}

// formatFileChange returns a git fast-import file command.
func formatFileChange(path, content string) string {
	path = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(path) + `"`
	if content == DeletedFile {
		return "D " + path + "\n"
	}
	if commit, ok := strings.CutPrefix(content, SubmodulePrefix); ok {
		return "M 160000 " + commit + " " + path + "\n"
	}
	mode := ifElse(strings.HasPrefix(content, "#!"), "100755", "100644")
	if target, ok := strings.CutPrefix(content, SymlinkPrefix); ok {
		mode, content = "120000", target
	}
	return "M " + mode + " inline " + path + "\n" + formatDataCommand(content)
}

func formatDataCommand(content string) string {
	return fmt.Sprintf("data %d\n%s\n", len(content), content)
}

// SetBranch creates branch at revision, or force-updates it.
func (u User) SetBranch(branch, revision string) {
	defer u.server.lockRefs()()
	panicOnError(u.server.moveRef(u.account, "refs/heads/"+branch, u.server.BranchTip(branch), mustSucceed(u.server.git.resolveRevision(revision))))
}

// RenameDefaultBranch renames the default branch, and retargets its pull requests.
func (u User) RenameDefaultBranch(name string) {
	s := u.server
	defer s.lockRefs()()
	mustSucceed(s.git.runGit("", "branch", "--move", s.config.DefaultBranch, name))
	for _, i := range s.pulls {
		if i.pull.base == s.config.DefaultBranch {
			i.pull.base = name
		}
	}
	s.config.DefaultBranch = name
}

// DeleteBranch deletes a branch, which closes its pull requests.
func (u User) DeleteBranch(branch string) {
	defer u.server.lockRefs()()
	panicOnError(u.server.moveRef(u.account, "refs/heads/"+branch, u.server.BranchTip(branch), ""))
}

func (s *Server) mustGetPull(n int) *issue {
	i := s.mustGetIssue(n)
	if i.pull == nil {
		panicOnError(fmt.Errorf("#%d is not a pull request", n))
	}
	return i
}

func (s *Server) mustGetThread(commentID int64) *reviewThread {
	t := s.mustGetComment(commentID).thread
	if t == nil {
		panicOnError(fmt.Errorf("comment %d is not an inline comment", commentID))
	}
	return t
}

// OpenPull opens a pull request from branch to the default branch and returns its number.
func (u User) OpenPull(branch, title, body string) int {
	defer u.server.lockState()()
	return u.server.openPull(u.account, title, body, &pullDetails{branch: branch, base: u.server.config.DefaultBranch}).number
}

// OpenPullFromFork opens a pull request from the user's fork. Its head, revision, must exist in this repository.
func (u User) OpenPullFromFork(branch, revision, title string) int {
	defer u.server.lockState()()
	head := mustSucceed(u.server.git.resolveRevision(revision))
	return u.server.openPull(u.account, title, "", &pullDetails{branch: branch, base: u.server.config.DefaultBranch, fromFork: true, head: head}).number
}

// SetDraft converts pull request n to a draft, or marks it ready for review.
func (u User) SetDraft(n int, draft bool) {
	defer u.server.lockState()()
	u.server.setDraft(u.account, u.server.mustGetPull(n), draft)
}

// MergePull creates a merge commit. On the default branch, closing keywords in
// the body and the commit messages close their issues.
func (u User) MergePull(n int) error {
	defer u.server.lockRefs()()
	if err := u.server.mergePull(u.account, u.server.mustGetPull(n)); err != nil {
		return fmt.Errorf("merging #%d: %w", n, err)
	}
	return nil
}

// InlineComment is a review comment on a line of the pull request's head, or on the whole file if Line is 0.
type InlineComment struct {
	Path      string
	Line      int
	Body      string
	StartLine int // first line of a multi-line comment
}

// AddReview reviews pull request n with state APPROVED, CHANGES_REQUESTED, COMMENTED,
// DISMISSED or PENDING. It returns the IDs of the review and of the inline
// comments, each of which starts a thread.
func (u User) AddReview(n int, state, body string, inline ...InlineComment) (id int64, inlineIDs []int64) {
	defer u.server.lockState()()
	if !slices.Contains([]string{"APPROVED", "CHANGES_REQUESTED", "COMMENTED", "DISMISSED", "PENDING"}, state) {
		panicOnError(fmt.Errorf("invalid review state %q", state))
	}
	i := u.server.mustGetPull(n)
	review := u.server.addReview(u.account, i, state, body)
	for _, in := range inline {
		t := &reviewThread{id: u.server.newID(), issue: i, path: in.Path, startLine: in.StartLine, line: in.Line, diffHunk: u.server.buildDiffHunk(review.commit, in.Path, in.Line)}
		i.pull.threads = append(i.pull.threads, t)
		inlineIDs = append(inlineIDs, u.server.addInlineComment(review, t, in.Body).id)
	}
	return review.id, inlineIDs
}

// ReplyToThread replies in the thread of inlineID and returns the reply's ID.
func (u User) ReplyToThread(inlineID int64, body string) int64 {
	defer u.server.lockState()()
	return u.server.addInlineReply(u.account, u.server.mustGetThread(inlineID), body).id
}

// ResolveThread resolves the thread of inlineID.
func (u User) ResolveThread(inlineID int64) {
	defer u.server.lockState()()
	u.server.mustGetThread(inlineID).resolvedBy = u.account
}

// UnresolveThread unresolves the thread of inlineID.
func (u User) UnresolveThread(inlineID int64) {
	defer u.server.lockState()()
	u.server.mustGetThread(inlineID).resolvedBy = nil
}
