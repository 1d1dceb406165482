package ghtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/afk/afk/internal/testenv"
)

type fileMap = map[string]string

var sharedSpec struct {
	sync.Once
	*Spec
	err error
}

func loadSharedSpec(t testing.TB) *Spec {
	dir := testenv.NodeModulesDir(t)
	sharedSpec.Do(func() { sharedSpec.Spec, sharedSpec.err = LoadSpec(dir) })
	if sharedSpec.err != nil {
		t.Fatal(sharedSpec.err)
	}
	return sharedSpec.Spec
}

// serverFixture is a server with one commit and a user with write access. Any violation fails the test.
type serverFixture struct {
	*Server
	t      testing.TB
	alice  User
	secret string
	header http.Header
}

func newFixture(t testing.TB, c Config) serverFixture {
	c.Spec = loadSharedSpec(t)
	return newUnvalidatedFixture(t, c)
}

func newUnvalidatedFixture(t testing.TB, c Config) serverFixture {
	t.Helper()
	s, err := Start(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
		for _, v := range s.Violations() {
			t.Error(v)
		}
	})
	fx := serverFixture{Server: s, t: t, alice: s.User("alice").GrantRole("write"), secret: s.Token}
	fx.alice.CommitFiles(s.config.DefaultBranch, "Start", fileMap{"a.txt": "one\ntwo\nthree\n"})
	return fx
}

func (fx serverFixture) withTest(t testing.TB) serverFixture {
	fx.t = t
	return fx
}

func (fx serverFixture) withToken(secret string) serverFixture {
	fx.secret = secret
	return fx
}

func (fx serverFixture) withHeader(key, value string) serverFixture {
	fx.header = http.Header{key: {value}}
	return fx
}

// assertViolation asserts that a violation contains part, then clears all violations.
func (fx serverFixture) assertViolation(part string) {
	fx.t.Helper()
	assertContains(fx.t, strings.Join(fx.Violations(), "\n"), part)
	defer fx.lockState()()
	fx.violations = nil
}

type testResponse struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

func (fx serverFixture) sendRequest(method, url, body string) (testResponse, error) {
	request := mustSucceed(http.NewRequest(method, url, strings.NewReader(body)))
	maps.Copy(request.Header, fx.header)
	if fx.secret != "" {
		request.Header.Add("Authorization", "Bearer "+fx.secret)
	}
	reply, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return testResponse{}, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return testResponse{fx.t, reply.StatusCode, reply.Header, string(text)}, err
}

// callREST sends "METHOD target" and requires status. target is a URL, "/path", or a path under the repository.
func (fx serverFixture) callREST(status int, request string, body ...string) testResponse {
	fx.t.Helper()
	method, target, _ := strings.Cut(request, " ")
	if strings.HasPrefix(target, "/") {
		target = fx.APIURL + target
	} else if !strings.HasPrefix(target, "http://") {
		target = strings.TrimSuffix(fx.APIURL+"/repos/acme/widgets/"+target, "/")
	}
	a, err := fx.sendRequest(method, target, strings.Join(body, ""))
	if err != nil || a.status != status {
		fx.t.Fatalf("%s = %d %.300s, %v; expected %d", request, a.status, a.body, err, status)
	}
	return a
}

func (fx serverFixture) callGraphQL(query string, variables ...jsonObject) testResponse {
	fx.t.Helper()
	return fx.callREST(200, "POST "+fx.GraphQLURL, string(mustSucceed(json.Marshal(jsonObject{"query": query, "variables": append(variables, nil)[0]}))))
}

// queryRepository selects fields of the repository and returns that part of the response.
func (fx serverFixture) queryRepository(fields string) testResponse {
	fx.t.Helper()
	a := fx.callGraphQL(`{repository(owner:"acme",name:"widgets"){` + fields + `}}`)
	a.assertField("errors", "<nil>")
	a.body = string(mustSucceed(json.Marshal(a.valueAtPath("data.repository"))))
	return a
}

