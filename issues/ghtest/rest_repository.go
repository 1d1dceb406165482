package ghtest

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func (c *restCall) profileJSON(a *account) jsonObject {
	o := mergeFields(c.server.accountJSON(a), fillFields(nil, "bio", "blog", "company", "email", "hireable", "location", "name"))
	mergeFields(o, fillFields(0, "followers", "following", "public_gists", "public_repos"))
	return mergeFields(o, jsonObject{"user_view_type": "public", "created_at": placeholderTimestamp, "updated_at": placeholderTimestamp})
}

func (c *restCall) getViewer() response {
	switch {
	case c.exchange.token == nil:
		return respondUnauthenticated()
	case c.authenticatedAccount().isBot:
		return respondError(http.StatusForbidden, formatAccessError(c.exchange.token))
	}
	return respondOK(c.profileJSON(c.authenticatedAccount()))
}

func (c *restCall) getUser() response {
	if a := c.server.findAccount(c.params["username"]); a != nil {
		return respondOK(c.profileJSON(a))
	}
	return respondNotFound()
}

// effectiveRole gives every user at least read on a public repository. Bots have no role.
func (s *Server) effectiveRole(a *account) string {
	switch {
	case a.isBot:
		return "none"
	case a.role == "none" && !s.config.Private:
		return "read"
	}
	return a.role
}

func (s *Server) permissionsJSON(a *account) jsonObject {
	has := (&account{role: s.effectiveRole(a)}).hasRole
	return jsonObject{"pull": has("read"), "triage": has("triage"), "push": has("write"), "maintain": has("maintain"), "admin": has("admin")}
}

func (c *restCall) getRepository() response {
	o := mergeFields(c.server.repositoryJSON(), fillFields(0, "network_count", "subscribers_count"))
	if c.exchange.token != nil {
		o["permissions"] = c.server.permissionsJSON(c.authenticatedAccount())
	}
	return respondOK(o)
}

// canListCollaborators requires push access, or the metadata permission, which every App has.
func (t *token) canListCollaborators() bool {
	return t != nil && (t.account.isBot || t.account.hasRole("write"))
}

func (s *Server) listCollaboratorAccounts() []*account {
	accounts := filterSlice(slices.Collect(maps.Values(s.accounts)), func(a *account) bool { return !a.isBot && !a.deleted && a.hasRole("read") })
	slices.SortFunc(accounts, compareCursorKeys)
	return accounts
}

func (s *Server) collaboratorJSON(a *account) jsonObject {
	role := s.effectiveRole(a)
	return mergeFields(s.accountJSON(a), jsonObject{"role_name": ifElse(role == "none", "", role), "permissions": s.permissionsJSON(a)})
}

func (c *restCall) listCollaborators() response {
	if !c.exchange.token.canListCollaborators() {
		return respondError(http.StatusForbidden, "Must have push access to view repository collaborators.")
	}
	return paginateList(c, c.server.listCollaboratorAccounts(), c.server.collaboratorJSON)
}

func (c *restCall) getPermission() response {
	if !c.exchange.token.canListCollaborators() {
		return respondError(http.StatusForbidden, "Must have push access to view collaborator permission.")
	}
	a := c.server.findAccount(c.params["username"])
	if a == nil {
		return respondError(http.StatusNotFound, c.params["username"]+" is not a user")
	}
	role, user := c.server.effectiveRole(a), c.server.collaboratorJSON(a)
	legacyRole := cmp.Or(map[string]string{"maintain": "write", "triage": "read"}[role], role)
	return respondOK(jsonObject{"permission": legacyRole, "role_name": user["role_name"], "user": user})
}

func (c *restCall) listRules() response {
	return paginateList(c, c.server.settings.listBranchRules(c.params["branch"]), func(r Rule) jsonObject {
		o := jsonObject{"type": r.Type, "ruleset_source_type": "Repository", "ruleset_source": c.server.fullName(), "ruleset_id": 1}
		if r.Parameters != nil {
			o["parameters"] = r.Parameters
		}
		return o
	})
}

