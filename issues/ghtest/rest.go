package ghtest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

type jsonObject = map[string]any

// restCall is a REST request matched to a route. Its handler runs with the state lock held.
type restCall struct {
	server   *Server
	exchange *exchange
	params   map[string]string
	input    restRequestBody
	app      *installedApp // set if the route has appJWTScope
	issue    *issue        // set if the path has an issue or pull request number
}

// restRequestBody is the union of all endpoints' body fields. The Spec validates which fields an endpoint accepts.
type restRequestBody struct {
	Title, Body, State       *string
	StateReason              string `json:"state_reason"`
	Labels                   *[]string
	Name, Color, Description string
	Head, Base               string
	Draft                    bool
	Reviewers                []string
	TeamReviewers            []string `json:"team_reviewers"`
	RepositoryIDs            []int64  `json:"repository_ids"`
	Repositories             []string
	Permissions              map[string]string

	Content, Encoding, Message, Signature string
	Tree                                  json.RawMessage
	BaseTree                              string `json:"base_tree"`
	Parents                               []string
	Author, Committer                     *gitIdentity
	Ref, SHA                              string
	Force                                 bool
}

func (x *exchange) serveREST() response {
	defer x.server.lockState()()
	path := x.server.trimRESTPrefix(x.httpRequest.URL.EscapedPath())
	if rest, byID := strings.CutPrefix(path, fmt.Sprintf("/repositories/%d", repositoryID)); byID {
		path = "/repos/" + x.server.fullName() + rest
	}
	c, r := x.matchRoute(x.Method + " " + path)
	if c == nil {
		x.server.recordViolation("%s: the fake has no such endpoint", x.Request)
		return respondNotFound()
	}
	body := x.body
	if strings.HasSuffix(r.endpoint, "_number}/labels") && bytes.HasPrefix(body, []byte("[")) {
		body = fmt.Appendf(nil, `{"labels":%s}`, body) // a legacy format that GitHub still accepts
	}
	reply := c.authorizeAndHandle(r, path, body)
	sent := reply.encodeBody()
	for _, problem := range x.server.config.Spec.checkREST(r.endpoint, x.Query, body, reply.status, sent) {
		x.server.recordViolation("%s: %s", x.Request, problem)
	}
	header := x.buildAPIHeader("core")
	maps.Copy(header, reply.header)
	if x.Method == http.MethodGet && reply.status == http.StatusOK {
		header.Set("ETag", fmt.Sprintf(`W/"%x"`, sha256.Sum256(sent)))
		if x.Header.Get("If-None-Match") == header.Get("ETag") {
			return response{status: http.StatusNotModified, header: header}
		}
	}
	return response{reply.status, header, sent}
}

func (x *exchange) matchRoute(request string) (*restCall, route) {
	for _, r := range x.server.routes {
		if m := r.pattern.FindStringSubmatch(request); m != nil {
			c := &restCall{server: x.server, exchange: x, params: map[string]string{}}
			for i, name := range r.pattern.SubexpNames() {
				c.params[name], _ = url.PathUnescape(m[i])
			}
			return c, r.route
		}
	}
	return nil, route{}
}

func (c *restCall) authorizeAndHandle(r route, path string, body []byte) response {
	switch {
	case r.scope == appJWTScope:
		var err error
		if c.app, err = c.server.authenticateApp(extractCredential(c.exchange.httpRequest)); err != nil {
			return respondError(http.StatusUnauthorized, err.Error())
		}
	case c.exchange.hasInvalidCredential():
		return respondError(http.StatusUnauthorized, "Bad credentials")
	case c.exchange.token == nil && c.exchange.Method != http.MethodGet:
		return respondUnauthenticated()
	}
	if c.params["repo"] != "" {
		switch name := c.params["owner"] + "/" + c.params["repo"]; {
		case !c.server.matchesRepositoryName(name) || c.app == nil && !c.server.canSeeRepository(c.exchange.token):
			return respondNotFound()
		case !strings.EqualFold(name, c.server.fullName()):
			return c.redirectToRenamedRepository(path[len("/repos/"+name):])
		}
	}
	if number := c.params["issue_number"] + c.params["pull_number"]; number != "" {
		n, _ := strconv.Atoi(number)
		if c.issue = c.server.findIssueByNumber(n); c.issue == nil || c.params["pull_number"] != "" && c.issue.pull == nil {
			return respondNotFound()
		}
	}
	if c.app == nil && !c.isPermitted(r) {
		return respondError(http.StatusForbidden, formatAccessError(c.exchange.token))
	}
	if len(body) > 0 && json.Unmarshal(body, &c.input) != nil {
		return respondError(http.StatusBadRequest, "Problems parsing JSON")
	}
	return r.handle(c)
}

func (c *restCall) isPermitted(r route) bool {
	createsIssueOrComment := c.exchange.Method == http.MethodPost && (strings.HasSuffix(r.endpoint, "/comments") || strings.HasSuffix(r.endpoint, "/issues"))
	if createsIssueOrComment && !c.exchange.token.account.isBot {
		return true // allowed for any user who can see the repository
	}
	onPull := r.scope == "issues" && c.issue != nil && c.issue.pull != nil
	return c.server.hasPermission(c.exchange.token, r.scope, c.exchange.IsWrite) || onPull && c.server.hasPermission(c.exchange.token, "pull-requests", c.exchange.IsWrite)
}

