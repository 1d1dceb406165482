package model

import (
	"bufio"
	"cmp"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/afk/afk/bot/sandbox/proxy"
)

const providerKey = "sk-planted-0123456789"

// startModelProxy starts provider and a proxy for it. m.URL is appended to the provider's URL.
func startModelProxy(t testing.TB, m *Model, provider http.HandlerFunc) *httptest.Server {
	m.URL, m.Key = startServer(t, provider).URL+m.URL, providerKey
	if m.Meter == nil {
		m.Meter = NewMeter(1000)
	}
	return startModelProxyWithEnv(t, m, nil)
}

func startModelProxyWithEnv(t testing.TB, m *Model, env map[string]string) *httptest.Server {
	m.Provider, m.Transport = cmp.Or(m.Provider, Anthropic), proxy.NewUpstream(func(name string) string { return env[name] })
	h, err := m.NewHandler()
	if err != nil {
		t.Fatal(err)
	}
	return startServer(t, h.ServeHTTP)
}

type recordedResponse struct {
	status int
	header http.Header
	body   string
}

func sendRequest(t testing.TB, method, url, body string) recordedResponse {
	t.Helper()
	request, _ := http.NewRequest(method, url, strings.NewReader(body))
	for _, name := range []string{"X-Api-Key", "Authorization", "X-Gateway-Target", "Anthropic-Beta"} {
		request.Header.Set(name, "agent")
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return recordedResponse{response.StatusCode, response.Header, string(text)}
}

func sendEmptyRequest(t testing.TB, server *httptest.Server, p *Provider) recordedResponse {
	t.Helper()
	return sendRequest(t, "POST", server.URL+p.API.endpoints[0], "{}")
}

func TestHandlerAddsKeyToModelEndpoints(t *testing.T) {
	for _, c := range []struct {
		model          Model
		path, expected string
	}{
		{Model{}, "/v1/messages?beta=true&to=elsewhere", "/v1/messages?beta=true|KEY||agent|"},
		{Model{URL: "/gw/"}, "/v1/messages/count_tokens", "/gw/v1/messages/count_tokens|KEY||agent|"},
		{Model{URL: "/gw/v1", Provider: ClaudeSubscription}, "/v1/messages", "/gw/v1/messages||Bearer KEY|agent," + oauthBetaFlag + "|"},
		{Model{Provider: OpenAI}, "/v1/responses", "/v1/responses||Bearer KEY|agent|"},
		{Model{Provider: OpenAI, URL: "/gw/v1?api-version=1"}, "/chat/completions", "/gw/v1/chat/completions?api-version=1||Bearer KEY|agent|"},
	} {
		server := startModelProxy(t, &c.model, func(w http.ResponseWriter, r *http.Request) {
			h := r.Header.Get
			seen := strings.Join([]string{r.RequestURI, h("X-Api-Key"), h("Authorization"), h("Anthropic-Beta"), h("X-Gateway-Target")}, "|")
			fmt.Fprint(w, strings.ReplaceAll(seen, providerKey, "KEY"))
		})
		if got := sendRequest(t, "POST", server.URL+c.path, "{}").body; got != c.expected {
			t.Errorf("POST %s was forwarded as %s; expected %s", c.path, got, c.expected)
		}
	}
}

func TestHandlerRejectsUnsupportedRequests(t *testing.T) {
	server := startModelProxy(t, &Model{}, func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the provider received %s; expected no request", r.URL)
	})
	for _, path := range []string{"/", "/v1/files", "/v1/messages/batches", "/v1/messages/../files", "/v1/messages%2f..%2ffiles", "/v1/responses"} {
		if got := sendRequest(t, "POST", server.URL+path, "{}"); got.status != http.StatusNotFound {
			t.Errorf("POST %s = %v; expected status 404", path, got)
		}
	}
	if got := sendRequest(t, "DELETE", server.URL+"/v1/messages", "{}"); got.status != http.StatusNotFound {
		t.Errorf("DELETE = %v; expected status 404", got)
	}
	if got := sendRequest(t, "POST", server.URL+"/v1/messages", `{"tools":[{"type":"web_fetch_20250910"}]}`); got.status != http.StatusBadRequest {
		t.Errorf("request with a server-side tool = %v; expected status 400", got)
	}
	oversized, got := httptest.NewRequest(http.MethodPost, "/v1/messages", nil), httptest.NewRecorder()
	oversized.ContentLength = maxRequestBytes + 1
	if server.Config.Handler.ServeHTTP(got, oversized); got.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("oversized request = %v; expected status 413", got.Code)
	}
}

var rejectedRequests = []string{
	`{"tools":[{"name":"Bash"},{"type":"web_search_20250305"}]}`,
	`{"tools":[{"type":"code_execution_20250825"}]}`,
	`{"tools":[{"type":"mcp"}]}`,
	`{"tools":[{"type":"web_search"}],"tools":[]}`,
	`{"TOOLſ":[{"\u0074ype":"web_search"}]}`,
	`{"input":[{"type":"additional_tools","tools":[{"type":"namespace","tools":[{"type":"web_search"}]}]}]}`,
	`{"mcp_servers":[{"name":"x"}]}`,
	`{"messages":[{"content":[{"type":"tool_result","content":[{"type":"image","source":{"type":"url","url":"https://a.test"}}]}]}]}`,
	`{"messages":[{"content":[{"image_url":{"url":"https://a.test"}}]}]}`,
	`{"input":[{"content":[{"type":"input_file","file_url":"https://a.test"}]}]}`,
	`{"input":[{"content":[{"image_url":"https://a.test"}]}]}`,
	`{"web_search_options":{}}`,
	`{"background":true}`,
	`{"model":"gpt-4o-search-preview"}`,
	`{} {"tools":[{"type":"mcp"}]}`, `[]`, `{"a":`, ``,
	`{"a":` + strings.Repeat("[", 1000) + strings.Repeat("]", 1000) + `}`,
}