// getWorkflowPermissions requires the administration permission, which a job's token never has.
func (c *restCall) getWorkflowPermissions() response {
	t := c.exchange.token
	if t == nil || !ifElse(t.account.isBot, t.permissions["administration"] != "", t.account.hasRole("admin")) {
		return respondError(http.StatusForbidden, formatAccessError(t))
	}
	return respondOK(jsonObject{"default_workflow_permissions": "read", "can_approve_pull_request_reviews": !c.server.settings.ForbidActionsPulls})
}

func (c *restCall) writeBlob(content string) (string, error) {
	return c.server.git.runGit(content, "hash-object", "-w", "--stdin")
}

func (c *restCall) createBlob() response {
	content := c.input.Content
	if c.input.Encoding == "base64" {
		decoded, err := base64.StdEncoding.DecodeString(content)
		if err != nil {
			return respondUnprocessable("content is not valid Base64")
		}
		content = string(decoded)
	}
	sha, err := c.writeBlob(content)
	if err != nil {
		return respondUnprocessable(err.Error())
	}
	return respondCreated(jsonObject{"sha": sha, "url": c.server.restURL("/git/blobs/%s", sha)})
}

type treeEntry struct {
	Path, Mode   string
	SHA, Content *string // with neither, the path is deleted
}

func (c *restCall) createTree() response {
	var entries []treeEntry
	if json.Unmarshal(c.input.Tree, &entries) != nil || len(entries) == 0 {
		return respondUnprocessable("Invalid tree info")
	}
	sha, err := c.writeTree(entries)
	if err != nil {
		return respondUnprocessable("Invalid tree info: " + err.Error())
	}
	listing, _ := c.server.git.runGit("", "ls-tree", "-z", sha)
	top := mapSlice(strings.FieldsFunc(listing, func(r rune) bool { return r == 0 }), func(line string) jsonObject {
		metadata, path, _ := strings.Cut(line, "\t")
		f := strings.Fields(metadata)
		return jsonObject{"path": path, "mode": f[0], "type": f[1], "sha": f[2]}
	})
	return respondCreated(jsonObject{"sha": sha, "url": c.server.restURL("/git/trees/%s", sha), "tree": top, "truncated": false})
}

func (c *restCall) writeTree(entries []treeEntry) (tree string, err error) {
	index := filepath.Join(c.server.git.dir, "ghtest-index") // the state lock serializes access
	defer os.Remove(index)
	step := func(input string, args ...string) {
		if err == nil {
			cmd := c.server.git.newCommand(context.Background(), args...)
			cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+index)
			tree, err = runWithInput(cmd, input)
		}
	}
	var changes strings.Builder
	for _, e := range entries {
		sha := derefOrZero(e.SHA)
		if e.Content != nil {
			if sha, err = c.writeBlob(*e.Content); err != nil {
				return "", err
			}
		}
		if e.Mode == "040000" && sha != "" {
			c.server.recordViolation("%s: the fake does not support subtree entries", c.exchange.Request)
		}
		fmt.Fprintf(&changes, "%s %s\t%s\x00", ifElse(sha == "", "0", e.Mode), cmp.Or(sha, zeroSHA), e.Path)
	}
	if c.input.BaseTree != "" {
		step("", "read-tree", "--end-of-options", c.input.BaseTree)
	}
	step(changes.String(), "update-index", "-z", "--index-info")
	step("", "write-tree")
	return strings.TrimSpace(tree), err
}

const zeroSHA = "0000000000000000000000000000000000000000"

// createCommit marks the commit verified if a bot creates it without author, committer or signature. The git object is unsigned.
func (c *restCall) createCommit() response {
	var tree string
	if json.Unmarshal(c.input.Tree, &tree) != nil {
		return respondUnprocessable("Tree SHA does not exist")
	}
	signed := c.authenticatedAccount().isBot && c.input.Author == nil && c.input.Committer == nil && c.input.Signature == ""
	identityOrDefault := func(identity *gitIdentity, fallback gitIdentity) gitIdentity {
		if identity == nil {
			return fallback
		}
		return gitIdentity{identity.Name, identity.Email, cmp.Or(identity.Date, c.server.Now())}
	}
	author := identityOrDefault(c.input.Author, c.server.gitIdentityOf(c.authenticatedAccount()))
	committer := identityOrDefault(c.input.Committer, ifElse(signed, c.server.githubIdentity(), author))
	sha, err := c.server.git.createCommit(tree, c.input.Parents, c.input.Message, author, committer)
	if err != nil {
		return respondUnprocessable("Tree or parent SHA does not exist")
	}
	c.server.verifiedCommits[sha] = signed
	return c.commitResponse(http.StatusCreated, sha)
}