// valueAtPath follows dot-separated keys and indexes. A key applied to a list maps over its items.
func (r testResponse) valueAtPath(path string) any {
	var v any
	decoder := json.NewDecoder(strings.NewReader(r.body))
	decoder.UseNumber()
	panicOnError(decoder.Decode(&v))
	var step func(any, string) any
	step = func(v any, key string) any {
		list, isList := v.([]any)
		if i, err := strconv.Atoi(key); isList && err == nil {
			return list[i]
		} else if isList {
			return mapSlice(list, func(item any) any { return step(item, key) })
		}
		fields, _ := v.(jsonObject)
		return fields[key]
	}
	for key := range strings.SplitSeq(path, ".") {
		v = step(v, key)
	}
	return v
}

func (r testResponse) stringAtPath(path string) string { return fmt.Sprint(r.valueAtPath(path)) }

func (r testResponse) assertField(path, expected string) testResponse {
	r.t.Helper()
	if got := r.stringAtPath(path); got != expected {
		r.t.Errorf("%s = %s; expected %s", path, got, expected)
	}
	return r
}

func assertFormatsAs(t testing.TB, got any, expected string) {
	t.Helper()
	if fmt.Sprint(got) != expected {
		t.Errorf("got %v; expected %s", got, expected)
	}
}

func assertContains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q does not contain %q", text, part)
	}
}

// createTestPull opens a pull request that changes a.txt, with the job's token.
func (fx serverFixture) createTestPull(branch, base, body string) int {
	fx.t.Helper()
	fx.alice.CommitFiles(branch, "Change", fileMap{"a.txt": "one\n" + branch + "\nthree\n"})
	a := fx.callREST(201, "POST pulls", fmt.Sprintf(`{"title":"T","head":%q,"base":%q,"body":%q}`, branch, cmp.Or(base, "main"), body))
	return mustSucceed(strconv.Atoi(a.stringAtPath("number")))
}

// testClone is a checkout that accesses the server with the real git client.
type testClone struct {
	serverFixture
	dir string
}

func (fx serverFixture) cloneRepository(flags ...string) testClone {
	fx.t.Helper()
	c := testClone{fx, fx.t.TempDir()}
	c.runGit(append([]string{"clone", "-q", fx.CloneURL(), "."}, flags...)...)
	return c
}

func (c testClone) tryGit(args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Dir = c.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + c.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
		"GIT_AUTHOR_NAME=T", "GIT_AUTHOR_EMAIL=t@example.com", "GIT_COMMITTER_NAME=T", "GIT_COMMITTER_EMAIL=t@example.com",
		"GIT_CONFIG_COUNT=" + ifElse(c.secret == "", "0", "1"),
		"GIT_CONFIG_KEY_0=http.extraHeader", "GIT_CONFIG_VALUE_0=Authorization: Bearer " + c.secret,
	}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (c testClone) runGit(args ...string) string {
	c.t.Helper()
	out, err := c.tryGit(args...)
	if err != nil {
		c.t.Fatalf("git %v: %v: %s", args, err, out)
	}
	return out
}

func (c testClone) assertGitFails(expectedOutput string, args ...string) {
	c.t.Helper()
	out, err := c.tryGit(args...)
	if err == nil {
		c.t.Errorf("git %v succeeded; expected a failure", args)
	}
	assertContains(c.t, out, expectedOutput)
}

func (c testClone) commitFile(path, content string) string {
	c.t.Helper()
	panicOnError(os.MkdirAll(filepath.Dir(filepath.Join(c.dir, path)), 0o755))
	panicOnError(os.WriteFile(filepath.Join(c.dir, path), []byte(content), 0o644))
	c.runGit("add", path)
	c.runGit("commit", "-qm", "Write "+path)
	return c.runGit("rev-parse", "HEAD")
}
