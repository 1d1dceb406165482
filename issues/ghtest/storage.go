package ghtest

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/yuin/goldmark/v2/parser"
	goldhtml "github.com/yuin/goldmark/v2/renderer/html"
)

// download is a file that requires a short-lived signed URL instead of a token.
type download struct {
	content []byte
	secret  string
}

const attachmentURLPrefix = "/user-attachments/assets/"

// AddAttachment stores an image and returns its URL for use in Markdown. Rendered HTML has a signed URL instead.
func (s *Server) AddAttachment(content []byte) (url string) {
	defer s.lockState()()
	uuid := fmt.Sprintf("00000000-0000-4000-8000-%012x", s.newID())
	s.storeDownload(attachmentPath(uuid), content)
	return s.URL + attachmentURLPrefix + uuid
}

func attachmentPath(uuid string) string { return "/storage/user/1/files/" + uuid }

func (s *Server) storeDownload(path string, content []byte) {
	s.downloads[path] = &download{bytes.Clone(content), rand.Text()}
}

func (s *Server) signDownloadPath(path string, lifetime time.Duration) string {
	return fmt.Sprintf("%s?jwt=%s.%d", path, s.downloads[path].secret, s.Now().Add(lifetime).Unix())
}

var attachmentURLPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`http://[\d.:]+` + attachmentURLPrefix + `([0-9a-f-]{36})`)
})

// renderMarkdown returns HTML. Unlike GitHub, it does not sanitize it.
func (s *Server) renderMarkdown(body string) string {
	var out strings.Builder
	panicOnError(goldhtml.New(goldhtml.WithUnsafe()).Render(&out, []byte(body), parser.New().Parse([]byte(body))))
	return attachmentURLPattern().ReplaceAllStringFunc(out.String(), func(url string) string {
		path := attachmentPath(url[strings.LastIndex(url, "/")+1:])
		if s.downloads[path] == nil {
			return url
		}
		return html.EscapeString(s.URL + s.signDownloadPath(path, 5*time.Minute))
	})
}

func (x *exchange) serveDownload(w http.ResponseWriter) {
	x.server.mu.Lock()
	f, location := x.server.downloads[x.Path], ""
	uuid, isAttachment := strings.CutPrefix(x.Path, attachmentURLPrefix)
	if isAttachment && !x.server.config.Private && x.server.downloads[attachmentPath(uuid)] != nil {
		location = x.server.URL + x.server.signDownloadPath(attachmentPath(uuid), 5*time.Minute)
	}
	if f == nil && !isAttachment {
		x.server.recordViolation("%s: no such page; the request may be for another host", x.Request)
	}
	x.server.mu.Unlock()

	secret, expiry, _ := strings.Cut(x.Query.Get("jwt"), ".")
	expires, _ := strconv.ParseInt(expiry, 10, 64)
	switch {
	case location != "":
		http.Redirect(w, x.httpRequest, location, http.StatusFound)
	case f == nil || secret != f.secret || x.server.Now().Unix() > expires:
		http.NotFound(w, x.httpRequest)
	default:
		http.ServeContent(w, x.httpRequest, "", time.Time{}, bytes.NewReader(f.content))
	}
}

// AddLFSObject stores content as a Git LFS object and returns its pointer file.
func (s *Server) AddLFSObject(content string) (pointer string) {
	defer s.lockState()()
	oid := computeLFSOID([]byte(content))
	s.lfsObjects[oid] = []byte(content)
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", oid, len(content))
}

// HasLFSObject reports whether the server stores content as a Git LFS object.
func (s *Server) HasLFSObject(content string) bool {
	defer s.lockState()()
	_, has := s.lfsObjects[computeLFSOID([]byte(content))]
	return has
}

func computeLFSOID(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

type lfsBatchRequest struct {
	Operation string
	Objects   []struct {
		OID  string
		Size int64
	}
}

func (x *exchange) serveLFS() response {
	_, endpoint, _ := strings.Cut(x.Path, "/info/lfs/")
	var batch lfsBatchRequest
	if endpoint == "objects/batch" && json.Unmarshal(x.body, &batch) != nil {
		return respondError(http.StatusBadRequest, "Problems parsing JSON")
	}
	if status, message := x.authorizeGitRequest(x.IsWrite || batch.Operation == "upload"); status != 0 {
		return respondError(status, message).withHeader("LFS-Authenticate", `Basic realm="GitHub"`)
	}
	defer x.server.lockState()()
	oid := strings.TrimPrefix(endpoint, "objects/")
	content, stored := x.server.lfsObjects[oid]
	switch {
	case endpoint == "objects/batch":
		return respondOK(x.buildLFSBatchResponse(batch)).withHeader("Content-Type", "application/vnd.git-lfs+json")
	case endpoint == "locks/verify":
		return respondOK(jsonObject{"ours": []any{}, "theirs": []any{}})
	case x.IsWrite && computeLFSOID(x.body) != oid:
		return respondError(http.StatusUnprocessableEntity, "The content does not match its oid")
	case x.IsWrite:
		x.server.lfsObjects[oid] = x.body
		return response{status: http.StatusOK}
	case stored:
		return respondOK(content).withHeader("Content-Type", "application/octet-stream")
	}
	return respondNotFound()
}

func (x *exchange) buildLFSBatchResponse(batch lfsBatchRequest) jsonObject {
	objects := []jsonObject{}
	for _, o := range batch.Objects {
		entry := jsonObject{"oid": o.OID, "size": o.Size}
		action := jsonObject{"href": x.server.URL + strings.TrimSuffix(x.Path, "batch") + o.OID}
		switch _, stored := x.server.lfsObjects[o.OID]; {
		case stored && batch.Operation == "download", !stored && batch.Operation == "upload":
			entry["actions"] = jsonObject{batch.Operation: action}
		case !stored:
			entry["error"] = jsonObject{"code": http.StatusNotFound, "message": "Object does not exist on the server"}
		}
		objects = append(objects, entry)
	}
	return jsonObject{"transfer": "basic", "objects": objects}
}