func (c *restCall) redirectToRenamedRepository(rest string) response {
	location := fmt.Sprintf("%s/repositories/%d%s", c.server.APIURL, repositoryID, rest)
	if len(c.exchange.Query) > 0 {
		location += "?" + c.exchange.Query.Encode()
	}
	status := ifElse(c.exchange.Method == http.MethodGet, http.StatusMovedPermanently, http.StatusTemporaryRedirect)
	return respondError(status, "Moved Permanently").withHeader("Location", location)
}

func (c *restCall) parseIDParam(param string) int64 {
	id, _ := strconv.ParseInt(c.params[param], 10, 64)
	return id
}

func (c *restCall) authenticatedAccount() *account { return c.exchange.token.account }

const maxPageSize = 100

// paginateList responds with the requested page and a Link header.
func paginateList[T any](c *restCall, all []T, convert func(T) jsonObject) response {
	number := func(name string, fallback int) int {
		n, _ := strconv.ParseInt(c.exchange.Query.Get(name), 10, 32)
		return ifElse(n > 0, int(n), fallback)
	}
	size, n := min(number("per_page", 30), maxPageSize), number("page", 1)
	last := (len(all) + size - 1) / size
	var links []string
	link := func(rel string, n int) {
		query := maps.Clone(c.exchange.Query)
		query.Set("page", strconv.Itoa(n))
		links = append(links, fmt.Sprintf(`<%s%s?%s>; rel="%s"`, c.server.APIURL, c.server.trimRESTPrefix(c.exchange.httpRequest.URL.EscapedPath()), query.Encode(), rel))
	}
	if n < last {
		link("next", n+1)
		link("last", last)
	}
	if n > 1 {
		link("prev", n-1)
		link("first", 1)
	}
	reply := respondOK(mapSlice(all[min((n-1)*size, len(all)):min(n*size, len(all))], convert))
	return ifElse(links == nil, reply, reply.withHeader("Link", strings.Join(links, ", ")))
}

// paginateWithTotal wraps the requested page in an object with total_count.
func paginateWithTotal[T any](c *restCall, key string, all []T, convert func(T) jsonObject, extra jsonObject) response {
	reply := paginateList(c, all, convert)
	reply.body = mergeFields(jsonObject{"total_count": len(all), key: reply.body}, extra)
	return reply
}

func respondOK(body any) response { return response{status: http.StatusOK, body: body} }

func respondCreated(body any) response { return response{status: http.StatusCreated, body: body} }

func respondError(status int, message string) response {
	return response{status: status, body: jsonObject{"message": message, "documentation_url": "https://docs.github.com/rest"}}
}

func respondNotFound() response { return respondError(http.StatusNotFound, "Not Found") }

func respondUnauthenticated() response {
	return respondError(http.StatusUnauthorized, "Requires authentication")
}

func respondUnprocessable(message string) response {
	return respondError(http.StatusUnprocessableEntity, message)
}

// respondInvalidField returns a 422 that names the invalid field.
func respondInvalidField(resource, field, code, message string) response {
	detail := jsonObject{"resource": resource, "field": field, "code": code, "message": message}
	maps.DeleteFunc(detail, func(_ string, v any) bool { return v == "" })
	reply := respondUnprocessable("Validation Failed")
	reply.body.(jsonObject)["errors"] = []jsonObject{detail}
	return reply
}

// route is an endpoint, written as in GitHub's OpenAPI spec.
type route struct {
	endpoint string
	scope    string // required permission
	handle   func(*restCall) response
}

const (
	repoPathPrefix = " /repos/{owner}/{repo}"
	appJWTScope    = "app" // not a permission: the request must carry an App's JWT
)

