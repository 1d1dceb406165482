package ghtest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vektah/gqlparser/v2/ast"
)

func TestRoutesExistInOpenAPISpec(t *testing.T) {
	for _, r := range listRoutes() {
		if loadSharedSpec(t).operations[r.endpoint] == nil {
			t.Errorf("route %s is not in the OpenAPI spec", r.endpoint)
		}
	}
}

func TestInvalidRESTRequestRecordsViolation(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.alice.CreateIssue("T", "")
	for _, c := range []struct {
		status                  int
		request, body, expected string
	}{
		{404, "GET issues/1/nothing", "", "no such endpoint"},
		{200, "GET issues?lables=afk", "", "parameter lables: is not described"},
		{200, "GET issues?state=shut", "", "parameter state"},
		{200, "PATCH issues/1", `{"titel":"T"}`, "field /titel is not described"},
		{200, "PATCH issues/1", `{"state_reason":"bored"}`, "state_reason"},
		{422, "POST issues/1/comments", `{}`, `"body" is missing`},
	} {
		fx.callREST(c.status, c.request, c.body)
		fx.assertViolation(c.expected)
	}
}

func TestInvalidResponseRecordsViolation(t *testing.T) {
	fx := newFixture(t, Config{})
	const getLabel = "GET" + repoPathPrefix + "/labels/{name}"
	misspelled := respondOK(mergeFields(fx.labelJSON(&label{}), jsonObject{"colour": "red"}))
	assertContains(t, strings.Join(fx.config.Spec.checkREST(getLabel, nil, nil, 200, misspelled.encodeBody()), ""), "/colour is not described")
	assertContains(t, strings.Join(fx.config.Spec.checkREST(getLabel, nil, nil, 201, nil), ""), "status 201")

	fx.AddCheck(Check{Name: "test", State: "exploded"})
	fx.callREST(200, "GET commits/main/check-runs")
	fx.assertViolation("the fake's response")
	fx.queryRepository(`object(expression:"main"){...on Commit{statusCheckRollup{contexts(first:1){nodes{...on CheckRun{conclusion}}}}}}`)
	fx.assertViolation("CheckRun.conclusion is EXPLODED")
}

func TestInvalidGraphQLQueryRecordsViolation(t *testing.T) {
	checked, unchecked := newFixture(t, Config{}), newUnvalidatedFixture(t, Config{})
	const repository = `{repository(owner:"acme",name:"widgets")`
	for _, c := range []struct {
		serverFixture
		query, expected string
	}{
		{checked, `{viewer{logon}}`, `Cannot query field "logon"`},
		{checked, repository + `{issues(first:1,states:[MERGED]){totalCount}}}`, "MERGED"},
		{checked, `query($id:ID!){node(id:$id){id}}`, "must be defined"},
		{checked, `{viewer{bio}}`, "in the fake"},
		{checked, repository + `{issues(first:1,filterBy:{assignee:"x"}){totalCount}}}`, "argument 'assignee'"},
		{unchecked, `{viewer{logon}}`, "in the fake"},
		{unchecked, `{viewer{`, "Expected"},
		{unchecked, `{...a} fragment a on Query{...a}`, "too deep"},
		{unchecked, repository + `{issues(first:101){totalCount}}}`, "limit of 100"},
		{unchecked, repository + `{issues{nodes{number}}}}`, "`first` or `last`"},
		{unchecked, repository + `{labels(first:100){nodes{issues(first:100){nodes{labels(first:100){totalCount}}}}}}}`, "500,000"},
	} {
		assertContains(t, c.callGraphQL(c.query).assertField("data", "<nil>").body, `"errors"`)
		c.assertViolation(c.expected)
	}
}

// TestGraphQLFieldsMatchSchema walks the whole graph, to cover fields that no query selects yet.
func TestGraphQLFieldsMatchSchema(t *testing.T) {
	fx := newFixture(t, Config{})
	n := fx.alice.CreateIssue("T", "B", "afk")
	fx.alice.EditBody(n, "C")
	fx.alice.SetTitle(n, "U")
	fx.alice.AddComment(n, "B")
	fx.alice.AddBlocker(n, n)
	pull := fx.createTestPull("x", "", "Fixes #1")
	fx.callREST(201, "POST pulls/2/requested_reviewers", `{"reviewers":["alice"]}`)
	_, inline := fx.User("bob").AddReview(pull, "APPROVED", "B", InlineComment{Path: "a.txt", Line: 1, Body: "B"})
	fx.User("bob").ReplyToThread(inline[0], "B")
	fx.AddCheck(Check{Commit: "x", Name: "test", Workflow: "CI", State: "success"})
	fx.SetCommitStatus("x", "deploy", "success", "")
	fx.alice.SetDraft(pull, true)
	fx.alice.SetDraft(pull, false)
	panicOnError(fx.alice.MergePull(pull))
	fx.alice.ReopenIssue(n)
	fx.alice.RemoveLabels(n, "afk")

	q, spec, seen := &queryExecutor{server: fx.Server, exchange: &exchange{server: fx.Server, token: fx.tokens[fx.Token]}}, fx.config.Spec, map[string]bool{}
	var walk func(any)
	walk = func(value any) {
		list, _ := value.([]any)
		for _, item := range list {
			walk(item)
		}
		n, _ := value.(node)
		identity := fmt.Sprint(n["__typename"], n["id"])
		if n == nil || n["id"] != nil && seen[identity] {
			return
		}
		seen[identity], seen[n.typeName()] = true, true
		for field, v := range n {
			if f, lazy := v.(resolver); lazy {
				v = f(fieldArguments{"first": 100, "owner": "acme", "name": "widgets", "number": 1, "expression": "main:a.txt"})
			}
			if field == edgeFieldsKey {
				continue
			}
			if problem := spec.checkField(n.typeName(), field, v); problem != "" {
				t.Errorf("%s.%s %s", n.typeName(), field, problem)
			}
			walk(v)
		}
	}
	walk(q.queryNode())
	for name, members := range abstractTypes {
		for _, member := range members {
			if !seen[member] || !slices.ContainsFunc(spec.schema.PossibleTypes[name], func(d *ast.Definition) bool { return d.Name == member }) {
				t.Errorf("%s was not reached, or is not a possible type of %s", member, name)
			}
		}
	}
}

func TestLoadSpecErrorSuggestsMakeTools(t *testing.T) {
	if _, err := LoadSpec(t.TempDir()); err == nil || !strings.Contains(err.Error(), "make tools") {
		t.Errorf("LoadSpec(empty directory) = %v; expected an error that suggests `make tools`", err)
	}
}
