package gh

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/afk/afk/issues"
)

const (
	requestTimeout   = 45 * time.Second // per attempt; GitHub's own timeout is 10 s
	maxResponseBytes = 32 << 20         // larger than a page of 100 maximum-size comments
	maxRedirects     = 5
)

var (
	// errWriteUnconfirmed marks a write that GitHub may or may not have applied.
	errWriteUnconfirmed = errors.New("GitHub did not confirm the write")
	errResponseTooLarge = fmt.Errorf("GitHub's response is larger than %d MiB", maxResponseBytes>>20)
	errQueryTimeout     = errors.New("the query timed out on GitHub")
)

type splittableKey struct{}

// withSplittable sets whether the caller splits the query after a timeout, in which case the transport does not retry it.
func withSplittable(ctx context.Context, splittable bool) context.Context {
	return context.WithValue(ctx, splittableKey{}, splittable)
}

type idempotentKey struct{}

// withIdempotent marks the POST requests that use ctx as safe to retry.
func withIdempotent(ctx context.Context) context.Context {
	return context.WithValue(ctx, idempotentKey{}, true)
}

func isIdempotent(req *http.Request) bool {
	return req.Method != http.MethodPost || req.Context().Value(idempotentKey{}) != nil
}

func newBaseTransport() http.RoundTripper {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.ResponseHeaderTimeout = requestTimeout
	// Without pings, every retry would reuse the same dead connection.
	t.HTTP2 = &http.HTTP2Config{SendPingTimeout: 15 * time.Second}
	return t
}

func disableRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// retryTransport authenticates API requests, and retries them after rate limits and transient failures.
type retryTransport struct {
	client              *Client
	getSigningTransport func(context.Context) (http.RoundTripper, error) // called for each attempt
	invalidateToken     func(token string)                               // nil if the credential cannot be renewed
	remedy              string                                           // for a credential that GitHub keeps rejecting
}

// bufferedResponse is a response whose body has been read, so that a truncated body can be retried.
type bufferedResponse struct {
	*http.Response
	body []byte
}

func (t *retryTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	ctx, retries, renewed := req.Context(), t.client.newRetryBudget(), false
	for {
		signed, err := t.getSigningTransport(ctx)
		if err != nil {
			return nil, err
		}
		r, err := t.sendFollowingRedirects(signed, req)
		switch {
		case err != nil && ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, errResponseTooLarge):
			return nil, err
		case err != nil:
			err = t.waitIfRetryable(req, retries, err)
		case r.isRateLimited():
			err = retries.waitForRateLimit(ctx, r.Header)
		case ctx.Value(splittableKey{}) == true && r.isTimeout():
			return nil, errQueryTimeout
		case r.isTransientFailure():
			err = t.waitIfRetryable(req, retries, errors.New(r.describeFailure()))
		case r.StatusCode != http.StatusUnauthorized:
			return r.stripRateLimitHeaders(), nil
		case !renewed && t.invalidateToken != nil:
			t.invalidateToken(strings.TrimPrefix(r.Request.Header.Get("Authorization"), "Bearer "))
			renewed = true
		default:
			err = fmt.Errorf("%w (%s). %s", issues.ErrAccessDenied, r.describeFailure(), t.remedy)
		}
		if err != nil {
			return nil, err
		}
	}
}

// waitIfRetryable backs off before a retry, or returns errWriteUnconfirmed if a retry could duplicate a write.
func (t *retryTransport) waitIfRetryable(req *http.Request, b *retryBudget, cause error) error {
	op, ok := errors.AsType[*net.OpError](cause)
	neverSent := ok && (op.Op == "dial" || op.Op == "proxyconnect")
	if !neverSent && !isIdempotent(req) {
		return fmt.Errorf("%w (%w)", errWriteUnconfirmed, cause)
	}
	return b.waitAfterFailure(req.Context(), cause)
}

// sendFollowingRedirects follows the redirects of a renamed repository. Unlike
// http.Client it preserves the method, and never sends the credential to another origin.
func (t *retryTransport) sendFollowingRedirects(signed http.RoundTripper, req *http.Request) (bufferedResponse, error) {
	for hops := 0; ; hops++ {
		r, err := t.sendOnce(signed, req)
		if err != nil {
			return r, err
		}
		to, _ := r.Location()
		isRedirect := slices.Contains([]int{http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusPermanentRedirect}, r.StatusCode)
		if !isRedirect || to == nil || !isSameOrigin(to, req.URL) || hops == maxRedirects {
			return r, nil
		}
		req = req.Clone(req.Context())
		req.URL = to
	}
}

func (t *retryTransport) sendOnce(signed http.RoundTripper, original *http.Request) (bufferedResponse, error) {
	ctx, cancel := context.WithTimeout(original.Context(), t.client.timeout)
	defer cancel()
	req := original.Clone(ctx)
	if original.GetBody != nil {
		var err error
		if req.Body, err = original.GetBody(); err != nil {
			return bufferedResponse{}, err
		}
	}
	resp, err := signed.RoundTrip(req)
	if err != nil {
		return bufferedResponse{}, err
	}
	defer resp.Body.Close()
	t.client.recordResponseTimes(resp.Header)
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxResponseBytes+1))
	if len(body) > maxResponseBytes {
		return bufferedResponse{}, errResponseTooLarge
	}
	return bufferedResponse{resp, body}, err
}

