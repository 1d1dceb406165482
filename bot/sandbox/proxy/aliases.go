package proxy

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/afk/afk/bot/secrets"
)

const (
	aliasIDDigits = 6
	maxAliases    = 200_000
	withheldText  = "withheld-by-afk"
)

// Aliases are loopback URLs that stand for mirrors whose path or query may be a token.
// A Server forwards requests for them. A nil *Aliases is empty.
type Aliases struct {
	host, basePath string // basePath is random, because without a sandbox other users can connect to host

	mu      sync.Mutex
	targets []aliasTarget // by ID
	ids     map[aliasTarget]int
	mirrors []*aliasedMirror
}

// An aliasTarget is a URL prefix without a trailing slash, and the query to send with each request under it.
type aliasTarget struct {
	prefix, query string
	mirror        *aliasedMirror
}

type aliasedMirror struct {
	url           *url.URL
	prefix, alias string
	segments      []string          // of the path
	redactor      *strings.Replacer // of the tokens and the mirror's location
	isRevealed    bool
}

// NewAliases returns an empty set of aliases for a Server that listens on the loopback port.
func NewAliases(port int) *Aliases {
	return &Aliases{host: fmt.Sprint("127.0.0.1:", port), basePath: "/afk-mirror-" + strings.ToLower(rand.Text()) + "/", ids: map[aliasTarget]int{}}
}

// GetBaseURL returns the prefix of every alias.
func (a *Aliases) GetBaseURL() string { return "http://" + a.host + a.basePath }

// AddMirror returns the alias of u, whose secret parts include tokens.
func (a *Aliases) AddMirror(u *url.URL, tokens []string) string {
	path := strings.TrimRight(u.EscapedPath(), "/")
	prefix, trailingSlash := formatOrigin(u)+path, u.EscapedPath()[len(path):]
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, m := range a.mirrors {
		if m.prefix == prefix && m.url.RawQuery == u.RawQuery {
			return m.alias + trailingSlash
		}
	}
	m := &aliasedMirror{url: u, prefix: prefix, segments: strings.FieldsFunc(path, func(r rune) bool { return r == '/' })}
	var replacements []string
	if path != "" {
		replacements = append(replacements, "//"+u.Host+path, "//"+u.Host+"/"+withheldText)
	}
	if u.RawQuery != "" {
		replacements = append(replacements, "?"+u.RawQuery, "?"+withheldText, "&"+u.RawQuery, "&"+withheldText)
	}
	for _, token := range tokens {
		for _, form := range secrets.ListEscapedForms(token) {
			replacements = append(replacements, form, withheldText)
		}
	}
	m.redactor = strings.NewReplacer(replacements...)
	m.alias, a.mirrors = a.addTargetLocked(aliasTarget{prefix, u.RawQuery, m}), append(a.mirrors, m)
	return m.alias + trailingSlash
}

func formatOrigin(u *url.URL) string { return u.Scheme + "://" + u.Host }

// addTargetLocked returns the alias of target. Past maxAliases, it returns one that does not resolve.
func (a *Aliases) addTargetLocked(target aliasTarget) string {
	id, exists := a.ids[target]
	if !exists {
		if id = len(a.targets); id < maxAliases {
			a.ids[target], a.targets = id, append(a.targets, target)
		}
	}
	return fmt.Sprintf("%s%0*d", a.GetBaseURL(), aliasIDDigits, id)
}

// isAlias reports whether u, which is absolute if the client used the server as a proxy, is under the base URL.
func (a *Aliases) isAlias(u *url.URL) bool {
	return a != nil && (u.Host == "" || u.Host == a.host) && strings.HasPrefix(u.Path, a.basePath)
}

// resolveAlias returns the URL that alias stands for, or nil. The result never leaves the target's prefix.
func (a *Aliases) resolveAlias(alias *url.URL) (*url.URL, *aliasedMirror) {
	idText, rest, hasSlash := strings.Cut(strings.TrimPrefix(alias.EscapedPath(), a.basePath), "/")
	id, err := strconv.ParseUint(idText, 10, 31)
	segments := strings.FieldsFunc(alias.Path, func(r rune) bool { return r == '/' || r == '\\' || r == ';' })
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil || int(id) >= len(a.targets) || slices.Contains(segments, "..") {
		return nil, nil
	}
	target := a.targets[id]
	if hasSlash {
		rest = "/" + rest
	}
	resolved, err := url.Parse(target.prefix + rest)
	if err != nil {
		return nil, nil
	}
	resolved.RawQuery = strings.Trim(target.query+"&"+alias.RawQuery, "&")
	return resolved, target.mirror
}

