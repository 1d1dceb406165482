// Package model serves a model's API to the sandbox. It adds the credential, which
// the agent never receives, and meters the cost. Each Provider is one file.
package model

import (
	"net/http"
	"slices"
	"time"

	"github.com/afk/afk/bot/secrets"
)

// PlaceholderKey is the key that an agent receives.
const PlaceholderKey = "afk-dummy-key"

// An API is an HTTP protocol between an agent and a model.
type API struct {
	URLVariable string // overrides the base URL, for afk and for the agent

	urlHasVersion      bool     // by convention, the base URL includes /v1
	endpoints          []string // the first is used to probe the credential
	unmeteredEndpoint  string
	probeHeader        http.Header
	nonRetryableStatus int // a status code that the API's CLI does not retry
}

// A Provider serves an API to the holders of one kind of credential.
type Provider struct {
	API *API
	// KeyOption names the secret option that selects the provider. KeyVariable is its conventional variable.
	KeyOption, KeyVariable, KeyHelp string

	defaultURL string
	authorize  func(r *http.Request, key string) // the last step before r is sent
}

var providers []*Provider

func registerProvider(p Provider) *Provider {
	providers = append(providers, &p)
	return &p
}

// ListProviders returns the providers of apis, or all providers if apis is empty.
func ListProviders(apis ...*API) []*Provider {
	return slices.DeleteFunc(slices.Clone(providers), func(p *Provider) bool { return len(apis) > 0 && !slices.Contains(apis, p.API) })
}

// A Model is a provider's endpoint with its credential.
type Model struct {
	Provider  *Provider
	URL       string // in the format of API.URLVariable; empty for the provider's default
	Key       string
	Meter     *Meter
	Transport http.RoundTripper

	RetryTimeout   time.Duration     // how long to retry transient failures; zero leaves them to the agent
	Log            func(string)      // receives a line for each retry; may be nil
	RedactedValues *secrets.ValueSet // removed from every request; may be nil
}

// BuildClientEnv returns the variables that direct an agent to the handler at handlerURL, with a placeholder key.
func (m *Model) BuildClientEnv(handlerURL string) []string {
	if m.Provider.API.urlHasVersion {
		handlerURL += "/v1"
	}
	return []string{m.Provider.API.URLVariable + "=" + handlerURL, m.Provider.KeyVariable + "=" + PlaceholderKey}
}

func setBearerToken(r *http.Request, key string) { r.Header.Set("Authorization", "Bearer "+key) }
