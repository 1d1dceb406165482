package ghtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"
)

// Spec holds GitHub's published OpenAPI description and GraphQL schema. Servers may share one.
type Spec struct {
	operations map[string]*openapi3.Operation // by route.endpoint
	schema     *ast.Schema
}

// LoadSpec reads the npm packages @octokit/openapi and @octokit/graphql-schema from a node_modules directory.
func LoadSpec(nodeModules string) (*Spec, error) {
	dir, spec := filepath.Join(nodeModules, "@octokit"), &Spec{}
	restLoaded := make(chan error)
	go func() { restLoaded <- spec.loadREST(filepath.Join(dir, "openapi", "generated", "api.github.com.json")) }()
	err := spec.loadGraphQL(filepath.Join(dir, "graphql-schema", "schema.graphql"))
	if err = errors.Join(err, <-restLoaded); err != nil {
		return nil, fmt.Errorf("loading GitHub's API descriptions, which `make tools` installs: %w", err)
	}
	return spec, nil
}

func (s *Spec) loadGraphQL(path string) error {
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	document, err := parser.ParseSchemas(validator.Prelude, &ast.Source{Name: path, Input: string(source)})
	if err != nil {
		return err
	}
	// GitHub deprecates fields, such as Project.id, whose interface field is not deprecated. The validator rejects that.
	for _, definition := range document.Definitions {
		for _, field := range definition.Fields {
			field.Directives = slices.DeleteFunc(field.Directives, func(d *ast.Directive) bool { return d.Name == "deprecated" })
		}
	}
	s.schema, err = validator.ValidateSchemaDocument(document)
	return err
}

// checkQuery returns the request's validation errors. A nil Spec reports only parse errors.
func (s *Spec) checkQuery(r *graphQLRequest) []string {
	if r.err != nil {
		return []string{r.err.Error()}
	}
	if s == nil {
		return nil
	}
	if errs := validator.ValidateWithRules(s.schema, r.document, nil); errs != nil {
		return mapSlice(errs, func(e *gqlerror.Error) string { return e.Message })
	}
	if _, err := validator.VariableValues(s.schema, r.operation, r.Variables); err != nil {
		return []string{err.Error()}
	}
	return nil
}

// checkField describes how the fake's value for a field violates the schema, or returns "".
func (s *Spec) checkField(typeName, field string, value any) string {
	if s == nil || field == "__typename" {
		return ""
	}
	definition := derefOrZero(s.schema.Types[typeName]).Fields.ForName(field)
	if definition == nil {
		return "is not in the schema"
	}
	if !s.matchesType(definition.Type, value) {
		return fmt.Sprintf("is %.80v, expected type %s", fmt.Sprint(value), definition.Type)
	}
	return ""
}

func (s *Spec) matchesType(t *ast.Type, value any) bool {
	named := derefOrZero(s.schema.Types[t.NamedType])
	switch v := value.(type) {
	case nil, graphQLError:
		return !t.NonNull
	case []any:
		return t.Elem != nil && !slices.ContainsFunc(v, func(item any) bool { return !s.matchesType(t.Elem, item) })
	case node:
		return slices.ContainsFunc(s.schema.PossibleTypes[t.NamedType], func(d *ast.Definition) bool { return d.Name == v.typeName() })
	case bool:
		return t.NamedType == "Boolean"
	case int, int64:
		return t.NamedType == "Int"
	case string:
		return named.EnumValues.ForName(v) != nil || named.Kind == ast.Scalar && t.NamedType != "Int" && t.NamedType != "Boolean"
	}
	return false
}

// jsonSections holds two levels of a JSON document; deeper levels stay unparsed.
type jsonSections map[string]map[string]json.RawMessage

func (s jsonSections) setEntry(section, name string, value json.RawMessage) {
	if s[section] == nil {
		s[section] = map[string]json.RawMessage{}
	}
	s[section][name] = value
}

type openAPIDocument struct {
	OpenAPI    string       `json:"openapi"`
	Paths      jsonSections `json:"paths"`
	Components jsonSections `json:"components"`
}

// loadREST parses only the fake's endpoints and the components that they reference.
func (s *Spec) loadREST(path string) error {
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var full openAPIDocument
	if err := json.Unmarshal(source, &full); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	document, err := openapi3.NewLoader().LoadFromData(mustSucceed(json.Marshal(full.filterToRoutes())))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	s.operations = map[string]*openapi3.Operation{}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			s.operations[method+" "+path] = operation
		}
	}
	return nil
}

