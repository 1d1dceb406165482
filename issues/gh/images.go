package gh

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/yuin/goldmark/v2/parser"
	goldhtml "github.com/yuin/goldmark/v2/renderer/html"
	"golang.org/x/net/html"

	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/issues"
)

const (
	maxImages          = 10
	maxImageBytes      = 10 << 20 // GitHub's own limit on an image
	maxTotalImageBytes = 20 << 20 // per DownloadImages call
)

// DownloadImages downloads the images in markdown that are attachments on GitHub's
// hosts. markdown is text from issue or pull request n, its comments or its reviews.
// It accepts PNG, JPEG, GIF and WebP: at most 10 images, 10 MiB each and 20 MiB in
// total. It logs and skips an image that fails.
func (c *Client) DownloadImages(ctx context.Context, n int, markdown string) ([]issues.Image, error) {
	imageURLs := c.findImageURLs(n, markdown)
	if len(imageURLs) == 0 {
		return nil, nil
	}
	signed, err := c.fetchSignedURLs(ctx, n)
	if err != nil {
		return nil, wrapError(err, fmt.Sprintf("read the images of #%d", n), writeIssuesAndPulls)
	}
	var images []issues.Image
	remainingBytes := maxTotalImageBytes
	for _, u := range imageURLs {
		var data []byte
		err := c.downloadFile(ctx, cmp.Or(signed[extractAssetID(u)], u), c.urls.isAllowedDownloadURL, func(r io.Reader) (err error) {
			data, err = readImage(r, min(remainingBytes, maxImageBytes))
			return err
		})
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			c.logf("Skipping image %s: %v.", path.Base(u.EscapedPath()), err)
			continue
		}
		remainingBytes -= len(data)
		name := fmt.Sprintf("%d-image-%d.%s", n, len(images)+1, detectImageExtension(data))
		images = append(images, issues.Image{URL: u.String(), FileName: name, Data: data})
	}
	return images, nil
}

func (c *Client) findImageURLs(n int, markdown string) []*url.URL {
	markdown = markdown[:min(len(markdown), issues.MaxScannedBytes)]
	if isTooComplexToParse(markdown) {
		c.logf("The text of #%d has too many links or nested quotes to search for images.", n)
		return nil
	}
	imageURLs := c.urls.filterAttachmentURLs(listMarkdownImages(markdown))
	if len(imageURLs) > maxImages {
		c.logf("#%d has %d image attachments; afk downloads the first %d.", n, len(imageURLs), maxImages)
	}
	return imageURLs[:min(len(imageURLs), maxImages)]
}

