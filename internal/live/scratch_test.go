package live_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/gh"
)

// scratchMarkerFile must exist in a repository before the suite writes to it.
const scratchMarkerFile = ".afk-scratch"

type jsonObject = map[string]any

// scratchRepository accesses the test repository through afk's own clients.
type scratchRepository struct {
	*gh.Client
	environ    []string
	config     gh.Config
	repository issues.Repository
	viewer     issues.Actor
	git        *git.Repo
	baseCommit string // the default branch's tip
}

func (s *scratchRepository) lookupEnv(name string) string {
	for _, entry := range slices.Backward(s.environ) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// connectToRepository makes no writes, and ignores GITHUB_REPOSITORY and GITHUB_TOKEN.
func connectToRepository(t *testing.T, environ []string) (s *scratchRepository, err error) {
	s = &scratchRepository{environ: environ}
	s.config = gh.Config{
		ServerURL: cmp.Or(s.lookupEnv("GITHUB_SERVER_URL"), "https://github.com"), APIURL: cmp.Or(s.lookupEnv("GITHUB_API_URL"), "https://api.github.com"),
		GraphQLURL: s.lookupEnv("GITHUB_GRAPHQL_URL"), Token: s.lookupEnv("AFK_LIVE_TOKEN"),
	}
	if s.config.Owner, s.config.Name, _ = strings.Cut(s.lookupEnv("AFK_LIVE_REPOSITORY"), "/"); s.config.Name == "" {
		return nil, errors.New("set AFK_LIVE_REPOSITORY to the owner/name of a scratch repository; docs/live.md says how to prepare one")
	}
	if s.config.Token == "" {
		return nil, errors.New("set AFK_LIVE_TOKEN to a token that may write to the scratch repository")
	}
	if s.Client, err = gh.New(s.config); err != nil {
		return nil, err
	}
	listing, err := s.ListRepository(t.Context(), issues.ListScope{})
	if err != nil {
		return nil, err
	}
	s.repository, s.viewer = listing.Repository, listing.Viewer
	s.git = s.initGitRepo(t)
	if branch := s.repository.DefaultBranch; branch != "" {
		s.baseCommit = fetchRef(t, s.git, git.BranchRef(branch))
	}
	if s.baseCommit == "" || s.git.ResolveID(s.baseCommit+":"+scratchMarkerFile) == "" {
		return nil, fmt.Errorf("%s has no file %s on its default branch. Add one if it is a scratch repository", s.repository.FullName(), scratchMarkerFile)
	}
	return s, nil
}

func (s *scratchRepository) initGitRepo(t *testing.T) *git.Repo {
	t.Helper()
	remote := git.Remote{URL: s.config.ServerURL + "/" + s.repository.FullName() + ".git", GetToken: s.GetToken}
	repo, err := git.Init(t.TempDir(), remote, s.environ)
	requireNoError(t, err)
	t.Cleanup(repo.Close)
	return repo
}

func fetchRef(t *testing.T, repo *git.Repo, ref string) (commit string) {
	t.Helper()
	requireNoError(t, repo.Fetch(t.Context(), 1, ref))
	return repo.ResolveID(ref)
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func generateUniqueName() string { return "live-" + strings.ToLower(rand.Text()[:10]) }

// sleepBetweenWrites waits the one second that GitHub recommends between writes.
func sleepBetweenWrites() {
	if *liveMode {
		time.Sleep(time.Second)
	}
}

// waitUntil retries condition up to 30 times in live mode, because GitHub's reads are eventually consistent.
func waitUntil(t *testing.T, condition func() error) {
	t.Helper()
	err := condition()
	for retryCount := 0; err != nil && *liveMode && retryCount < 30; retryCount++ {
		sleepBetweenWrites()
		err = condition()
	}
	requireNoError(t, err)
}

// callREST sends a request for which afk's client has no method. It also works in t.Cleanup.
func (s *scratchRepository) callREST(t *testing.T, method, path string, body jsonObject, reply any) {
	t.Helper()
	sleepBetweenWrites()
	var content []byte
	if body != nil {
		content, _ = json.Marshal(body) // strings always marshal
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, s.config.APIURL+"/repos/"+s.repository.FullName()+path, bytes.NewReader(content))
	requireNoError(t, err)
	req.Header.Set("Authorization", "Bearer "+s.config.Token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	requireNoError(t, err)
	defer resp.Body.Close()
	responseBody, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode/100 != 2 {
		t.Fatalf("%s %s: %s %v %.500s", method, path, resp.Status, err, responseBody)
	}
	if reply != nil {
		requireNoError(t, json.Unmarshal(responseBody, reply))
	}
}

// createIssue opens an issue that is closed at test cleanup.
func (s *scratchRepository) createIssue(t *testing.T, title, body string, labels ...string) int {
	t.Helper()
	var issue struct{ Number int }
	s.callREST(t, "POST", "/issues", jsonObject{"title": title, "body": body, "labels": append([]string{}, labels...)}, &issue)
	s.closeOnCleanup(t, "/issues/", issue.Number)
	return issue.Number
}

func (s *scratchRepository) closeOnCleanup(t *testing.T, path string, n int) {
	t.Cleanup(func() { s.callREST(t, "PATCH", fmt.Sprint(path, n), jsonObject{"state": "closed"}, nil) })
}

func (s *scratchRepository) createCommit(t *testing.T, parent, path string) string {
	t.Helper()
	commits, err := s.git.CommitEdits(t.Context(), git.StateEdit{Parent: parent, Message: "Check GitHub", Files: map[string][]byte{path: []byte("# " + generateUniqueName() + "\n")}})
	requireNoError(t, err)
	return commits[0]
}

func (s *scratchRepository) openPull(t *testing.T, draft bool) (issues.Pull, error) {
	t.Helper()
	branch := "afk/" + generateUniqueName()
	requireNoError(t, s.git.Push(t.Context(), git.RefUpdate{Ref: git.BranchRef(branch), Commit: s.createCommit(t, s.baseCommit, "change.txt")}))
	pull, err := s.OpenPull(t.Context(), issues.PullOptions{Title: "A check", Body: "From `make live`.", Branch: branch, Base: s.repository.DefaultBranch, Draft: draft})
	if err == nil {
		s.closeOnCleanup(t, "/pulls/", pull.Number)
	}
	return pull, err
}

func (s *scratchRepository) loadIssue(t *testing.T, n int) issues.Issue {
	t.Helper()
	found, _, err := s.LoadIssuesAndPulls(t.Context(), []int{n}, nil)
	requireNoError(t, err)
	return found[n]
}

func (s *scratchRepository) loadPull(t *testing.T, n int) issues.Pull {
	t.Helper()
	_, found, err := s.LoadIssuesAndPulls(t.Context(), nil, []int{n})
	requireNoError(t, err)
	return found[n]
}

func (s *scratchRepository) parseEnvNumber(t *testing.T, variable string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimPrefix(s.lookupEnv(variable), "#"))
	if err != nil {
		t.Fatalf("%s must be a number: %v", variable, err)
	}
	return n
}

func errorUnless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