var acceptedRequests = []string{
	`{"tools":[{"name":"Fetch","input_schema":{"properties":{"url":{"default":"https://a.test"},"tools":{"a":{"type":"x"}}}}},{"type":"bash_20250124"}]}`,
	`{"messages":[{"content":[{"type":"tool_use","input":{"url":"https://a.test"}},{"type":"text","text":"web_search https://a.test"}]}]}`,
	`{"input":[{"content":[{"image_url":"data:image/png;base64,AA"}]}],"tools":[{"type":"function"}],"background":false,"mcp_servers":[],"container":null}`,
}

func TestInspectRequestRejectsRemoteFeatures(t *testing.T) {
	for _, body := range rejectedRequests {
		if _, err := inspectRequest([]byte(body)); err == nil {
			t.Errorf("inspectRequest(%.200s) succeeded; expected an error", body)
		}
	}
	for _, body := range acceptedRequests {
		if _, err := inspectRequest([]byte(body)); err != nil {
			t.Errorf("inspectRequest(%s) = %v; expected no error", body, err)
		}
	}
}

func TestHandlerRedactsKeyFromResponses(t *testing.T) {
	for _, status := range []int{200, 400, 401, 500} {
		m := &Model{}
		got := sendEmptyRequest(t, startModelProxy(t, m, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Request-Id", providerKey)
			w.Header().Set("X-Echo", providerKey)
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"error":{"message":"bad key: %s or sk-***6789"}}`, providerKey)
		}), Anthropic)
		if all := fmt.Sprint(got, m.Meter.ProviderError()); strings.Contains(all, "planted") || !strings.Contains(all, "bad key") {
			t.Errorf("status %d: output = %s; expected the message without the key", status, all)
		}
	}
	out := httptest.NewRecorder()
	_, _ = io.Copy(&keyRedactor{dst: out, key: []byte(providerKey)}, iotest.OneByteReader(strings.NewReader("sk-"+providerKey+" sk-pl\n")))
	if expected := "sk-[key] sk-pl\n"; out.Body.String() != expected {
		t.Errorf("output of one-byte writes = %q; expected %q", out.Body, expected)
	}
}

func TestHandlerDoesNotFollowRedirects(t *testing.T) {
	redirectTarget := startServer(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	m := &Model{}
	got := sendEmptyRequest(t, startModelProxy(t, m, http.RedirectHandler(redirectTarget.URL, http.StatusTemporaryRedirect).ServeHTTP), Anthropic)
	if got.header.Get("Location") != "" || !strings.Contains(fmt.Sprint(m.Meter.ProviderError()), "model-url") {
		t.Errorf("response = %v, ProviderError() = %v; expected no Location and a model-url error", got, m.Meter.ProviderError())
	}
}

// disconnectAfterFirstLine reads one line of a response that never ends, then closes the connection.
func disconnectAfterFirstLine(t *testing.T, m *Model, request, line string) {
	server := startModelProxy(t, m, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, line)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	response, err := http.Post(server.URL+m.Provider.API.endpoints[0], "", strings.NewReader(request))
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := bufio.NewReader(response.Body).ReadString('\n'); got != line {
		t.Errorf("first line = %q; expected %q", got, line)
	}
	response.Body.Close()
	server.Close()
}

func TestHandlerFlushesEachEvent(t *testing.T) {
	disconnectAfterFirstLine(t, &Model{}, "{}", "data: {}\n")
}

func TestHandlerTrustsExtraCACertificates(t *testing.T) {
	gateway := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer gateway.Close()
	file := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gateway.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	server := startModelProxyWithEnv(t, &Model{URL: gateway.URL, Meter: NewMeter(1)}, map[string]string{"NODE_EXTRA_CA_CERTS": file})
	if got := sendEmptyRequest(t, server, Anthropic); got.body != "hello" {
		t.Errorf("response = %v; expected hello", got)
	}
}

func TestNewHandlerErrorNamesOption(t *testing.T) {
	for option, m := range map[string]Model{"model-url": {Provider: Anthropic, URL: "gateway.test"}, "openai-api-key": {Provider: OpenAI, Key: "sk-a\nb"}} {
		m.Meter = NewMeter(1)
		if _, err := m.NewHandler(); err == nil || !strings.Contains(err.Error(), option) {
			t.Errorf("NewHandler() = %v; expected an error that names %s", err, option)
		}
	}
}

func startServer(t testing.TB, h http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

func TestRegisteredProviderIsListedAndServed(t *testing.T) {
	original := providers
	t.Cleanup(func() { providers = original })
	api := &API{URLVariable: "ACME_URL", endpoints: []string{"/generate"}}
	registerProvider(Provider{API: api, KeyVariable: "ACME_KEY", authorize: func(r *http.Request, key string) { r.Header.Set("Acme-Key", key) }})
	m := &Model{Provider: ListProviders(api)[0]}
	server := startModelProxy(t, m, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.URL.Path, " ", r.Header.Get("Acme-Key") == providerKey)
	})
	if got := sendEmptyRequest(t, server, m.Provider).body; got != "/v1/generate true" {
		t.Errorf("response = %q; expected /v1/generate true", got)
	}
	if got := strings.Join(m.BuildClientEnv("http://proxy"), " "); got != "ACME_URL=http://proxy ACME_KEY="+PlaceholderKey {
		t.Errorf("BuildClientEnv() = %s; expected the provider's variables", got)
	}
}