func (full openAPIDocument) filterToRoutes() openAPIDocument {
	subset := openAPIDocument{full.OpenAPI, jsonSections{}, jsonSections{}}
	reference := regexp.MustCompile(`"#/components/(\w+)/([^"/]+)"`)
	var addReferences func(json.RawMessage)
	addReferences = func(from json.RawMessage) {
		for _, m := range reference.FindAllSubmatch(from, -1) {
			if section, name := string(m[1]), string(m[2]); subset.Components[section][name] == nil {
				value := ifElse(section == "examples", json.RawMessage("{}"), full.Components[section][name])
				subset.Components.setEntry(section, name, value)
				addReferences(value)
			}
		}
	}
	for _, r := range listRoutes() {
		method, path, _ := strings.Cut(strings.ToLower(r.endpoint), " ")
		if operation := full.Paths[path][method]; operation != nil {
			subset.Paths.setEntry(path, method, operation)
			addReferences(operation)
		}
	}
	return subset
}

// checkREST returns the spec violations in a request and its response. A nil Spec reports none.
func (s *Spec) checkREST(endpoint string, query url.Values, request []byte, status int, reply []byte) (problems []string) {
	if s == nil {
		return nil
	}
	operation := s.operations[endpoint]
	if operation == nil {
		return []string{"GitHub has no such endpoint"}
	}
	addProblem := func(where string, err error) {
		if err != nil {
			line, _, _ := strings.Cut(err.Error(), "\n")
			problems = append(problems, where+": "+line)
		}
	}
	for name := range query {
		addProblem("parameter "+name, checkParameter(operation.Parameters.GetByInAndName("query", name), query.Get(name)))
	}
	body := derefOrZero(derefOrZero(operation.RequestBody).Value)
	if len(request) > 0 || body.Required {
		addProblem("request", checkJSON(body.Content, request))
	}
	if strings.Contains(endpoint, "/rules/") {
		return problems // a test may use an unknown rule type, as GitHub occasionally adds them
	}
	// The spec omits most error responses, so only the documented ones are validated.
	if documented := operation.Responses.Status(status); documented == nil && status < http.StatusMultipleChoices {
		addProblem("the fake's response", fmt.Errorf("status %d is not described", status))
	} else if documented != nil && documented.Value.Content != nil {
		addProblem("the fake's response", checkJSON(documented.Value.Content, reply))
	}
	return problems
}

func checkParameter(p *openapi3.Parameter, text string) error {
	if p == nil {
		return errNotInSpec
	}
	var value any = text
	if n, err := strconv.Atoi(text); err == nil && p.Schema.Value.Type.Is("integer") {
		value = n
	} else if b, err := strconv.ParseBool(text); err == nil && p.Schema.Value.Type.Is("boolean") {
		value = b
	}
	return p.Schema.Value.VisitJSON(value)
}

var errNotInSpec = errors.New("is not described")

func checkJSON(content openapi3.Content, data []byte) error {
	media := content.Get("application/json")
	if media == nil {
		return fmt.Errorf("a body %w", errNotInSpec)
	}
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	if err := media.Schema.Value.VisitJSON(value); err != nil {
		return err
	}
	return checkUnknownFields([]*openapi3.Schema{media.Schema.Value}, value, "")
}

// checkUnknownFields reports fields that no schema defines, which schema validation permits.
func checkUnknownFields(schemas []*openapi3.Schema, value any, path string) error {
	properties, items, allowsAdditional := map[string][]*openapi3.Schema{}, []*openapi3.Schema{}, false
	for i := 0; i < len(schemas); i++ {
		schema := schemas[i]
		for _, part := range slices.Concat(schema.AllOf, schema.AnyOf, schema.OneOf) {
			schemas = append(slices.Clip(schemas), part.Value)
		}
		for name, property := range schema.Properties {
			properties[name] = append(properties[name], property.Value)
		}
		for _, name := range schema.Required { // the spec requires some fields that it never defines
			properties[name] = append(properties[name], &openapi3.Schema{})
		}
		if schema.Items != nil {
			items = append(items, schema.Items.Value)
		}
		allowsAdditional = allowsAdditional || schema.AdditionalProperties.Schema != nil || derefOrZero(schema.AdditionalProperties.Has)
	}
	list, _ := value.([]any)
	for _, item := range list {
		if err := checkUnknownFields(items, item, path); err != nil {
			return err
		}
	}
	fields, _ := value.(jsonObject)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if properties[name] == nil && len(properties) > 0 && !allowsAdditional {
			return fmt.Errorf("field %s/%s %w", path, name, errNotInSpec)
		}
		if err := checkUnknownFields(properties[name], fields[name], path+"/"+name); err != nil {
			return err
		}
	}
	return nil
}
