package ghtest

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

type account struct {
	id            int64
	login         string // GraphQL form, without "[bot]"
	isBot         bool
	deleted       bool
	privateMember bool // organisation membership is private
	role          string
}

// rolesByPrivilege is in ascending order.
var rolesByPrivilege = []string{"none", "read", "triage", "write", "maintain", "admin"}

func (a *account) hasRole(role string) bool {
	return slices.Index(rolesByPrivilege, a.role) >= slices.Index(rolesByPrivilege, role)
}

func (a *account) isDeleted() bool { return a == nil || a.deleted }

func (a *account) restLogin() string { return a.login + ifElse(a.isBot, "[bot]", "") }

func (a *account) typeName() string { return ifElse(a.isBot, "Bot", "User") }

func (a *account) nodeID() string { return formatNodeID(ifElse(a.isBot, "BOT", "U"), a.id) }

func (a *account) noreplyEmail() string {
	return fmt.Sprintf("%d+%s@users.noreply.github.com", a.id, a.restLogin())
}

func (a *account) authorAssociation() string {
	return ifElse(!a.isDeleted() && a.hasRole("read"), "COLLABORATOR", "NONE")
}

// ensureAccount finds or creates the account with this REST login.
func (s *Server) ensureAccount(login string) *account {
	key := strings.ToLower(login)
	if s.accounts[key] == nil {
		name, bot := strings.CutSuffix(login, "[bot]")
		s.accounts[key] = &account{id: s.newID() - firstID, login: name, isBot: bot, role: "none"}
	}
	return s.accounts[key]
}

// findAccount returns the account with this REST login, or nil if it is unknown or deleted.
func (s *Server) findAccount(login string) *account {
	if a := s.accounts[strings.ToLower(login)]; !a.isDeleted() {
		return a
	}
	return nil
}

// User performs actions on the repository as one account. Actions succeed regardless of its role.
type User struct {
	server  *Server
	account *account
}

// User finds or creates an account, initially with no role. A login that ends in "[bot]" is a bot.
func (s *Server) User(login string) User {
	defer s.lockState()()
	return User{s, s.ensureAccount(login)}
}

// GrantRole sets the user's role: none, read, triage, write, maintain or admin.
func (u User) GrantRole(role string) User {
	defer u.server.lockState()()
	if !slices.Contains(rolesByPrivilege, role) {
		panicOnError(fmt.Errorf("role %q is not one of %v", role, rolesByPrivilege))
	}
	u.account.role = role
	return u
}

// HideMembership makes the user a private member, omitted from GraphQL collaborators for bot tokens.
func (u User) HideMembership() {
	defer u.server.lockState()()
	u.account.privateMember = true
}

// DeleteAccount deletes the account. Its content then has a null author.
func (u User) DeleteAccount() {
	defer u.server.lockState()()
	u.account.deleted = true
}

// CreateToken returns a personal access token. A zero lifetime means no expiry.
func (u User) CreateToken(lifetime time.Duration) string {
	defer u.server.lockState()()
	t := &token{account: u.account}
	if lifetime != 0 {
		t.expiresAt = u.server.Now().Add(lifetime)
	}
	return u.server.issueToken("ghp_", t)
}

// ExpireTokens invalidates every existing token that has an expiry time:
// installation tokens and expiring personal tokens.
func (s *Server) ExpireTokens() {
	defer s.lockState()()
	for secret, t := range s.tokens {
		if !t.expiresAt.IsZero() {
			delete(s.tokens, secret)
		}
	}
}

type token struct {
	account     *account
	isJobToken  bool
	expiresAt   time.Time
	permissions map[string]string // of an App's token; nil grants all
}

func (s *Server) issueToken(prefix string, t *token) string {
	secret := prefix + (rand.Text() + rand.Text())[:36]
	s.tokens[secret] = t
	return secret
}

// extractCredential returns the secret in the Authorization header, for any scheme that GitHub accepts.
func extractCredential(r *http.Request) string {
	if user, password, ok := r.BasicAuth(); ok {
		return ifElse(password == "", user, password)
	}
	_, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return secret
}

// findValidToken returns nil if secret is unknown or expired.
func (s *Server) findValidToken(secret string) *token {
	t := s.tokens[secret]
	if t == nil || t.account.deleted || !t.expiresAt.IsZero() && !s.Now().Before(t.expiresAt) {
		return nil
	}
	return t
}

// canSeeRepository reports whether the repository is visible to t, which is nil for anonymous requests.
func (s *Server) canSeeRepository(t *token) bool {
	return !s.config.Private || t != nil && (t.account.isBot || t.account.hasRole("read"))
}

// hasPermission reports whether t may read or write in scope, such as "contents".
func (s *Server) hasPermission(t *token, scope string, write bool) bool {
	switch {
	case scope == "" || !write && !s.config.Private:
		return true
	case t == nil:
		return false
	case !t.account.isBot:
		return t.account.hasRole(ifElse(write, "write", "read"))
	}
	granted := ifElse(t.isJobToken, s.settings.JobPermissions, t.permissions)
	level := cmp.Or(granted[scope], granted[strings.ReplaceAll(scope, "-", "_")]) // workflows use hyphens, Apps use underscores
	return granted == nil || level == "write" || level == "read" && !write
}

func formatAccessError(t *token) string {
	return "Resource not accessible by " + ifElse(t != nil && t.account.isBot, "integration", "personal access token")
}

