package ghtest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

type graphQLRequest struct {
	Query         string
	OperationName string
	Variables     map[string]any

	document  *ast.QueryDocument
	operation *ast.OperationDefinition
	err       error
}

type graphQLError struct {
	Type       string     `json:"type,omitempty"`
	Path       []any      `json:"path,omitempty"`
	Extensions jsonObject `json:"extensions,omitempty"`
	Message    string     `json:"message"`
}

func newNotFoundError(format string, args ...any) graphQLError {
	return graphQLError{Type: "NOT_FOUND", Message: "Could not resolve to " + fmt.Sprintf(format, args...) + "."}
}

func parseGraphQLRequest(body []byte) *graphQLRequest {
	r := &graphQLRequest{}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if r.err = decoder.Decode(r); r.err != nil {
		return r
	}
	if r.document, r.err = parser.ParseQuery(&ast.Source{Input: r.Query}); r.err != nil {
		return r
	}
	if r.operation = r.document.Operations.ForName(r.OperationName); r.operation == nil {
		r.err = errors.New("the document must contain exactly one operation, or one that matches operationName")
	}
	return r
}

func (r *graphQLRequest) isMutation() bool {
	return r.err == nil && r.operation.Operation == ast.Mutation
}

func (x *exchange) serveGraphQL() response {
	problems := x.server.config.Spec.checkQuery(x.graphQL)
	defer x.server.lockState()()
	switch {
	case x.hasInvalidCredential():
		return respondError(http.StatusUnauthorized, "Bad credentials")
	case x.token == nil:
		return respondUnauthenticated()
	case x.Method != http.MethodPost:
		return respondNotFound()
	}
	q := &queryExecutor{server: x.server, exchange: x}
	for _, problem := range problems {
		q.rejectQuery(graphQLError{Message: problem})
	}
	return response{http.StatusOK, x.buildAPIHeader("graphql"), q.executeOperation()}
}

// queryExecutor executes one GraphQL request, with the state lock held.
type queryExecutor struct {
	server    *Server
	exchange  *exchange
	variables map[string]any
	cost      queryCost
	errors    []graphQLError
	rejected  bool // the response omits data
}

// rejectQuery rejects an invalid query and records a violation.
func (q *queryExecutor) rejectQuery(e graphQLError) {
	q.server.recordViolation("GraphQL: %s", e.Message)
	q.errors, q.rejected = append(q.errors, e), true
}

func (q *queryExecutor) executeOperation() jsonObject {
	var data any
	if !q.rejected {
		q.bindVariables()
		q.analyzeSelections(q.exchange.graphQL.operation.SelectionSet, 1, 0)
		if q.cost.nodeCount > maxNodes {
			q.rejectQuery(graphQLError{Type: "MAX_NODE_LIMIT_EXCEEDED", Message: fmt.Sprintf("This query requests up to %d possible nodes which exceeds the maximum limit of 500,000.", q.cost.nodeCount)})
		}
	}
	if !q.rejected {
		q.server.graphQLPoints += q.cost.computePoints()
		data = q.executeSelectionSet(ifElse(q.exchange.graphQL.isMutation(), q.mutationNode, q.queryNode)(), q.exchange.graphQL.operation.SelectionSet, nil)
	}
	reply := jsonObject{}
	if !q.rejected {
		reply["data"] = data
	}
	if q.errors != nil {
		reply["errors"] = q.errors
	}
	return reply
}

func (q *queryExecutor) bindVariables() {
	q.variables = mergeFields(map[string]any{}, q.exchange.graphQL.Variables)
	for _, v := range q.exchange.graphQL.operation.VariableDefinitions {
		if _, given := q.variables[v.Variable]; !given && v.DefaultValue != nil {
			q.variables[v.Variable], _ = v.DefaultValue.Value(nil)
		}
	}
}

// node is a GraphQL object. A field's value is a scalar, nil, a node, a list of
// these, a graphQLError, or a resolver that returns one of them.
type node map[string]any

type resolver = func(fieldArguments) any

// fieldArguments are removed as they are read, so any that remain are unsupported by the fake.
type fieldArguments map[string]any

func (a fieldArguments) popValue(name string) any {
	v := a[name]
	delete(a, name)
	return v
}

