package gh

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-github/v60/github"

	"github.com/afk/afk/issues"
)

// requiredPermission is a token permission that a request needs, in workflow file syntax.
type requiredPermission string

const (
	readActions   requiredPermission = "`actions: read`"
	readChecks    requiredPermission = "`checks: read`, `statuses: read` and `actions: read`"
	writeContents requiredPermission = "`contents: write`"
	writeIssues   requiredPermission = "`issues: write`"
	writePulls    requiredPermission = "`pull-requests: write`"
	// Issues and pull requests share their endpoints for labels and comments.
	writeIssuesAndPulls = writeIssues + " and " + writePulls
)

func (p requiredPermission) describeRemedy() string {
	if p == "" {
		return ""
	}
	return fmt.Sprintf("The token needs %s: add that to the workflow's `permissions`, or grant it to the App or personal token", p)
}

// apiError is GitHub's rejection of one request.
type apiError struct {
	action, message, remedy string
	sentinel                error // one of package issues' errors, or nil
}

func (e *apiError) Unwrap() error { return e.sentinel }

func (e *apiError) Error() string {
	text := fmt.Sprintf("GitHub refused to %s (%s)", e.action, e.message)
	if e.remedy != "" {
		text += ". " + e.remedy
	}
	return text
}

// wrapError adds the failed action and a remedy to err. It returns nil if err is nil.
func wrapError(err error, action string, permission requiredPermission) error {
	if err == nil {
		return nil
	}
	err = unwrapURLError(err)
	if code := getStatusCode(err); code != 0 {
		return newAPIError(code, getErrorMessage(err), action, permission)
	}
	if p, ok := errors.AsType[graphQLError](err); ok {
		return newAPIError(p.toStatusCode(), shortenMessage(p.Message), action, cmp.Or(p.inferPermission(), permission))
	}
	return fmt.Errorf("could not %s: %w", action, err)
}

func newAPIError(code int, message, action string, permission requiredPermission) error {
	e := &apiError{action: action, message: message}
	switch {
	case containsAnyFold(message, "not permitted to create or approve pull requests"):
		e.sentinel = issues.ErrPullsForbidden
		e.remedy = `Turn on "Allow GitHub Actions to create and approve pull requests" under Settings > Actions > General`
	case containsAnyFold(message, "draft pull requests are not supported"):
		e.sentinel = issues.ErrDraftsUnsupported
	case code == http.StatusNotFound, code == http.StatusGone:
		e.sentinel = issues.ErrNotFound
		e.remedy = "Check that it exists and that the token has access to the repository"
	case code == http.StatusUnprocessableEntity, code == http.StatusRequestEntityTooLarge,
		code == http.StatusForbidden && containsAnyFold(message, "is locked", "commenting is disabled"):
		e.sentinel = issues.ErrInvalidRequest
	case code == http.StatusForbidden && containsAnyFold(message, "archived"):
		e.remedy = "Unarchive the repository under Settings > General"
	case code == http.StatusForbidden && !containsAnyFold(message, "SAML", "IP allow list"): // these messages include their own remedy
		e.remedy = permission.describeRemedy()
	case code/100 == 3:
		e.remedy = "It redirects to another host, to which afk sends no token: check GITHUB_API_URL"
	}
	if e.sentinel == nil && (code == http.StatusUnauthorized || containsAnyFold(message, "not accessible by", "archived", "SAML", "IP allow list", "required scopes")) {
		e.sentinel = issues.ErrAccessDenied
	}
	return e
}

// unwrapURLError strips the method and URL that package http adds to an error.
func unwrapURLError(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}

// getStatusCode returns the HTTP status of a go-github error, or 0 for any other error.
func getStatusCode(err error) int {
	if resp, ok := errors.AsType[*github.ErrorResponse](err); ok {
		return resp.Response.StatusCode
	}
	return 0
}

// getErrorMessage returns GitHub's message from a REST error, or "" for any other error.
func getErrorMessage(err error) string {
	resp, ok := errors.AsType[*github.ErrorResponse](err)
	if !ok {
		return ""
	}
	parts := []string{cmp.Or(resp.Message, resp.Response.Status)}
	for _, e := range resp.Errors {
		parts = append(parts, cmp.Or(e.Message, e.Field+" "+e.Code))
	}
	return shortenMessage(strings.Join(parts, ": "))
}

// shortenMessage reduces s to one line of at most 400 characters.
func shortenMessage(s string) string {
	return fmt.Sprintf("%.400s", strings.TrimSuffix(strings.Join(strings.Fields(s), " "), "."))
}

func containsAnyFold(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(text, strings.ToLower(p)) })
}