func readImage(r io.Reader, limit int) ([]byte, error) {
	buffered := bufio.NewReader(r)
	if start, _ := buffered.Peek(512); detectImageExtension(start) == "" {
		return nil, errors.New("it is not a PNG, JPEG, GIF or WebP image")
	}
	data, err := io.ReadAll(io.LimitReader(buffered, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("it exceeds the limit of %d MiB per image or %d MiB in total", maxImageBytes>>20, maxTotalImageBytes>>20)
	}
	return data, err
}

func detectImageExtension(data []byte) string {
	return map[string]string{"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp"}[http.DetectContentType(data)]
}

// renderedNode is an issue, pull request, thread or comment, as HTML.
type renderedNode struct {
	node
	BodyHTML                         string
	Comments, Reviews, ReviewThreads connection[renderedNode]
}

var (
	renderedCommentsQuery = connectionQuery{field: "comments", firstPageSize: pageSize, selection: "bodyHTML"}
	renderedReviewsQuery  = connectionQuery{field: "reviews", firstPageSize: pageSize, selection: "bodyHTML"}
	renderedThreadsQuery  = connectionQuery{field: "reviewThreads", firstPageSize: pageSize, selection: nodeFields + " " + renderedCommentsQuery.String()}
)

func (n *renderedNode) visitAll(visit func(*renderedNode)) {
	visit(n)
	for _, l := range []connection[renderedNode]{n.Comments, n.Reviews, n.ReviewThreads} {
		for child := range l.iterateNodes {
			child.visitAll(visit)
		}
	}
}

func (n *renderedNode) listNextPages() (parts []queryPart) {
	n.visitAll(func(n *renderedNode) {
		parts = append(parts, n.Comments.buildNextPageQuery(n.node, renderedCommentsQuery, nil)...)
		parts = append(parts, n.Reviews.buildNextPageQuery(n.node, renderedReviewsQuery, nil)...)
		parts = append(parts, n.ReviewThreads.buildNextPageQuery(n.node, renderedThreadsQuery, nil)...)
	})
	return parts
}

// fetchSignedURLs returns signed attachment URLs by asset ID. The API cannot download
// a private attachment, but its rendered HTML has URLs that need no credential.
func (c *Client) fetchSignedURLs(ctx context.Context, n int) (map[string]*url.URL, error) {
	var got struct{ IssueOrPullRequest renderedNode }
	shared := fmt.Sprint(nodeFields, " bodyHTML ", renderedCommentsQuery)
	selection := fmt.Sprintf("issueOrPullRequest(number: %d) {... on Issue {%s} ... on PullRequest {%[2]s %s %s}}",
		n, shared, renderedReviewsQuery, renderedThreadsQuery)
	if err := c.runQuery(ctx, queryPart{field: c.selectInRepo(selection), decode: decodeInto(&got)}); err != nil {
		return nil, err
	}
	if err := c.fetchRemainingPages(ctx, got.IssueOrPullRequest.listNextPages); err != nil {
		return nil, err
	}
	signed := map[string]*url.URL{}
	got.IssueOrPullRequest.visitAll(func(n *renderedNode) {
		for _, u := range c.urls.filterAttachmentURLs(listHTMLImages(n.BodyHTML)) {
			if id := extractAssetID(u); u.RawQuery != "" && signed[id] == nil {
				signed[id] = u
			}
		}
	})
	return signed, nil
}

const (
	maxLinksPerLine    = 200
	maxNestingBytes    = 1000 // quote and list markers at the start of a line
	maxLinkDefinitions = 5000
)

var (
	// Hosts that serve only github.com attachments.
	attachmentHosts = []string{
		"user-images.githubusercontent.com",
		"private-user-images.githubusercontent.com",
		"github-production-user-asset-6210df.s3.amazonaws.com",
	}
	// Attachment paths on the server itself: current, legacy and Enterprise Server formats.
	attachmentPathRegexp = text.NewLazyRegexp(`^/(user-attachments/assets|[\w.-]+/[\w.-]+/assets/\d+|storage/user/\d+(/files)?|user/\d+/files)/[\w-]+(\.\w+)?$`)
	assetUUIDRegexp      = text.NewLazyRegexp(`([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?:\.\w+)?$`)
)

// isTooComplexToParse reports whether markdown has patterns that take the parser quadratic time.
// StripHiddenContent does not prevent them: removing invisible characters can create them.
func isTooComplexToParse(markdown string) bool {
	for line := range strings.Lines(markdown) {
		nesting := len(line) - len(strings.TrimLeft(line, ">-+*.)0123456789 \t"))
		if strings.Count(line, "](") > maxLinksPerLine || nesting > maxNestingBytes {
			return true
		}
	}
	return strings.Count(markdown, "]:") > maxLinkDefinitions
}

// listMarkdownImages returns the URLs of rendered images, which excludes those in code or HTML comments.
func listMarkdownImages(markdown string) []string {
	var rendered strings.Builder
	source := []byte(markdown)
	_ = goldhtml.New(goldhtml.WithUnsafe()).Render(&rendered, source, parser.New().Parse(source)) // writes to a Builder cannot fail
	return listHTMLImages(rendered.String())
}

func listHTMLImages(page string) (sources []string) {
	tokens := html.NewTokenizer(strings.NewReader(page))
	for kind := tokens.Next(); kind != html.ErrorToken; kind = tokens.Next() {
		if kind != html.StartTagToken && kind != html.SelfClosingTagToken {
			continue
		}
		tag := tokens.Token()
		if i := slices.IndexFunc(tag.Attr, func(a html.Attribute) bool { return a.Key == "src" }); i >= 0 && tag.Data == "img" {
			sources = append(sources, strings.TrimSpace(tag.Attr[i].Val))
		}
	}
	return sources
}

// filterAttachmentURLs returns the addresses that are GitHub attachments, without duplicates.
func (e endpoints) filterAttachmentURLs(addresses []string) (found []*url.URL) {
	seen := map[string]bool{}
	for _, address := range addresses {
		if u, err := url.Parse(address); err == nil && e.isAttachment(u) && !seen[extractAssetID(u)] {
			seen[extractAssetID(u)] = true
			found = append(found, u)
		}
	}
	return found
}

func (e endpoints) isAttachment(u *url.URL) bool {
	if e.isServerOrigin(u) {
		return attachmentPathRegexp().MatchString(u.Path) && u.Path == path.Clean(u.Path)
	}
	return u.Scheme == "https" && slices.Contains(attachmentHosts, strings.ToLower(u.Host))
}

// isAllowedDownloadURL reports whether an attachment download may request or be redirected to u.
func (e endpoints) isAllowedDownloadURL(u *url.URL) bool {
	return e.isAttachment(u) || e.server.Host != "github.com" && e.isServerOrigin(u)
}

// isServerOrigin also accepts an Enterprise Server's isolated media subdomain.
func (e endpoints) isServerOrigin(u *url.URL) bool {
	return isSameOrigin(u, e.server) || isSameOrigin(u, &url.URL{Scheme: e.server.Scheme, Host: "media." + e.server.Host})
}

// extractAssetID returns an ID that is equal for an attachment's link and its signed URL.
func extractAssetID(u *url.URL) string {
	if match := assetUUIDRegexp().FindStringSubmatch(strings.ToLower(u.Path)); match != nil {
		return match[1]
	}
	return u.Host + u.Path
}
