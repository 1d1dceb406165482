// Package ghtest is a stateful fake GitHub on loopback: REST, GraphQL, Git LFS,
// and git over smart HTTP on a real bare repository, with fault injection.
//
// It has no branch protection, so a forbidden or forced push succeeds and appears in
// [Server.RefUpdates]. With a [Spec], it validates requests and its own responses
// against GitHub's published API specs.
//
// Tests set up a scenario through [User]:
//
//	alice := s.User("alice").GrantRole("write")
//	alice.CommitFiles("main", "Start", map[string]string{"README.md": "hello\n"})
//	n := alice.CreateIssue("Fix the greeting", "It is too short.", "afk")
//
// All methods are safe for concurrent use. A setup error, such as a comment on
// a nonexistent issue, panics.
package ghtest

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Config describes the Server's only repository. Every field is optional.
type Config struct {
	Dir           string // storage directory; by default a temporary one that Close removes
	Owner, Name   string // by default acme/widgets
	DefaultBranch string // by default main; it exists from the first commit on
	Private       bool
	Enterprise    bool  // one host, with REST under /api/v3 and GraphQL at /api/graphql
	Spec          *Spec // validates requests and responses
}

// Settings can change while a Server runs. The zero value allows everything.
type Settings struct {
	ForbidActionsPulls       bool // the job's token may not open pull requests
	DisableDrafts            bool
	DisableIssueDependencies bool // an older server, without blockers and sub-issues
	MergeableUnknown         bool // simulates GitHub still computing mergeability
	RejectWorkflowChanges    bool // reject commits that change .github/workflows
	RejectStaleWorkflows     bool // reject a new branch whose workflows differ from the default branch's
	WorkflowCheckTimeouts    int  // number of upcoming pushes whose workflow check times out
	// AllowEqualTimestamps lets actions on one issue share a timestamp. Otherwise
	// each is at least a second after the previous one, which preserves their order.
	AllowEqualTimestamps bool
	// JobPermissions is a workflow's `permissions:` block. Nil grants all.
	JobPermissions map[string]string
	Rules          []Rule
	QueuedBranches []string // their pull requests are in a merge queue, so pushes are rejected
}

// Server is a running fake GitHub.
type Server struct {
	URL        string // web pages and git
	APIURL     string // REST, with no final slash
	GraphQLURL string
	Token      string // the job's token, which acts as github-actions[bot]

	config      Config
	usesTempDir bool
	storageURL  string // the second host, to which logs redirect
	httpServers []*http.Server
	requestMu   sync.RWMutex // read-locked by each request, so that Close can wait for them
	closed      chan struct{}
	closeOnce   sync.Once
	routes      []compiledRoute
	clockOffset atomic.Int64
	git         bareRepository
	pushMu      sync.Mutex // keeps RefUpdates in order; locked before mu

	// mu guards the fields below. Unexported methods that access them require it to be held.
	mu sync.Mutex

	owner, name string
	oldNames    []string
	settings    Settings
	lastID      int64

	accounts   map[string]*account // by lower-case REST login
	actionsBot *account
	tokens     map[string]*token
	apps       []*installedApp

	labels         []*label
	issues         []*issue // pull requests too; issue n is at n-1
	pulls          []*issue
	externalIssues []*issue
	comments       map[int64]*comment // reviews and inline comments too

	runs     []*storedRun
	checks   []*checkRun
	statuses []*commitStatus

	downloads       map[string]*download // by URL path
	lfsObjects      map[string][]byte
	verifiedCommits map[string]bool // signed by GitHub

	interceptors          []*Interceptor
	requests              []*Request
	refUpdates            []RefUpdate
	classifiedUpdateCount int // number of refUpdates whose FastForward is computed
	violations            []string
	graphQLPoints         int
}

// Start creates an empty repository and serves it.
func Start(c Config) (s *Server, err error) {
	c.Owner, c.Name = cmp.Or(c.Owner, "acme"), cmp.Or(c.Name, "widgets")
	c.DefaultBranch = cmp.Or(c.DefaultBranch, "main")
	s = &Server{
		config: c, usesTempDir: c.Dir == "", closed: make(chan struct{}), routes: compiledRoutes(),
		owner: c.Owner, name: c.Name, lastID: firstID,
		accounts: map[string]*account{}, tokens: map[string]*token{}, comments: map[int64]*comment{},
		downloads: map[string]*download{}, lfsObjects: map[string][]byte{}, verifiedCommits: map[string]bool{},
	}
	s.actionsBot = s.ensureAccount("github-actions[bot]")
	s.Token = s.issueToken("ghs_", &token{account: s.actionsBot, isJobToken: true})
	if err := s.startServers(); err != nil {
		return nil, fmt.Errorf("starting the fake GitHub: %w", errors.Join(err, s.Close()))
	}
	return s, nil
}