func (a fieldArguments) popString(name string) string {
	if v := a.popValue(name); v != nil {
		return fmt.Sprint(v)
	}
	return ""
}

func (a fieldArguments) popInt(name string) int {
	n, _ := strconv.Atoi(a.popString(name))
	return n
}

func (a fieldArguments) popStrings(name string) []string {
	switch v := a.popValue(name).(type) {
	case nil:
		return nil
	case []any:
		return mapSlice(v, func(item any) string { return fmt.Sprint(item) })
	default:
		return []string{fmt.Sprint(v)}
	}
}

func (a fieldArguments) popInputObject(name string) fieldArguments {
	v, _ := a.popValue(name).(map[string]any)
	return maps.Clone(v)
}

// matchesFilter reports whether filter is nil or contains value.
func matchesFilter(filter []string, value string) bool {
	return filter == nil || slices.Contains(filter, value)
}

func (q *queryExecutor) evaluateArguments(f *ast.Field) fieldArguments {
	args := fieldArguments{}
	for _, a := range f.Arguments {
		if v, _ := a.Value.Value(q.variables); v != nil {
			args[a.Name] = v
		}
	}
	return args
}

func (q *queryExecutor) isIncluded(directives ast.DirectiveList) bool {
	for _, d := range directives {
		if condition := d.Arguments.ForName("if"); condition != nil {
			if v, _ := condition.Value.Value(q.variables); (v == true) != (d.Name == "include") {
				return false
			}
		}
	}
	return true
}

// expandFragment returns the selections of an inline fragment or a spread; none if a directive skips it.
func (q *queryExecutor) expandFragment(selection ast.Selection) (typeCondition string, set ast.SelectionSet) {
	switch f := selection.(type) {
	case *ast.InlineFragment:
		if q.isIncluded(f.Directives) {
			return f.TypeCondition, f.SelectionSet
		}
	case *ast.FragmentSpread:
		definition := q.exchange.graphQL.document.Fragments.ForName(f.Name)
		if definition == nil {
			q.rejectQuery(graphQLError{Message: "Fragment " + f.Name + " was used, but not defined"})
		} else if q.isIncluded(f.Directives) {
			return definition.TypeCondition, definition.SelectionSet
		}
	}
	return "", nil
}

// abstractTypes maps each interface or union to its modelled concrete types.
var abstractTypes = map[string][]string{
	"Actor":                    {"User", "Bot", "Organization"},
	"RepositoryOwner":          {"User", "Organization"},
	"Comment":                  {"Issue", "PullRequest", "IssueComment", "PullRequestReview", "PullRequestReviewComment"},
	"Reactable":                {"Issue", "PullRequest", "IssueComment", "PullRequestReview", "PullRequestReviewComment"},
	"Minimizable":              {"IssueComment", "PullRequestReview", "PullRequestReviewComment"},
	"Labelable":                {"Issue", "PullRequest"},
	"Closable":                 {"Issue", "PullRequest"},
	"IssueOrPullRequest":       {"Issue", "PullRequest"},
	"UniformResourceLocatable": {"Issue", "PullRequest", "Repository", "User", "Bot", "Commit", "CheckRun", "WorkflowRun"},
	"GitObject":                {"Commit", "Blob"},
	"StatusCheckRollupContext": {"CheckRun", "StatusContext"},
}

func (n node) typeName() string { return n["__typename"].(string) }

func (n node) matchesType(typeName string) bool {
	return typeName == "" || typeName == n.typeName() || typeName == "Node" && n["id"] != nil ||
		slices.Contains(abstractTypes[typeName], n.typeName())
}

// collectFields flattens the applicable fragments and merges fields that share an alias.
func (q *queryExecutor) collectFields(n node, set ast.SelectionSet, fields []ast.Field) []ast.Field {
	for _, selection := range set {
		f, isField := selection.(*ast.Field)
		if !isField {
			if typeCondition, inner := q.expandFragment(selection); n.matchesType(typeCondition) {
				fields = q.collectFields(n, inner, fields)
			}
		} else if !q.isIncluded(f.Directives) {
			continue
		} else if i := slices.IndexFunc(fields, func(seen ast.Field) bool { return seen.Alias == f.Alias }); i >= 0 {
			fields[i].SelectionSet = slices.Concat(fields[i].SelectionSet, f.SelectionSet)
		} else {
			fields = append(fields, *f)
		}
	}
	return fields
}