// Reveal marks each mirror for which isPublic accepts the host and path, as one string.
func (a *Aliases) Reveal(isPublic func(location string) (bool, error)) (err error) {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, m := range a.mirrors {
		if !m.isRevealed && m.url.RawQuery == "" && err == nil {
			m.isRevealed, err = isPublic(strings.TrimPrefix(m.prefix, m.url.Scheme+"://"))
		}
	}
	return err
}

// ReplaceRevealed replaces the aliases of revealed mirrors in s with their real URLs.
func (a *Aliases) ReplaceRevealed(s string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, m := range a.mirrors {
		if m.isRevealed {
			s = strings.ReplaceAll(s, m.alias, m.prefix)
		}
	}
	return s
}

// ReplaceWithRedactedURLs replaces each alias in s with its mirror's origin and a placeholder path.
func (a *Aliases) ReplaceWithRedactedURLs(s string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	parts := strings.Split(s, a.GetBaseURL())
	for i, part := range parts[1:] {
		rest, mirror := strings.TrimLeft(part, "0123456789"), a.mirrors[0]
		if id, err := strconv.Atoi(part[:len(part)-len(rest)]); err == nil && id < len(a.targets) {
			mirror = a.targets[id].mirror
		}
		parts[i+1] = formatOrigin(mirror.url) + "/" + withheldText + rest
	}
	return strings.Join(parts, "")
}

// braceUnescaper restores the markers in Cargo's download URL, which is a template.
var braceUnescaper = strings.NewReplacer("%7B", "{", "%7D", "}")

// rewriteLink returns a link for the sandbox in place of reference, which m's response to page contains.
func (a *Aliases) rewriteLink(m *aliasedMirror, page *url.URL, reference string) string {
	link, err := page.Parse(reference)
	if err != nil || link.Scheme != "http" && link.Scheme != "https" {
		return m.redactor.Replace(reference)
	}
	target, rest := m.splitLink(link)
	if target.prefix == "" {
		return m.redactor.Replace(braceUnescaper.Replace(link.String()))
	}
	if link.Fragment != "" {
		rest += "#" + m.redactor.Replace(link.EscapedFragment())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.addTargetLocked(target) + braceUnescaper.Replace(rest)
}

// splitLink divides link into a target that covers its secret parts, and the rest. The target is zero if link needs no alias.
func (m *aliasedMirror) splitLink(link *url.URL) (target aliasTarget, rest string) {
	path, query, isSameHost := link.EscapedPath(), link.RawQuery, strings.EqualFold(link.Hostname(), m.url.Hostname())
	target = aliasTarget{prefix: formatOrigin(link), mirror: m}
	hasToken := func(s string) bool { return m.redactor.Replace(s) != s }
	isSecretQuery := hasToken("?"+query) || m.sharesQueryValue(link)
	switch {
	case isSecretQuery:
		target.query, query = query, ""
	case target.prefix == formatOrigin(m.url) && query == "":
		target.query = m.url.RawQuery
	}
	// Under the mirror's own prefix, a segment that equals one of the mirror's is a package's name.
	start := 0
	if mirrorPath := strings.TrimPrefix(m.prefix, formatOrigin(m.url)); strings.HasPrefix(path+"/", mirrorPath+"/") && isSameHost {
		start = len(mirrorPath)
	}
	end, offset := start, start
	for segment := range strings.SplitAfterSeq(path[start:], "/") {
		name := strings.TrimSuffix(segment, "/")
		if hasToken(name) || start == 0 && slices.Contains(m.segments, name) {
			end = offset + len(name)
		}
		offset += len(segment)
	}
	if end == 0 && !isSecretQuery && target.prefix != formatOrigin(m.url) {
		return aliasTarget{}, ""
	}
	target.prefix, rest = target.prefix+path[:end], path[end:]
	if query != "" {
		rest += "?" + query
	}
	return target, rest
}

func (m *aliasedMirror) sharesQueryValue(link *url.URL) bool {
	linkQuery := link.Query()
	for name, values := range m.url.Query() {
		if slices.Contains(linkQuery[name], values[0]) {
			return true
		}
	}
	return false
}
