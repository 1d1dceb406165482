package gh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/afk/afk/issues"
)

const downloadTimeout = 5 * time.Minute

// downloadFile passes a response body to read. It sends no credential, and requests only URLs
// that allowed accepts, including redirects. Its errors omit the URL, since a signed URL is a secret.
func (c *Client) downloadFile(ctx context.Context, from *url.URL, allowed func(*url.URL) bool, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	for range maxRedirects + 1 {
		if from.User != nil || !allowed(from) {
			return fmt.Errorf("afk does not download from %s://%s", from.Scheme, from.Host)
		}
		resp, err := c.getAnonymously(ctx, from)
		if err != nil {
			return err
		}
		from, err = handleDownloadResponse(resp, read)
		resp.Body.Close()
		if from == nil {
			return err
		}
	}
	return fmt.Errorf("the download exceeded %d redirects", maxRedirects)
}

func handleDownloadResponse(resp *http.Response, read func(io.Reader) error) (next *url.URL, err error) {
	switch code := resp.StatusCode; {
	case code == http.StatusOK:
		return nil, read(resp.Body)
	case code == http.StatusNotFound, code == http.StatusGone:
		return nil, fmt.Errorf("the file was %w", issues.ErrNotFound)
	case code/100 == 3:
		next, err = resp.Location()
		return next, unwrapURLError(err)
	}
	return nil, fmt.Errorf("the download failed (%s)", resp.Status)
}

// getAnonymously sends a GET without a credential, and retries network and 5xx errors.
func (c *Client) getAnonymously(ctx context.Context, u *url.URL) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, unwrapURLError(err)
	}
	for retries := c.newRetryBudget(); ; {
		resp, err := c.baseTransport.RoundTrip(req)
		if err == nil {
			if resp.StatusCode < 500 {
				return resp, nil
			}
			resp.Body.Close()
			err = errors.New(resp.Status)
		}
		if err := retries.waitAfterFailure(ctx, err); err != nil {
			return nil, err
		}
	}
}

// maxLogBytes limits the download of one job's log.
const maxLogBytes = 256 << 20

// DownloadJobLog streams the first 256 MiB of a job's log to w. It returns issues.ErrNotFound for an expired log.
func (c *Client) DownloadJobLog(ctx context.Context, jobID int64, w io.Writer) error {
	return wrapError(c.copyJobLog(ctx, jobID, w), fmt.Sprint("read the log of job ", jobID), readActions)
}

func (c *Client) copyJobLog(ctx context.Context, jobID int64, w io.Writer) error {
	resp, err := c.sendRepoRequest(ctx, http.MethodGet, fmt.Sprintf("actions/jobs/%d/logs", jobID), nil, w)
	if getStatusCode(err) != http.StatusFound {
		return err
	}
	signedURL, err := resp.Location()
	if err != nil {
		return err
	}
	isSecureScheme := func(u *url.URL) bool { return u.Scheme == "https" || u.Scheme == c.urls.api.Scheme }
	return c.downloadFile(ctx, signedURL, isSecureScheme, func(log io.Reader) error {
		n, err := io.Copy(w, io.LimitReader(log, maxLogBytes))
		if n == maxLogBytes {
			c.logf("The log of job %d was truncated at %d MiB.", jobID, maxLogBytes>>20)
		}
		return err
	})
}
