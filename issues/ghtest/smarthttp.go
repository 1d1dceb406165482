package ghtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	uploadPackService  = "git-upload-pack"
	receivePackService = "git-receive-pack"
	flushPacket        = "0000"
)

// authorizeGitRequest returns the error for a denied git or LFS request, or status 0.
func (x *exchange) authorizeGitRequest(write bool) (status int, message string) {
	defer x.server.lockState()()
	parts := strings.SplitN(x.Path, "/", 4)
	switch {
	case x.hasInvalidCredential(), x.token == nil && (write || x.server.config.Private):
		return http.StatusUnauthorized, "Invalid username or token."
	case len(parts) < 4 || !x.server.matchesRepositoryName(parts[1]+"/"+strings.TrimSuffix(parts[2], ".git")) || !x.server.canSeeRepository(x.token):
		return http.StatusNotFound, "Repository not found."
	case !x.server.hasPermission(x.token, "contents", write):
		return http.StatusForbidden, fmt.Sprintf("Permission to %s.git denied to %s.", x.server.fullName(), x.Actor)
	}
	return 0, ""
}

func (x *exchange) serveGit(w http.ResponseWriter) {
	service := x.Path[strings.LastIndex(x.Path, "/")+1:]
	advertise := service == "refs"
	if advertise {
		service = x.Query.Get("service")
	}
	if service != uploadPackService && service != receivePackService {
		http.Error(w, "Please upgrade your git client.", http.StatusForbidden)
		return
	}
	if status, message := x.authorizeGitRequest(service == receivePackService); status != 0 {
		w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
		http.Error(w, message, status)
		return
	}
	w.Header().Set("Content-Type", "application/x-"+service+ifElse(advertise, "-advertisement", "-result"))
	switch {
	case advertise:
		if service == receivePackService || !strings.Contains(x.Header.Get("Git-Protocol"), "version=2") {
			_, _ = io.WriteString(w, encodePktLine("# service="+service+"\n")+flushPacket)
		}
		x.runService(x.httpRequest.Context(), w, service, "--advertise-refs")
	case x.IsWrite:
		_, _ = w.Write(x.receivePush())
	default:
		x.runService(x.httpRequest.Context(), w, service)
	}
}

func (x *exchange) runService(ctx context.Context, w io.Writer, service string, flags ...string) {
	cmd := x.server.git.newCommand(ctx, slices.Concat([]string{strings.TrimPrefix(service, "git-"), "--stateless-rpc"}, flags, []string{"."})...)
	cmd.Env = append(cmd.Env, "GIT_PROTOCOL="+x.Header.Get("Git-Protocol"))
	cmd.Stdin, cmd.Stdout = bytes.NewReader(x.body), w
	_ = cmd.Run() // git reports errors to the client
}

// receivePush completes a push even if the client disconnects, and returns the status report.
func (x *exchange) receivePush() []byte {
	x.server.pushMu.Lock()
	defer x.server.pushMu.Unlock()
	if report := x.checkPushRules(); report != "" {
		return []byte(report)
	}
	var report bytes.Buffer
	x.runService(context.Background(), &report, receivePackService)
	lines := x.push.parseReportLines(report.Bytes())
	defer x.server.lockState()()
	for _, u := range x.push.updates {
		if slices.Contains(lines, "ok "+u.Ref+"\n") && u.Old != u.New {
			x.server.recordRefUpdate(x.token.account, u)
		}
	}
	return report.Bytes()
}

// pushRequest is the parsed input of receive-pack.
type pushRequest struct {
	updates  []RefUpdate
	sideband bool
	pack     []byte
}

func parsePush(body []byte) *pushRequest {
	lines, pack := decodePktLines(body)
	p := &pushRequest{pack: pack}
	emptyIfZeroSHA := func(sha string) string { return ifElse(strings.Trim(sha, "0") == "", "", sha) }
	for _, line := range lines {
		command, capabilities, _ := strings.Cut(line, "\x00")
		p.sideband = p.sideband || strings.Contains(capabilities, "side-band")
		if f := strings.Fields(command); len(f) == 3 {
			p.updates = append(p.updates, RefUpdate{Old: emptyIfZeroSHA(f[0]), New: emptyIfZeroSHA(f[1]), Ref: f[2]})
		}
	}
	return p
}

func (p *pushRequest) parseReportLines(report []byte) []string {
	lines, _ := decodePktLines(report)
	if !p.sideband {
		return lines
	}
	var inner []byte
	for _, line := range lines {
		if data, ok := strings.CutPrefix(line, "\x01"); ok {
			inner = append(inner, data...)
		}
	}
	lines, _ = decodePktLines(inner)
	return lines
}

// buildRejectionReport returns a report that rejects every ref with reason, preceded by the sideband message notice.
func (p *pushRequest) buildRejectionReport(reason, notice string) string {
	lines := []string{encodePktLine("unpack ok\n")}
	for _, u := range p.updates {
		lines = append(lines, encodePktLine("ng "+u.Ref+" "+reason+"\n"))
	}
	lines = append(lines, flushPacket)
	if p.sideband {
		lines = mapSlice(lines, func(line string) string { return encodePktLine("\x01" + line) })
		lines = slices.Concat([]string{encodePktLine("\x02" + notice)}, lines, []string{flushPacket})
	}
	return strings.Join(lines, "")
}

