package proxy

import (
	"encoding/json/jsontext"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// linkKeys hold the download URLs of Python's JSON index, npm's packuments and Cargo's config.json.
var linkKeys = []string{"url", "tarball", "dl", "api"}

// An indexRewriter removes a mirror's secret URL parts from a text response, and keeps its links working.
type indexRewriter struct {
	page        *url.URL
	rewriteLink func(base *url.URL, link string) string
	redact      func(string) string
}

func (r indexRewriter) rewriteDocument(content, detectedType, declaredType string) string {
	trimmed := strings.TrimLeft(content, "\ufeff \t\r\n")
	switch {
	case strings.HasSuffix(r.page.Path, ".pom") || strings.HasSuffix(r.page.Path, ".xml") || strings.HasSuffix(r.page.Path, ".module"):
		return r.redact(content) // Maven verifies these files' checksums
	case strings.HasPrefix(trimmed, "{"):
		return r.rewriteJSON(trimmed)
	case strings.HasPrefix(detectedType, "text/html") || strings.Contains(declaredType, "html") && strings.HasPrefix(trimmed, "<"):
		return r.rewriteHTML(content)
	}
	return r.redact(content)
}

// rewriteJSON changes only strings. content may be a sequence of values, like Cargo's index files.
func (r indexRewriter) rewriteJSON(content string) string {
	decoder := jsontext.NewDecoder(strings.NewReader(content), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var out []byte
	copiedBytes, previous := 0, ""
	for {
		if decoder.PeekKind() != '"' {
			if _, err := decoder.ReadToken(); err != nil {
				break
			}
			previous = ""
			continue
		}
		quoted, err := decoder.ReadValue()
		if err != nil {
			break
		}
		unquoted, _ := jsontext.AppendUnquote(nil, quoted) // invalid UTF-8 is replaced
		value := string(unquoted)
		rewritten := r.redact(value)
		if slices.Contains(linkKeys, previous) && isDownloadLink(string(decoder.StackPointer()), previous) {
			rewritten = r.rewriteLink(r.page, value)
		}
		if previous = value; rewritten != value {
			end := int(decoder.InputOffset())
			out, _ = jsontext.AppendQuote(append(out, content[copiedBytes:end-len(quoted)]...), rewritten)
			copiedBytes = end
		}
	}
	return string(out) + r.redact(content[copiedBytes:]) // the rest may be invalid JSON
}

// isDownloadLink distinguishes a link from a dependency named "url" or "api".
func isDownloadLink(pointer, key string) bool {
	switch key {
	case "tarball":
		return strings.HasSuffix(pointer, "/dist/tarball")
	case "url":
		return strings.HasSuffix(pointer, "/url") && (strings.HasPrefix(pointer, "/files/") || strings.HasPrefix(pointer, "/urls/") || strings.HasPrefix(pointer, "/releases/"))
	}
	return pointer == "/"+key
}

// rewriteHTML keeps only what Python's simple index defines, since a title or heading may repeat the path.
func (r indexRewriter) rewriteHTML(content string) string {
	var out strings.Builder
	out.WriteString("<!DOCTYPE html>\n")
	base, isInAnchor := r.page, false
	for tokenizer := html.NewTokenizer(strings.NewReader(content)); tokenizer.Next() != html.ErrorToken; {
		switch token := tokenizer.Token(); {
		case token.Type == html.TextToken:
			if isInAnchor {
				out.WriteString(html.EscapeString(r.redact(token.Data[strings.LastIndexByte(strings.TrimRight(token.Data, "/"), '/')+1:])))
			}
		case token.Data == "base":
			for _, attribute := range token.Attr {
				if parsed, err := r.page.Parse(attribute.Val); err == nil && attribute.Key == "href" {
					base = parsed
				}
			}
		case token.Data == "a" || token.Data == "meta" && slices.ContainsFunc(token.Attr, isPyPIName):
			for i, attribute := range token.Attr {
				if token.Attr[i].Val = r.redact(attribute.Val); attribute.Key == "href" {
					token.Attr[i].Val = r.rewriteLink(base, strings.TrimSpace(attribute.Val))
				}
			}
			isInAnchor = token.Data == "a" && token.Type == html.StartTagToken
			out.WriteString(token.String())
		}
	}
	return out.String()
}

func isPyPIName(attribute html.Attribute) bool {
	return attribute.Key == "name" && strings.HasPrefix(attribute.Val, "pypi:")
}
