package gh

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

const (
	pngSignature = "\x89PNG\r\n\x1a\n"
	uuid         = "0a1b2c3d-0000-4000-8000-000000000001"
)

func isDownload(r ghtest.Request) bool { return r.Kind == ghtest.Download }

func (h *harness) assertAnonymousDownloads(count int) {
	h.t.Helper()
	downloads := h.Requests(isDownload)
	assertEqual(h.t, len(downloads), count)
	for _, d := range downloads {
		assertEqual(h.t, d.Header.Get("Authorization"), "")
	}
}

func (h *harness) downloadImages(n int, markdown string) []issues.Image {
	h.t.Helper()
	got, err := h.client.DownloadImages(h.ctx, n, markdown)
	requireNoError(h.t, err)
	return got
}

func (h *harness) attachImage(content string) string {
	return "![](" + h.AddAttachment([]byte(content)) + ")\n"
}

func TestDownloadImagesFromPrivateRepository(t *testing.T) {
	h := newHarnessWithConfig(t, ghtest.Config{Private: true})
	n := h.openPull("afk/1")
	inBody, inComment, inThread := h.AddAttachment([]byte(pngSignature)), h.AddAttachment([]byte("GIF89a")), h.AddAttachment([]byte("\xff\xd8\xff"))
	texts := []string{"![shot][1]\r\n\r\n[1]: " + inBody, `<IMG width=5 SRC='` + inComment + `' />`, "![](" + inThread + ")"}
	h.alice.EditBody(n, texts[0])
	for range pageSize {
		h.alice.AddComment(n, "Filler")
	}
	h.alice.AddComment(n, texts[1])
	h.alice.AddReview(n, "COMMENTED", "", ghtest.InlineComment{Path: "README.md", Line: 2, Body: texts[2]})
	h.User("mallory").AddComment(n, h.attachImage(pngSignature+"not approved"))

	assertEqual(t, h.downloadImages(n, strings.Join(append(texts, texts...), "\n\n")), []issues.Image{
		{URL: inBody, FileName: "1-image-1.png", Data: []byte(pngSignature)},
		{URL: inComment, FileName: "1-image-2.gif", Data: []byte("GIF89a")},
		{URL: inThread, FileName: "1-image-3.jpg", Data: []byte("\xff\xd8\xff")},
	})
	h.assertAnonymousDownloads(3)
}

func TestDownloadImagesFetchesUnreferencedPublicImage(t *testing.T) {
	h := newHarness(t)
	assertEqual(t, len(h.downloadImages(h.alice.CreateIssue("Title", "Edited away"), h.attachImage(pngSignature))), 1)
	h.assertAnonymousDownloads(2)
}

func TestDownloadImagesMakesNoRequestWithoutAttachments(t *testing.T) {
	h := newHarness(t)
	otherHostURL, countRequests := startOtherHost(t, []byte(pngSignature))
	image := h.attachImage(pngSignature)
	text := "`" + image + "`\n\n<!-- " + image + " -->\n\n    " + image + "\n" + image[1:] +
		"![](" + otherHostURL + "/user-attachments/assets/" + uuid + ") ![](" + h.URL + "/acme/widgets/raw/main/a.png)"
	assertEqual(t, len(h.downloadImages(1, text)), 0)
	assertEqual(t, len(h.Requests())+countRequests(), 0)
}

func TestDownloadImagesRejectsRedirectToOtherHost(t *testing.T) {
	h := newHarness(t)
	otherHostURL, countRequests := startOtherHost(t, []byte(pngSignature))
	text := h.attachImage(pngSignature)
	h.FailRequests(isDownload, 1, newRedirect(302, otherHostURL+"/user-attachments/assets/"+uuid))
	assertEqual(t, len(h.downloadImages(h.alice.CreateIssue("Title", text), text)), 0)
	assertEqual(t, countRequests(), 0)
	h.assertLogged("does not download from")
}

