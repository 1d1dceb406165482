.PHONY: demo test test-all race soak fuzz lint bench live dist generate tools

# Every target uses the release build flags, so that they share the build cache.
RELEASE = CGO_ENABLED=0 GOFLAGS='-trimpath -buildvcs=false'

# See afk take an issue to a pull request, with no account or key. LIVE=1 uses your ANTHROPIC_API_KEY.
demo:
	@$(RELEASE) go run ./cmd/demo $(if $(filter 1,$(LIVE)),-live)

# `make test` omits these slow tests, so that .ci/run takes under 15 minutes on two cores. `make test-all` omits none.
test: PACKAGES = $$(go list ./... | grep -Ev '/e2e/(followup|release|repos)$$')
test: SKIP = -skip 'TestBuildConfigRunsOfflineFromCaches|TestRunRecoversFromKillAtEveryWrite|/unprivileged_user'
test-all: PACKAGES = ./...

# The end-to-end tests share one build of afk. The test cache does not track it, hence -count 1.
test test-all: tools
	$(RELEASE) go build -ldflags='-s -w' -o .tools/afk ./cmd/afk
	$(RELEASE) AFK_TEST_BINARY="$$PWD/.tools/afk" go test -count 1 -vet off -timeout 30m $(SKIP) $(PACKAGES)

# All tests, with the race detector in the tests and in afk.
race: tools
	go build -race -o .tools/afk-race ./cmd/afk
	GORACE=atexit_sleep_ms=0 AFK_TEST_BINARY="$$PWD/.tools/afk-race" go test -race -count 1 -timeout 90m ./...

# Simulate a month with each of 200 seeds; `make test` runs the first two. One seed: make soak FIRST_SEED=17 SEEDS=1
soak: tools
	$(RELEASE) go test ./internal/e2e/backlog -run '^TestSimulatedMonth' -count 1 -timeout 0 -first-seed $(or $(FIRST_SEED),1) -seeds $(or $(SEEDS),200)

# Fuzz each target in turn: make fuzz FUZZ=StripHiddenContent FUZZTIME=5m
# By default Go spends up to a minute shrinking each new input, which leaves a short run no time to fuzz.
# A FUZZTIME duration can also end in a spurious "context deadline exceeded"; a count cannot.
fuzz:
	@git grep --untracked -Eo '^func Fuzz[A-Za-z0-9_]*' -- '*_test.go' | grep -e '$(FUZZ)' | while IFS=': ' read -r file _ target; do \
		echo "$$target"; \
		$(RELEASE) go test "./$${file%/*}" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(or $(FUZZTIME),10000x) -fuzzminimizetime 10x || exit; \
	done

# A lint cache shared with another clone would report that clone's paths.
lint:
	.ci/tools.sh lint
	$(RELEASE) GOGC=400 go vet ./...
	$(RELEASE) GOGC=400 GOLANGCI_LINT_CACHE="$$PWD/.tools/lint-cache" .tools/bin/golangci-lint run
	.tools/bin/actionlint
	shellcheck .ci/run $$(git ls-files '*.sh' ':!*/testdata/*')

# BENCH picks benchmarks by name. Scale takes over half an hour; the others, a few minutes.
bench: tools
	go test ./internal/bench -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 2h

# Check afk's assumptions about GitHub against a scratch repository: see docs/live.md.
live:
	go test ./internal/live -run '^TestLive$$' -count 1 -v -timeout 45m -live

# Build a release's archives into dist/: make dist VERSION=v1.2.3
dist:
	action/dist.sh '$(VERSION)'

# Rewrite action.yml's inputs and docs/options.md from the table of options.
generate:
	go test ./bot/options -run TestGeneratedFilesMatchTable -update

tools:
	.ci/tools.sh test