func listRoutes() []route {
	return []route{
		{"GET /app", appJWTScope, (*restCall).getApp},
		{"GET" + repoPathPrefix + "/installation", appJWTScope, (*restCall).getInstallation},
		{"POST /app/installations/{installation_id}/access_tokens", appJWTScope, (*restCall).createAccessToken},
		{"DELETE /installation/token", "", (*restCall).revokeToken},
		{"GET /user", "", (*restCall).getViewer},
		{"GET /users/{username}", "", (*restCall).getUser},

		{"GET" + repoPathPrefix, "", (*restCall).getRepository},
		{"GET" + repoPathPrefix + "/collaborators", "", (*restCall).listCollaborators},
		{"GET" + repoPathPrefix + "/collaborators/{username}/permission", "", (*restCall).getPermission},
		{"GET" + repoPathPrefix + "/rules/branches/{branch}", "", (*restCall).listRules},
		{"GET" + repoPathPrefix + "/actions/permissions/workflow", "", (*restCall).getWorkflowPermissions},

		{"GET" + repoPathPrefix + "/labels", "issues", (*restCall).listLabels},
		{"POST" + repoPathPrefix + "/labels", "issues", (*restCall).createLabel},
		{"GET" + repoPathPrefix + "/labels/{name}", "issues", (*restCall).getLabel},
		{"GET" + repoPathPrefix + "/issues", "issues", (*restCall).listIssues},
		{"POST" + repoPathPrefix + "/issues", "issues", (*restCall).createIssue},
		{"GET" + repoPathPrefix + "/issues/{issue_number}", "issues", (*restCall).getIssue},
		{"PATCH" + repoPathPrefix + "/issues/{issue_number}", "issues", (*restCall).updateIssue},
		{"GET" + repoPathPrefix + "/issues/{issue_number}/events", "issues", (*restCall).listEvents},
		{"GET" + repoPathPrefix + "/issues/{issue_number}/labels", "issues", (*restCall).listIssueLabels},
		{"POST" + repoPathPrefix + "/issues/{issue_number}/labels", "issues", (*restCall).addIssueLabels},
		{"DELETE" + repoPathPrefix + "/issues/{issue_number}/labels/{name}", "issues", (*restCall).removeIssueLabel},
		{"GET" + repoPathPrefix + "/issues/{issue_number}/comments", "issues", (*restCall).listComments},
		{"POST" + repoPathPrefix + "/issues/{issue_number}/comments", "issues", (*restCall).createComment},
		{"GET" + repoPathPrefix + "/issues/comments/{comment_id}", "issues", (*restCall).getComment},
		{"PATCH" + repoPathPrefix + "/issues/comments/{comment_id}", "issues", (*restCall).updateComment},
		{"DELETE" + repoPathPrefix + "/issues/comments/{comment_id}", "issues", (*restCall).removeComment},

		{"GET" + repoPathPrefix + "/pulls", "pull-requests", (*restCall).listPulls},
		{"POST" + repoPathPrefix + "/pulls", "pull-requests", (*restCall).createPull},
		{"GET" + repoPathPrefix + "/pulls/{pull_number}", "pull-requests", (*restCall).getPull},
		{"PATCH" + repoPathPrefix + "/pulls/{pull_number}", "pull-requests", (*restCall).updatePull},
		{"POST" + repoPathPrefix + "/pulls/{pull_number}/requested_reviewers", "pull-requests", (*restCall).requestReviewers},
		{"GET" + repoPathPrefix + "/pulls/{pull_number}/comments", "pull-requests", (*restCall).listInlineComments},
		{"POST" + repoPathPrefix + "/pulls/{pull_number}/comments/{comment_id}/replies", "pull-requests", (*restCall).createReply},
		{"GET" + repoPathPrefix + "/pulls/comments/{comment_id}", "pull-requests", (*restCall).getInlineComment},

		{"GET" + repoPathPrefix + "/commits/{ref}/check-runs", "checks", (*restCall).listCheckRuns},
		{"GET" + repoPathPrefix + "/commits/{ref}/status", "statuses", (*restCall).getCombinedStatus},
		{"GET" + repoPathPrefix + "/actions/runs", "actions", (*restCall).listRuns},
		{"GET" + repoPathPrefix + "/actions/runs/{run_id}", "actions", (*restCall).getRun},
		{"GET" + repoPathPrefix + "/actions/runs/{run_id}/attempts/{attempt_number}", "actions", (*restCall).getRun},
		{"GET" + repoPathPrefix + "/actions/jobs/{job_id}/logs", "actions", (*restCall).getJobLog},

		{"POST" + repoPathPrefix + "/git/blobs", "contents", (*restCall).createBlob},
		{"POST" + repoPathPrefix + "/git/trees", "contents", (*restCall).createTree},
		{"POST" + repoPathPrefix + "/git/commits", "contents", (*restCall).createCommit},
		{"GET" + repoPathPrefix + "/git/commits/{commit_sha}", "contents", (*restCall).getCommit},
		{"GET" + repoPathPrefix + "/git/ref/{ref}", "contents", (*restCall).getRef},
		{"POST" + repoPathPrefix + "/git/refs", "contents", (*restCall).createRef},
		{"PATCH" + repoPathPrefix + "/git/refs/{ref}", "contents", (*restCall).updateRef},
		{"DELETE" + repoPathPrefix + "/git/refs/{ref}", "contents", (*restCall).deleteRef},
	}
}

type compiledRoute struct {
	route
	pattern *regexp.Regexp // of "METHOD /escaped/path"
}

func compileRoutes() []compiledRoute {
	parameter := regexp.MustCompile(`\{\w+\}`)
	return mapSlice(listRoutes(), func(r route) compiledRoute {
		pattern := parameter.ReplaceAllStringFunc(r.endpoint, func(name string) string {
			value := `[^/]+`
			switch name = strings.Trim(name, "{}"); {
			case name == "ref" || name == "branch":
				value = `.+`
			case strings.HasSuffix(name, "_id") || strings.HasSuffix(name, "_number"):
				value = `\d+`
			}
			return "(?P<" + name + ">" + value + ")"
		})
		return compiledRoute{r, regexp.MustCompile("^" + pattern + "$")}
	})
}

var compiledRoutes = sync.OnceValue(compileRoutes)
