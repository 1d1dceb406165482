package ghtest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Interceptor is request middleware. It may write its own response, or call serve
// to pass the request on. It may call any Server method except Close.
type Interceptor func(w http.ResponseWriter, r Request, serve func(http.ResponseWriter))

// AddInterceptor appends an interceptor. Like every fault injection method, it returns a function that removes it.
func (s *Server) AddInterceptor(f Interceptor) (remove func()) {
	defer s.lockState()()
	s.interceptors = append(slices.Clip(s.interceptors), &f)
	return func() {
		defer s.lockState()()
		s.interceptors = filterSlice(s.interceptors, func(other *Interceptor) bool { return other != &f })
	}
}

// RequestMatcher selects requests. [Request.IsAPI] is one.
type RequestMatcher func(Request) bool

// AnyRequest matches every request.
func AnyRequest(Request) bool { return true }

// IsWrite matches API writes, pushes and uploads.
func IsWrite(r Request) bool { return r.IsWrite }

// IsPush matches the request of a push that updates refs.
func IsPush(r Request) bool { return r.Kind == Git && r.IsWrite }

// MatchEndpoint matches a method and a path suffix, such as "POST" and "/pulls".
func MatchEndpoint(method, pathSuffix string) RequestMatcher {
	return func(r Request) bool { return r.Method == method && strings.HasSuffix(r.Path, pathSuffix) }
}

// MatchGraphQL matches GraphQL requests whose body contains substring, such as a mutation name.
func MatchGraphQL(substring string) RequestMatcher {
	return func(r Request) bool { return r.Kind == GraphQL && strings.Contains(r.Body, substring) }
}

// Unlimited is a request count with no upper bound.
const Unlimited = -1

// interceptRange applies f to the matching requests numbered first to last, counting from 1.
func (s *Server) interceptRange(match RequestMatcher, first, last int, f Interceptor) (remove func()) {
	var matchCount atomic.Int64
	return s.AddInterceptor(func(w http.ResponseWriter, r Request, serve func(http.ResponseWriter)) {
		if match(r) {
			if n := int(matchCount.Add(1)); n >= first && (n <= last || last == Unlimited) {
				f(w, r, serve)
				return
			}
		}
		serve(w)
	})
}

// FaultResponse is an injected response that replaces the server's.
type FaultResponse struct {
	Status int
	Header http.Header
	Body   string
}

func (r response) toFaultResponse() FaultResponse {
	return FaultResponse{r.status, r.header, string(r.encodeBody())}
}

// RESTError returns an error response in the format of GitHub's REST API.
func RESTError(status int, message string) FaultResponse {
	return respondError(status, message).toFaultResponse()
}

// SecondaryRateLimit returns that limit's response, with status 403 or 429. A zero retryAfter omits Retry-After.
func SecondaryRateLimit(status int, retryAfter time.Duration) FaultResponse {
	r := response{status: status, body: jsonObject{
		"message":           "You have exceeded a secondary rate limit. Please wait a few minutes before you try again.",
		"documentation_url": "https://docs.github.com/rest/overview/rate-limits-for-the-rest-api#about-secondary-rate-limits",
	}}
	if retryAfter > 0 {
		r = r.withHeader("Retry-After", strconv.Itoa(int(retryAfter.Seconds())))
	}
	return r.toFaultResponse()
}

// PrimaryRateLimit returns that limit's response: status 403 or 429 for REST, or 200 for GraphQL.
func PrimaryRateLimit(status int, reset time.Time) FaultResponse {
	const message = "API rate limit exceeded for installation."
	r := ifElse(status == http.StatusOK, GraphQLError("RATE_LIMITED", message), RESTError(status, message))
	r.Header = buildRateLimitHeader(ifElse(status == http.StatusOK, "graphql", "core"), 0, reset)
	return r
}

// GraphQLError returns a 200 response with null data and one error of errorType, such as FORBIDDEN.
func GraphQLError(errorType, message string) FaultResponse {
	return respondOK(jsonObject{"data": nil, "errors": []graphQLError{{Type: errorType, Message: message}}}).toFaultResponse()
}

const hourlyQuota = 5000

func buildRateLimitHeader(resource string, remaining int, reset time.Time) http.Header {
	h := http.Header{}
	h.Set("X-RateLimit-Resource", resource)
	h.Set("X-RateLimit-Limit", strconv.Itoa(hourlyQuota))
	h.Set("X-RateLimit-Remaining", strconv.Itoa(remaining))
	h.Set("X-RateLimit-Used", strconv.Itoa(hourlyQuota-remaining))
	h.Set("X-RateLimit-Reset", strconv.FormatInt(reset.Unix(), 10))
	return h
}

// FailRequests responds to the next count matching requests with reply, without executing them.
func (s *Server) FailRequests(match RequestMatcher, count int, reply FaultResponse) (remove func()) {
	return s.interceptRange(match, 1, count, func(w http.ResponseWriter, _ Request, _ func(http.ResponseWriter)) {
		response{reply.Status, reply.Header, []byte(reply.Body)}.writeTo(w)
	})
}

// DropResponses executes the next count matching requests, then closes the connection instead of responding.
func (s *Server) DropResponses(match RequestMatcher, count int) (remove func()) {
	return s.interceptRange(match, 1, count, func(w http.ResponseWriter, _ Request, serve func(http.ResponseWriter)) {
		serve(httptest.NewRecorder())
		abortConnection(w)
	})
}

// DisconnectBeforeWrite calls f instead of executing the nth next write (from 1), then closes the connection.
func (s *Server) DisconnectBeforeWrite(n int, f func()) (remove func()) {
	return s.interceptRange(IsWrite, n, n, func(w http.ResponseWriter, _ Request, _ func(http.ResponseWriter)) {
		f()
		abortConnection(w)
	})
}

// DisconnectAfterWrite executes the nth next write (from 1), calls f, then closes the connection.
func (s *Server) DisconnectAfterWrite(n int, f func()) (remove func()) {
	return s.interceptRange(IsWrite, n, n, func(w http.ResponseWriter, _ Request, serve func(http.ResponseWriter)) {
		serve(httptest.NewRecorder())
		f()
		abortConnection(w)
	})
}

// BeforeNextRequest calls f just before the next matching request is served. Use it to simulate a race.
func (s *Server) BeforeNextRequest(match RequestMatcher, f func()) (remove func()) {
	return s.interceptRange(match, 1, 1, func(w http.ResponseWriter, _ Request, serve func(http.ResponseWriter)) {
		f()
		serve(w)
	})
}

// DelayRequests adds latency to every matching request.
func (s *Server) DelayRequests(match RequestMatcher, latency time.Duration) (remove func()) {
	return s.interceptRange(match, 1, Unlimited, func(w http.ResponseWriter, _ Request, serve func(http.ResponseWriter)) {
		select {
		case <-time.After(latency):
			serve(w)
		case <-s.closed:
			abortConnection(w)
		}
	})
}

// abortConnection closes the connection mid-header. Without one complete line,
// curl and net/http would treat the connection as stale and silently retry.
func abortConnection(w http.ResponseWriter) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-")
		conn.Close()
	}
}
