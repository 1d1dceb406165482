package validation_test

import (
	"testing"

	"github.com/afk/afk/internal/harness"
)

const servicesWorkflow = `on: pull_request
jobs:
  test:
    runs-on: ubuntu-latest
    services:
      db:
        image: postgres
        env: {POSTGRES_USER: app, POSTGRES_PASSWORD: example, POSTGRES_DB: app_test}
        ports: ['5433:5432']
      search:
        image: opensearchproject/opensearch:3
        ports: ['9200:9200']
    steps:
      - uses: actions/checkout@v6
      - run: make test
`

func TestUncommittedMigrationFailsChecks(t *testing.T) {
	const psql = "psql -Atq -v ON_ERROR_STOP=1 postgres://app:example@localhost:5433/app_test"
	project := newShellProject().mergeWith(fileMap{".github/workflows/ci.yml": servicesWorkflow, "schema.sql": "create table users (id int);\n"})
	migrateByHand := psql + " -c 'alter table users add nickname text'\n" +
		fileMap{"tests/nickname_test.sh": psql + " -c 'select nickname from users'\n"}.buildWriteScript() + "sh tests/nickname_test.sh || exit\n"
	commitMigration := "sh tests/nickname_test.sh || exit\necho 'alter table users add nickname text;' >>schema.sql\n"
	r := newParallelHarness(t, project,
		branchOnPrompt(`column "nickname" does not exist`, commitMigration+harness.DoneScript, harness.PlanScript+harness.FixScript+migrateByHand+harness.DoneScript),
		"AFK_REVIEW=false", "AFK_SETUP="+psql+" -f schema.sql")

	r.Run().RequireStatus("pr")

	harness.AssertContains(t, r.LastCommentBody(1), "**Remediation Cycles**: 1")
	harness.AssertContains(t, getReadyPullBody(t, r), "test: service search", "no built-in server")
	assertFileContains(t, r, "schema.sql", "nickname")
}

func TestServicesOptionRunsServerForAgentAndChecks(t *testing.T) {
	project := newShellProject().mergeWith(fileMap{"tests/cache_test.sh": "test \"$(redis-cli -p 6380 exists agent)\" = 0\n"})
	r := newParallelHarness(t, project, "test \"$(redis-cli -p 6380 set agent 1)\" = OK || exit\n"+validFixScript,
		"AFK_REVIEW=false", "AFK_SERVICES=# the cache\r\n6380: redis-server --port 6380 --appendonly yes\r\n")

	r.Run().RequireStatus("pr")

	harness.AssertContains(t, r.LastCommentBody(1), "**Remediation Cycles**: 0")
}
