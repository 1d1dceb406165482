package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const maxJSONDepth = 200

var errNotJSON = errors.New("the request body is not a single JSON object")

// requestInfo holds the properties of a request that determine its cost.
type requestInfo struct {
	model           string
	sizeBytes       int
	priceMultiplier float64 // applied to the list price for a faster service tier
}

var (
	// localToolTypes are the type prefixes of tools that the agent runs. The provider runs all others.
	localToolTypes = []string{
		"function", "custom", "namespace", "local_shell", "apply_patch", "tool_search",
		"bash_", "text_editor_", "computer_", "memory_",
	}
	// remoteFeatureKeys enable provider-side network access or unmetered work.
	remoteFeatureKeys = []string{"mcp_servers", "web_search_options", "search_parameters", "plugins", "container", "prompt", "background"}
	remoteSourceKeys  = []string{"url", "image_url", "file_url", "server_url", "file_data", "file_id"}
	// freeFormKeys hold schemas and tool arguments, which the provider does not act on.
	freeFormKeys = []string{"input_schema", "input_examples", "output_schema", "parameters", "schema"}
)

// inspectRequest rejects a request that could use the provider for egress. It reads
// JSON tokens instead of a struct, so that a duplicate key cannot hide a value.
func inspectRequest(body []byte) (requestInfo, error) {
	in := requestInspector{sizeBytes: len(body), decoder: json.NewDecoder(bytes.NewReader(body))}
	in.decoder.UseNumber()
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return requestInfo{}, errNotJSON
	}
	if err := in.inspectValue(make([]string, 0, 16), false); err != nil {
		return requestInfo{}, err
	}
	if _, err := in.decoder.Token(); !errors.Is(err, io.EOF) {
		return requestInfo{}, errNotJSON
	}
	return in.requestInfo, nil
}

type requestInspector struct {
	decoder *json.Decoder
	requestInfo
}

// inspectValue checks the value at path. Array elements have the key "".
func (in *requestInspector) inspectValue(path []string, isFreeForm bool) error {
	token, err := in.decoder.Token()
	if err != nil || len(path) > maxJSONDepth {
		return errNotJSON
	}
	open, nested := token.(json.Delim)
	if !nested {
		if isFreeForm || token == nil || token == false {
			return nil
		}
		text, _ := token.(string)
		return in.inspectScalar(path, text)
	}
	if open == '{' && len(path) == 1 && slices.Contains(remoteFeatureKeys, path[0]) {
		return newRemoteFeatureError(path[0]) // Even an empty object enables the feature.
	}
	for in.decoder.More() {
		key := ""
		if open == '{' {
			if token, err = in.decoder.Token(); err != nil {
				return errNotJSON
			}
			key, _ = token.(string)
			// Some decoders case-fold keys, including the long s and the Kelvin sign.
			key = strings.ToLower(strings.ToUpper(key))
		}
		opaque := len(path) > 0 && (slices.Contains(freeFormKeys, key) || key == "input" && path[0] == "messages")
		if err := in.inspectValue(append(path, key), isFreeForm || opaque && !slices.Contains(remoteFeatureKeys, path[0])); err != nil {
			return err
		}
	}
	if _, err := in.decoder.Token(); err != nil {
		return errNotJSON
	}
	return nil
}

func (in *requestInspector) inspectScalar(path []string, text string) error {
	key := path[len(path)-1]
	isToolType := key == "type" && len(path) >= 3 && path[len(path)-3] == "tools"
	switch {
	case slices.Contains(remoteFeatureKeys, path[0]):
		return newRemoteFeatureError(path[0])
	case isToolType && !slices.ContainsFunc(localToolTypes, func(kind string) bool { return strings.HasPrefix(text, kind) }):
		return newRemoteFeatureError(text)
	case slices.Contains(remoteSourceKeys, key) && !strings.HasPrefix(text, "data:"):
		return newRemoteFeatureError(key)
	case key == "model" && len(path) == 1:
		if name := strings.ToLower(text); strings.Contains(name, "search") || strings.Contains(name, ":online") {
			return newRemoteFeatureError(text)
		}
		in.model = text
	case len(path) == 1 && key == "speed" && text == "fast":
		in.priceMultiplier = 6
	case len(path) == 1 && key == "service_tier" && (text == "priority" || text == "fast"):
		in.priceMultiplier = max(in.priceMultiplier, 2.5)
	}
	return nil
}

func newRemoteFeatureError(feature string) error {
	return fmt.Errorf("%.60q is blocked because the model provider would act outside the sandbox; remove it from the request", feature)
}