func (s *Server) startServers() (err error) {
	if s.usesTempDir {
		if s.config.Dir, err = os.MkdirTemp("", "ghtest"); err != nil {
			return err
		}
	}
	if s.git, err = initRepository(s.config.Dir, s.config.DefaultBranch); err != nil {
		return err
	}
	if s.storageURL, err = s.listenAndServe(func(*http.Request) RequestKind { return Download }); err != nil {
		return err
	}
	if s.URL, err = s.listenAndServe(s.classifyWebRequest); err != nil {
		return err
	}
	if s.config.Enterprise {
		s.APIURL, s.GraphQLURL = s.URL+"/api/v3", s.URL+"/api/graphql"
		return nil
	}
	s.APIURL, err = s.listenAndServe(classifyAPIRequest)
	s.GraphQLURL = s.APIURL + "/graphql"
	return err
}

func (s *Server) listenAndServe(kind func(*http.Request) RequestKind) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	host := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serveRequest(w, r, kind(r))
	})}
	s.httpServers = append(s.httpServers, host)
	go func() { _ = host.Serve(listener) }() // returns when Close closes the listener
	return "http://" + listener.Addr().String(), nil
}

// Close closes all connections and waits for in-flight requests. The getters still work afterwards.
func (s *Server) Close() (err error) {
	s.closeOnce.Do(func() {
		close(s.closed)
		for _, host := range s.httpServers {
			err = errors.Join(err, host.Close())
		}
		s.requestMu.Lock()
		defer s.requestMu.Unlock()
		if s.usesTempDir {
			err = errors.Join(err, os.RemoveAll(s.config.Dir))
		}
	})
	return err
}

// Env returns the runner variables that identify the repository and its servers. It includes no token.
func (s *Server) Env() []string {
	return []string{
		"GITHUB_REPOSITORY=" + s.FullName(),
		"GITHUB_SERVER_URL=" + s.URL,
		"GITHUB_API_URL=" + s.APIURL,
		"GITHUB_GRAPHQL_URL=" + s.GraphQLURL,
	}
}

// FullName returns the repository's current "owner/name".
func (s *Server) FullName() string {
	defer s.lockState()()
	return s.fullName()
}

// CloneURL returns the repository's git URL.
func (s *Server) CloneURL() string { return s.URL + "/" + s.FullName() + ".git" }

// GitDir returns the bare repository's path. Direct writes to it do not appear in RefUpdates.
func (s *Server) GitDir() string { return s.git.dir }

// UpdateSettings applies change to the settings.
func (s *Server) UpdateSettings(change func(*Settings)) {
	defer s.lockState()()
	change(&s.settings)
}

// RenameRepository renames the repository. Its old names redirect.
func (s *Server) RenameRepository(owner, name string) {
	defer s.lockState()()
	s.oldNames = append(s.oldNames, s.fullName())
	s.owner, s.name = owner, name
}

// Now returns the server's time, which is used for all timestamps and Date headers.
func (s *Server) Now() time.Time {
	return time.Now().Add(time.Duration(s.clockOffset.Load())).UTC().Truncate(time.Second)
}

// ShiftClock adds offset, which may be negative, to the server's clock.
func (s *Server) ShiftClock(offset time.Duration) { s.clockOffset.Add(int64(offset)) }

func (s *Server) lockState() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

// lockRefs locks the state after waiting for any in-flight push.
func (s *Server) lockRefs() (unlock func()) {
	s.pushMu.Lock()
	s.mu.Lock()
	return func() {
		s.mu.Unlock()
		s.pushMu.Unlock()
	}
}

// firstID exceeds the int32 range, as GitHub's IDs do.
const firstID = 3_000_000_000

// IDs of singleton entities.
const (
	repositoryID = 1296269
	ownerID      = 9919
	actionsAppID = 15368
	ghostID      = 10137
)

func (s *Server) newID() int64 {
	s.lastID++
	return s.lastID
}

func formatNodeID(prefix string, id int64) string { return fmt.Sprintf("%s_%d", prefix, id) }

func parseNodeID(nodeID string) int64 {
	_, digits, _ := strings.Cut(nodeID, "_")
	id, _ := strconv.ParseInt(digits, 10, 64)
	return id
}

func (s *Server) fullName() string { return s.owner + "/" + s.name }

// matchesRepositoryName reports whether fullName is the repository's current or former name.
func (s *Server) matchesRepositoryName(fullName string) bool {
	same := func(name string) bool { return strings.EqualFold(name, fullName) }
	return same(s.fullName()) || slices.ContainsFunc(s.oldNames, same)
}

func (s *Server) recordViolation(format string, args ...any) {
	s.violations = append(s.violations, fmt.Sprintf(format, args...))
}

func (s *Server) webURL(format string, args ...any) string {
	return s.URL + "/" + s.fullName() + fmt.Sprintf(format, args...)
}

func (s *Server) restURL(format string, args ...any) string {
	return s.APIURL + "/repos/" + s.fullName() + fmt.Sprintf(format, args...)
}

// formatTimestamp returns t in RFC 3339 format, or nil for the zero time.
func formatTimestamp(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UTC().Format(time.RFC3339)
}

func nullIfZero[T comparable](v T) any {
	var zero T
	if v == zero {
		return nil
	}
	return v
}