func TestDownloadImagesEnforcesLimits(t *testing.T) {
	sized := func(size int) string { return pngSignature + strings.Repeat("x", size-len(pngSignature)) }
	full := sized(maxImageBytes)
	for name, c := range map[string]struct {
		contents []string
		expected int
		logged   string
	}{
		"kind":  {[]string{"<svg/>", "<html>Sign in</html>", "", pngSignature}, 1, "not a PNG"},
		"size":  {[]string{full + "x", pngSignature}, 1, "exceeds the limit"},
		"total": {[]string{full, full, pngSignature}, 2, "exceeds the limit"},
		"count": {strings.Split(strings.Repeat(pngSignature+",", maxImages)+pngSignature, ","), maxImages, "downloads the first 10"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			text := ""
			for _, content := range c.contents {
				text += h.attachImage(content)
			}
			assertEqual(t, len(h.downloadImages(h.alice.CreateIssue("Title", text), text)), c.expected)
			h.assertLogged(c.logged)
		})
	}
}

func TestDownloadImagesSkipsComplexMarkdown(t *testing.T) {
	h := newHarness(t)
	for _, pattern := range []string{"[a](", "> ", "- ", "[a]: b\n"} {
		assertEqual(t, len(h.downloadImages(1, h.attachImage(pngSignature)+"\n"+strings.Repeat(pattern, maxLinkDefinitions+1))), 0)
	}
	h.assertRequestCount(0)
	h.assertLogged("too many links")
}

func TestIsAllowedDownloadURL(t *testing.T) {
	dotCom, err := resolveEndpoints(Config{})
	requireNoError(t, err)
	enterprise, err := resolveEndpoints(Config{ServerURL: "https://git.test"})
	requireNoError(t, err)
	for address, expected := range map[string][2]bool{ // on github.com, on the Enterprise Server
		"https://github.com/user-attachments/assets/%s":                         {true, false},
		"https://github.com/acme/widgets/assets/12/%s":                          {true, false},
		"https://private-user-images.githubusercontent.com/1/2-%s.png?jwt=x":    {true, true},
		"https://github-production-user-asset-6210df.s3.amazonaws.com/1/2-%s":   {true, true},
		"https://git.test/storage/user/1/files/%s":                              {false, true},
		"https://media.git.test/user/1/files/%s?token=x":                        {false, true},
		"http://github.com/user-attachments/assets/%s":                          {},
		"http://user-images.githubusercontent.com/1/%s.png":                     {},
		"https://github.com:8443/user-attachments/assets/%s":                    {},
		"https://github.com.evil.test/user-attachments/assets/%s":               {},
		"https://github.com@evil.test/user-attachments/assets/%s":               {},
		"https://github.com/mallory/repo/raw/main/%s.png":                       {},
		"https://github.com/../../assets/1/%s":                                  {},
		"https://raw.githubusercontent.com/mallory/repo/main/%s.png":            {},
		"https://github-production-user-asset-000000.s3.amazonaws.com/1/%s.png": {},
	} {
		u, err := url.Parse(fmt.Sprintf(address, uuid))
		requireNoError(t, err)
		if got := [2]bool{dotCom.isAllowedDownloadURL(u), enterprise.isAllowedDownloadURL(u)}; got != expected {
			t.Errorf("isAllowedDownloadURL(%s) = %v; expected %v", address, got, expected)
		}
		assertEqual(t, extractAssetID(u), uuid)
	}
}

func FuzzFilterAttachmentURLs(f *testing.F) {
	f.Add("![a](https://github.com/user-attachments/assets/" + uuid + ") <img src=https://user-images.githubusercontent.com/1/a.png>")
	dotCom, _ := resolveEndpoints(Config{})
	f.Fuzz(func(t *testing.T, markdown string) {
		for _, u := range dotCom.filterAttachmentURLs(listMarkdownImages(markdown)) {
			host := strings.ToLower(u.Host)
			if u.Scheme != "https" || host != "github.com" && !strings.HasSuffix(host, "user-images.githubusercontent.com") && host != attachmentHosts[2] {
				t.Errorf("filterAttachmentURLs returned %s; expected only attachment hosts", u)
			}
		}
	})
}