func (q *queryExecutor) executeSelectionSet(n node, set ast.SelectionSet, path []any) jsonObject {
	out := jsonObject{}
	for _, f := range q.collectFields(n, set, nil) {
		if q.rejected {
			break
		}
		value := q.resolveField(n, &f)
		if _, failed := value.(graphQLError); !failed && !q.rejected {
			if problem := q.server.config.Spec.checkField(n.typeName(), f.Name, value); problem != "" {
				q.server.recordViolation("GraphQL: the fake's %s.%s %s", n.typeName(), f.Name, problem)
			}
		}
		out[f.Alias] = q.completeValue(value, f.SelectionSet, append(path, f.Alias))
	}
	return out
}

func (q *queryExecutor) resolveField(n node, f *ast.Field) any {
	value, modelled := n[f.Name]
	if !modelled {
		e := newUndefinedFieldError(n.typeName(), f.Name)
		e.Message += " in the fake"
		q.rejectQuery(e)
		return nil
	}
	args := q.evaluateArguments(f)
	if r, lazy := value.(resolver); lazy {
		value = r(args)
	}
	if _, failed := value.(graphQLError); !failed {
		for name := range args {
			q.rejectQuery(graphQLError{Message: fmt.Sprintf("Field '%s.%s' doesn't accept argument '%s' in the fake", n.typeName(), f.Name, name)})
		}
	}
	return value
}

func (q *queryExecutor) completeValue(value any, set ast.SelectionSet, path []any) any {
	switch v := value.(type) {
	case node:
		return q.executeSelectionSet(v, set, path)
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = q.completeValue(item, set, append(path, i))
		}
		return out
	case graphQLError:
		v.Path = slices.Clone(path)
		if v.Type == missingPaginationErrorType {
			q.rejectQuery(v)
		} else {
			q.errors = append(q.errors, v)
		}
		return nil
	}
	return value
}

// newLazyResolver defers f(argument) until the field is selected.
func newLazyResolver[T, V any](f func(T) V, argument T) resolver {
	return func(fieldArguments) any { return f(argument) }
}

const (
	maxNodes = 500_000
	maxDepth = 100 // reached only by cyclic fragments
)

// queryCost counts what a query would fetch if every connection were full.
type queryCost struct{ requestCount, nodeCount int }

// computePoints returns requestCount/100, rounded, and at least 1.
func (c queryCost) computePoints() int { return max(1, (c.requestCount+50)/100) }

// analyzeSelections computes the query's cost before execution, and rejects fields that an older server lacks.
func (q *queryExecutor) analyzeSelections(set ast.SelectionSet, parentCount, depth int) {
	if depth > maxDepth {
		q.rejectQuery(graphQLError{Message: "The query is too deep."})
	}
	for _, selection := range set {
		if q.rejected {
			return
		}
		f, isField := selection.(*ast.Field)
		if !isField {
			_, inner := q.expandFragment(selection)
			q.analyzeSelections(inner, parentCount, depth+1)
			continue
		}
		if q.server.settings.DisableIssueDependencies && slices.Contains([]string{"blockedBy", "blocking", "subIssues", "subIssuesSummary", "issueDependenciesSummary", "parent"}, f.Name) {
			q.errors, q.rejected = append(q.errors, newUndefinedFieldError("Issue", f.Name)), true
		}
		if !q.isIncluded(f.Directives) {
			continue
		}
		args, nodeCount := q.evaluateArguments(f), parentCount
		if size := max(args.popInt("first"), args.popInt("last")); size > maxPageSize {
			q.rejectQuery(graphQLError{Type: "EXCESSIVE_PAGINATION", Message: fmt.Sprintf("Requesting %d records on the `%s` connection exceeds the limit of 100 records.", size, f.Name)})
		} else if size > 0 {
			nodeCount = min(parentCount*size, maxNodes+1)
			q.cost.requestCount += parentCount
			q.cost.nodeCount += nodeCount
		}
		q.analyzeSelections(f.SelectionSet, nodeCount, depth+1)
	}
}