// stripRateLimitHeaders keeps go-github from failing the next request locally, where retryTransport would wait.
func (r bufferedResponse) stripRateLimitHeaders() *http.Response {
	r.Header.Del("X-RateLimit-Remaining")
	r.Header.Del("X-RateLimit-Reset")
	r.Body = io.NopCloser(bytes.NewReader(r.body))
	return r.Response
}

const (
	maxRetries          = 5 // after failures; about 8 s in total
	initialBackoff      = 250 * time.Millisecond
	maxRateLimitWait    = 20 * time.Minute // total per request
	maxRateLimitRetries = 10
)

// retryBudget tracks one request's retries and rate-limit waits against their limits.
type retryBudget struct {
	client                       *Client
	backoff                      backoff.ExponentialBackOff
	failureCount, rateLimitCount int
	rateLimitWait                time.Duration
}

func (c *Client) newRetryBudget() *retryBudget {
	intervals := backoff.ExponentialBackOff{InitialInterval: initialBackoff, RandomizationFactor: 0.25, Multiplier: 2, MaxInterval: time.Minute}
	return &retryBudget{client: c, backoff: intervals}
}

// waitAfterFailure sleeps with exponential backoff. It returns an error after maxRetries, or if ctx ends.
func (b *retryBudget) waitAfterFailure(ctx context.Context, cause error) error {
	if b.failureCount == maxRetries {
		return fmt.Errorf("GitHub failed %d times (%w). Check the network and GitHub's status page, then run afk again", b.failureCount+1, cause)
	}
	b.failureCount++
	return b.client.sleep(ctx, b.backoff.NextBackOff())
}

// waitForRateLimit sleeps for the delay that h specifies. It fails immediately if that exceeds the budget or ctx's deadline.
func (b *retryBudget) waitForRateLimit(ctx context.Context, h http.Header) error {
	now := b.client.now()
	wait, specified := parseRetryDelay(h, now)
	if !specified {
		wait = time.Minute << b.rateLimitCount
	}
	b.rateLimitCount++
	b.rateLimitWait += wait
	deadline, bounded := ctx.Deadline()
	if b.rateLimitWait > maxRateLimitWait || b.rateLimitCount > maxRateLimitRetries || bounded && time.Until(deadline) < wait {
		return fmt.Errorf("%w, and resets at %s. Run afk again then, or use a GitHub App, whose limit is higher", issues.ErrRateLimited,
			now.Add(wait).UTC().Format("15:04:05 MST"))
	}
	b.client.logf("GitHub's rate limit was reached; waiting %s.", wait.Round(time.Second))
	return b.client.sleep(ctx, wait)
}

func parseRetryDelay(h http.Header, now time.Time) (wait time.Duration, specified bool) {
	if seconds, err := strconv.ParseUint(h.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	reset, err := strconv.ParseUint(h.Get("X-RateLimit-Reset"), 10, 33)
	if err != nil || h.Get("X-RateLimit-Remaining") != "0" {
		return 0, false
	}
	if serverNow, err := http.ParseTime(h.Get("Date")); err == nil {
		now = serverNow // the local clock may be skewed
	}
	return max(time.Unix(int64(reset), 0).Sub(now), 0) + time.Second, true
}

func sleepContext(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r bufferedResponse) isRateLimited() bool {
	switch r.StatusCode {
	case http.StatusTooManyRequests:
		return true
	case http.StatusForbidden:
		return r.Header.Get("Retry-After") != "" || r.Header.Get("X-RateLimit-Remaining") == "0" ||
			containsAnyFold(r.describeFailure(), "rate limit", "abuse detection")
	case http.StatusUnprocessableEntity:
		return bytes.Contains(r.body, []byte("was submitted too quickly")) // the limit on creating content
	}
	return slices.ContainsFunc(r.parseGraphQLErrors(), func(e graphQLError) bool { return strings.HasPrefix(e.Type, "RATE_LIMIT") })
}

func (r bufferedResponse) isTransientFailure() bool {
	return r.StatusCode >= 500 || r.StatusCode == http.StatusRequestTimeout ||
		slices.ContainsFunc(r.parseGraphQLErrors(), graphQLError.isTransient)
}

// isTimeout reports whether the request may have exceeded GitHub's 10-second limit.
func (r bufferedResponse) isTimeout() bool {
	return r.StatusCode == http.StatusBadGateway || r.StatusCode == http.StatusGatewayTimeout ||
		slices.ContainsFunc(r.parseGraphQLErrors(), func(e graphQLError) bool { return e.Type == "" && e.isTransient() })
}

// parseGraphQLErrors returns the errors of a GraphQL response, which has status 200 even on failure.
func (r bufferedResponse) parseGraphQLErrors() []graphQLError {
	var graphQL struct{ Errors []graphQLError }
	if r.StatusCode != http.StatusOK || !bytes.Contains(r.body, []byte(`"errors"`)) || json.Unmarshal(r.body, &graphQL) != nil {
		return nil
	}
	return graphQL.Errors
}

func (r bufferedResponse) describeFailure() string {
	if errs := r.parseGraphQLErrors(); len(errs) > 0 {
		return shortenMessage(errs[0].Message)
	}
	var rest struct{ Message string }
	if json.Unmarshal(r.body, &rest) != nil || rest.Message == "" {
		return r.Status
	}
	return fmt.Sprintf("%d %s", r.StatusCode, shortenMessage(rest.Message))
}