func encodePktLine(line string) string { return fmt.Sprintf("%04x%s", len(line)+4, line) }

// decodePktLines parses git pkt-lines up to the first flush packet or invalid length.
func decodePktLines(data []byte) (lines []string, rest []byte) {
	for len(data) >= 4 {
		n, err := strconv.ParseUint(string(data[:4]), 16, 16)
		if err != nil || n < 4 || int(n) > len(data) {
			return lines, data[4:]
		}
		lines, data = append(lines, string(data[4:n])), data[n:]
	}
	return lines, nil
}

// Rule is a ruleset rule. The API reports any Type, even one unknown to GitHub;
// only required_signatures, creation, update and commit_message_pattern (as "must not contain") are enforced.
type Rule struct {
	Type          string
	BranchPattern string // a glob, such as "afk/**"; empty for all
	Parameters    map[string]any
}

func (s Settings) listBranchRules(branch string) []Rule {
	return filterSlice(s.Rules, func(r Rule) bool {
		matches, _ := doublestar.Match(r.BranchPattern, branch)
		return matches || r.BranchPattern == ""
	})
}

const workflowsDir = ".github/workflows"

// checkPushRules returns the rejection report if the settings forbid the push, or "".
func (x *exchange) checkPushRules() string {
	defer x.server.lockState()()
	if x.server.settings.WorkflowCheckTimeouts > 0 {
		x.server.settings.WorkflowCheckTimeouts--
		return x.push.buildRejectionReport("Unable to determine if workflow can be created or updated due to timeout; `workflows` scope may be required.", "")
	}
	if !x.server.settings.RejectWorkflowChanges && !x.server.settings.RejectStaleWorkflows && len(x.server.settings.Rules)+len(x.server.settings.QueuedBranches) == 0 {
		return ""
	}
	// Unpack the commits so that they can be inspected. receive-pack reports an invalid pack itself.
	_, _ = x.server.git.runGit(string(x.push.pack), "unpack-objects", "-q", "--strict")
	for _, u := range x.push.updates {
		if reason := x.server.checkWorkflowChanges(x.token, u); reason != "" {
			return x.push.buildRejectionReport(reason, "")
		}
		if slices.Contains(x.server.settings.QueuedBranches, strings.TrimPrefix(u.Ref, "refs/heads/")) {
			notice := "error: GH006: Protected branch update failed for " + u.Ref + ".\nerror: A pull request for this branch has been added to a merge queue.\n"
			return x.push.buildRejectionReport("protected branch hook declined", notice)
		}
		if violation := x.server.findRuleViolation(u); violation != "" {
			notice := fmt.Sprintf("error: GH013: Repository rule violations found for %s.\n\n- %s\n\n", u.Ref, violation)
			return x.push.buildRejectionReport("push declined due to repository rule violations", notice)
		}
	}
	return ""
}

func (s *Server) checkWorkflowChanges(t *token, u RefUpdate) string {
	if u.New == "" || !strings.HasPrefix(u.Ref, "refs/heads/") {
		return ""
	}
	var paths string
	if s.settings.RejectWorkflowChanges {
		paths, _ = s.git.runGit("", "log", "--format=", "--name-only", "-c", u.New, "--not", "--branches", "--", workflowsDir)
	}
	if base := s.BranchTip(s.config.DefaultBranch); s.settings.RejectStaleWorkflows && paths == "" && u.Old == "" && base != "" {
		paths, _ = s.git.runGit("", "diff", "--name-only", "--no-renames", "--diff-filter=AM", base, u.New, "--", workflowsDir)
	}
	path, _, _ := strings.Cut(strings.TrimSpace(paths), "\n")
	switch {
	case path == "":
		return ""
	case t.account.isBot:
		return "refusing to allow a GitHub App to create or update workflow `" + path + "` without `workflows` permission"
	}
	return "refusing to allow a Personal Access Token to create or update workflow `" + path + "` without `workflow` scope"
}

func (s *Server) findRuleViolation(u RefUpdate) string {
	branch, isBranch := strings.CutPrefix(u.Ref, "refs/heads/")
	if !isBranch || u.New == "" {
		return ""
	}
	for _, rule := range s.settings.listBranchRules(branch) {
		switch {
		case rule.Type == "creation" && u.Old == "":
			return "Cannot create ref due to creations being restricted."
		case rule.Type == "update" && u.Old != "":
			return "Cannot update this protected ref."
		case rule.Type == "required_signatures" && s.hasUnsignedCommits(u.New):
			return "Commits must have verified signatures."
		case rule.Type == "commit_message_pattern":
			pattern := fmt.Sprint(rule.Parameters["pattern"])
			if messages, _ := s.git.runGit("", "log", "--format=%B", u.New, "--not", "--branches"); strings.Contains(messages, pattern) {
				return "Commit message must not contain " + pattern
			}
		}
	}
	return ""
}

func (s *Server) hasUnsignedCommits(tip string) bool {
	commits, _ := s.git.runGit("", "rev-list", tip, "--not", "--branches")
	return slices.ContainsFunc(strings.Fields(commits), func(commit string) bool { return !s.verifiedCommits[commit] })
}