func newUndefinedFieldError(typeName, field string) graphQLError {
	return graphQLError{
		Message:    fmt.Sprintf("Field '%s' doesn't exist on type '%s'", field, typeName),
		Extensions: jsonObject{"code": "undefinedField", "typeName": typeName, "fieldName": field},
	}
}

const missingPaginationErrorType = "MISSING_PAGINATION_BOUNDARIES"

// cursorItem has a stable key, so its cursor stays valid after it is removed from the list.
type cursorItem interface{ cursorKey() int64 }

func (t *editableText) cursorKey() int64  { return t.id }
func (r *revision) cursorKey() int64      { return r.id }
func (l *label) cursorKey() int64         { return l.id }
func (e *timelineEvent) cursorKey() int64 { return e.id }
func (t *reviewThread) cursorKey() int64  { return t.id }
func (a *account) cursorKey() int64       { return a.id }

// keyedNode is a prebuilt node with its cursor key.
type keyedNode struct {
	id   int64
	node node
}

func (n keyedNode) cursorKey() int64 { return n.id }

func unwrapKeyedNode(n keyedNode) node { return n.node }

func encodeCursor(item cursorItem) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "cursor:%d", item.cursorKey()))
}

// findCursorIndex returns the index of the cursor's item, or its insertion index among ordered keys.
func findCursorIndex[T cursorItem](items []T, cursor string) (index int, present bool) {
	var key int64
	decoded, _ := base64.StdEncoding.DecodeString(cursor)
	_, _ = fmt.Sscanf(string(decoded), "cursor:%d", &key)
	if i := slices.IndexFunc(items, func(item T) bool { return item.cursorKey() == key }); i >= 0 {
		return i, true
	}
	descending := len(items) > 1 && items[0].cursorKey() > items[1].cursorKey()
	i := slices.IndexFunc(items, func(item T) bool { return item.cursorKey() > key != descending })
	return ifElse(i < 0, len(items), i), false
}

// buildConnection returns one page of items, with the GraphQL types name+"Connection" and name+"Edge".
func buildConnection[T cursorItem](name string, args fieldArguments, items []T, convert func(T) node) node {
	bounded := args["first"] != nil != (args["last"] != nil)
	start, end := 0, len(items)
	if after := args.popString("after"); after != "" {
		index, present := findCursorIndex(items, after)
		start = ifElse(present, index+1, index)
	}
	if before := args.popString("before"); before != "" {
		index, _ := findCursorIndex(items, before)
		end = max(start, index)
	}
	if args["first"] != nil {
		end = min(end, start+max(0, args.popInt("first")))
	}
	if args["last"] != nil {
		start = max(start, end-max(0, args.popInt("last")))
	}
	page := items[start:end]
	newPageResolver := func(f func(T) any) resolver {
		return func(fieldArguments) any {
			if !bounded {
				return graphQLError{Type: missingPaginationErrorType, Message: "You must provide a `first` or `last` value, and not both, to properly paginate the " + name + " connection."}
			}
			return mapSlice(page, f)
		}
	}
	info := node{"__typename": "PageInfo", "hasPreviousPage": start > 0, "hasNextPage": end < len(items), "startCursor": nil, "endCursor": nil}
	if len(page) > 0 {
		info["startCursor"], info["endCursor"] = encodeCursor(page[0]), encodeCursor(page[len(page)-1])
	}
	return node{
		"__typename": name + "Connection", "totalCount": len(items), "pageInfo": info,
		"nodes": newPageResolver(func(item T) any { return convert(item) }),
		"edges": newPageResolver(func(item T) any {
			n := convert(item)
			extra, _ := n[edgeFieldsKey].(node)
			return mergeFields(node{"__typename": name + "Edge", "cursor": encodeCursor(item), "node": n}, extra)
		}),
	}
}

// edgeFieldsKey is the node key that holds the fields of the node's edge. It is not a valid GraphQL name.
const edgeFieldsKey = "edge fields"

// newConnectionResolver returns a resolver for a connection without filter arguments.
func newConnectionResolver[T cursorItem](name string, items []T, convert func(T) node) resolver {
	return func(args fieldArguments) any { return buildConnection(name, args, items, convert) }
}