// App is a GitHub App that is installed on the repository.
type App struct {
	ID             int64
	InstallationID int64
	Slug           string // the bot's login is Slug + "[bot]"
	PrivateKey     []byte // PEM
}

type installedApp struct {
	App
	publicKey   *rsa.PublicKey
	uninstalled bool
	permissions map[string]string
}

// AddApp registers and installs an App. Its tokens expire after an hour.
func (s *Server) AddApp(slug string) App {
	key := mustSucceed(rsa.GenerateKey(rand.Reader, 2048))
	defer s.lockState()()
	a := &installedApp{publicKey: &key.PublicKey,
		ID: s.newID() - firstID, InstallationID: s.newID() - firstID, Slug: slug,
		PrivateKey: pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})}
	a.permissions = map[string]string{
		"metadata": "read", "contents": "write", "issues": "write", "pull_requests": "write",
		"checks": "read", "statuses": "read", "actions": "read",
	}
	s.apps = append(s.apps, a)
	s.ensureAccount(slug + "[bot]")
	return a.App
}

// UninstallApp removes the App from the repository. Its private key remains valid.
func (s *Server) UninstallApp(a App) {
	defer s.lockState()()
	s.findAppByID(strconv.FormatInt(a.ID, 10)).uninstalled = true
}

// SetAppPermissions replaces what the installation was granted, such as {"pull_requests": "write"}.
func (s *Server) SetAppPermissions(a App, permissions map[string]string) {
	defer s.lockState()()
	s.findAppByID(strconv.FormatInt(a.ID, 10)).permissions = maps.Clone(permissions)
}

func (s *Server) findAppByID(id string) *installedApp {
	return findFirst(s.apps, func(a *installedApp) bool { return strconv.FormatInt(a.ID, 10) == id })
}

// authenticateApp validates a JWT against the real clock, because ShiftClock does not affect the signer.
func (s *Server) authenticateApp(signed string) (a *installedApp, err error) {
	claims := jwt.MapClaims{}
	parser := jwt.NewParser(jwt.WithValidMethods([]string{"RS256"}), jwt.WithJSONNumber(), jwt.WithIssuedAt(), jwt.WithExpirationRequired())
	_, err = parser.ParseWithClaims(signed, claims, func(*jwt.Token) (any, error) {
		if a = s.findAppByID(fmt.Sprint(claims["iss"])); a == nil {
			return nil, errors.New("no such App")
		}
		return a.publicKey, nil
	})
	expiry, _ := claims.GetExpirationTime()
	switch {
	case err != nil || claims["iat"] == nil:
		return nil, errors.New("A JSON web token could not be decoded") //nolint:staticcheck // GitHub's message
	case time.Until(expiry.Time) > 10*time.Minute+time.Second:
		return nil, errors.New("'Expiration time' claim ('exp') is too far in the future")
	}
	return a, nil
}

func (c *restCall) getApp() response {
	body := c.server.appJSON(c.app.ID, c.app.Slug)
	body["permissions"] = c.app.permissions
	return respondOK(body)
}

func (c *restCall) getInstallation() response {
	if c.app.uninstalled {
		return respondNotFound()
	}
	now := formatTimestamp(c.server.Now())
	return respondOK(mergeFields(buildURLFields(c.server.APIURL, "access_tokens", "html", "repositories"), jsonObject{
		"id": c.app.InstallationID, "app_id": c.app.ID, "app_slug": c.app.Slug,
		"account":   mergeFields(c.server.ownerJSON(), jsonObject{"name": c.server.owner, "slug": c.server.owner, "created_at": now, "updated_at": now}),
		"target_id": ownerID, "target_type": "Organization",
		"repository_selection": "selected", "permissions": c.app.permissions, "events": []string{},
		"created_at": now, "updated_at": now, "single_file_name": nil, "suspended_by": nil, "suspended_at": nil,
	}))
}

func (c *restCall) createAccessToken() response {
	if c.app.uninstalled || c.parseIDParam("installation_id") != c.app.InstallationID {
		return respondNotFound()
	}
	if slices.ContainsFunc(c.input.Repositories, func(name string) bool { return !strings.EqualFold(name, c.server.name) }) ||
		slices.ContainsFunc(c.input.RepositoryIDs, func(id int64) bool { return id != repositoryID }) {
		return respondUnprocessable("There is at least one repository that does not exist or is not accessible to the parent installation.")
	}
	for scope, level := range c.input.Permissions {
		if granted := c.app.permissions[scope]; granted != "write" && granted != level {
			return respondUnprocessable("The permissions requested are not granted to this installation.")
		}
	}
	t := &token{
		account:     c.server.ensureAccount(c.app.Slug + "[bot]"),
		expiresAt:   c.server.Now().Add(time.Hour),
		permissions: ifElse(len(c.input.Permissions) > 0, c.input.Permissions, c.app.permissions),
	}
	return respondCreated(jsonObject{
		"token": c.server.issueToken(fmt.Sprintf("ghs_%d_", c.app.ID), t), "expires_at": formatTimestamp(t.expiresAt),
		"permissions": t.permissions, "repository_selection": "selected",
	})
}

func (c *restCall) revokeToken() response {
	delete(c.server.tokens, extractCredential(c.exchange.httpRequest))
	return response{status: http.StatusNoContent}
}