func (c *restCall) getCommit() response {
	return c.commitResponse(http.StatusOK, c.params["commit_sha"])
}

func (c *restCall) commitResponse(status int, sha string) response {
	check, err := c.server.git.readCommit(sha)
	if err != nil {
		return respondNotFound()
	}
	link := func(sha string) jsonObject {
		return jsonObject{"sha": sha, "url": c.server.restURL("/git/commits/%s", sha), "html_url": c.server.webURL("/commit/%s", sha)}
	}
	identityJSON := func(i gitIdentity) jsonObject {
		return jsonObject{"name": i.Name, "email": i.Email, "date": formatTimestamp(i.Date)}
	}
	verified := c.server.verifiedCommits[check.sha]
	return response{status: status, body: mergeFields(link(check.sha), jsonObject{
		"node_id": "C_" + check.sha, "message": check.message, "author": identityJSON(check.author), "committer": identityJSON(check.committer),
		"tree": jsonObject{"sha": check.tree, "url": c.server.restURL("/git/trees/%s", check.tree)}, "parents": mapSlice(check.parents, link),
		"verification": mergeFields(fillFields(nil, "signature", "payload", "verified_at"), jsonObject{"verified": verified, "reason": ifElse(verified, "valid", "unsigned")}),
	})}
}

func (c *restCall) refJSON(ref, sha string) jsonObject {
	return jsonObject{
		"ref": ref, "node_id": "REF_" + ref, "url": c.server.restURL("/git/%s", ref),
		"object": jsonObject{"type": "commit", "sha": sha, "url": c.server.restURL("/git/commits/%s", sha)},
	}
}

func (c *restCall) readRequestedRef() (ref, sha string) {
	ref = "refs/" + c.params["ref"]
	return ref, c.server.git.readRef(ref)
}

func (c *restCall) getRef() response {
	ref, sha := c.readRequestedRef()
	return ifElse(sha == "", respondNotFound(), respondOK(c.refJSON(ref, sha)))
}

func (c *restCall) createRef() response {
	switch {
	case !strings.HasPrefix(c.input.Ref, "refs/") || strings.Count(c.input.Ref, "/") < 2:
		return respondUnprocessable("Reference name must start with 'refs' and have at least two slashes.")
	case c.server.git.readRef(c.input.Ref) != "":
		return respondUnprocessable("Reference already exists")
	}
	return c.setRef(http.StatusCreated, c.input.Ref, "")
}

func (c *restCall) updateRef() response {
	ref, old := c.readRequestedRef()
	if old == "" {
		return respondUnprocessable("Reference does not exist")
	}
	return c.setRef(http.StatusOK, ref, old)
}

func (c *restCall) setRef(status int, ref, old string) response {
	sha, err := c.server.git.resolveRevision(c.input.SHA)
	if err != nil || sha != c.input.SHA {
		return respondUnprocessable("Object does not exist")
	}
	if old != "" && !c.input.Force && !c.server.git.isAncestor(old, sha) {
		return respondUnprocessable("Update is not a fast forward")
	}
	u := RefUpdate{Ref: ref, Old: old, New: sha}
	if c.server.checkWorkflowChanges(c.exchange.token, u) != "" {
		return respondError(http.StatusForbidden, formatAccessError(c.exchange.token))
	}
	if violation := c.server.findRuleViolation(u); violation != "" {
		return respondUnprocessable("Repository rule violations found\n\n" + violation + "\n\n")
	}
	if strings.HasPrefix(ref, "refs/pull/") || c.server.moveRef(c.authenticatedAccount(), ref, old, sha) != nil {
		return respondUnprocessable("Reference update failed")
	}
	return response{status: status, body: c.refJSON(ref, sha)}
}

func (c *restCall) deleteRef() response {
	ref, old := c.readRequestedRef()
	if old == "" || c.server.moveRef(c.authenticatedAccount(), ref, old, "") != nil {
		return respondUnprocessable("Reference does not exist")
	}
	return response{status: http.StatusNoContent}
}
