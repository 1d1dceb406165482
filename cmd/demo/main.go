// Command demo runs the real afk and the real Claude Code from an issue to a pull
// request, against a fake GitHub and a scripted model.
package main

import (
	"context"
	_ "embed" // the sample project
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/issues/ghtest"
)

//go:embed sample.txtar
var sampleProjectArchive []byte

const logLegend = "Lines that start with | are an agent's; those with $ are commands that afk ran itself.\n" +
	"During the review, afk also runs the new tests on the base branch, where they should fail. The two logs are interleaved."

func main() {
	live := flag.Bool("live", false, "use a real model, with ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	if err := runDemo(ctx, os.Stdout, *live); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func runDemo(ctx context.Context, out io.Writer, live bool) error {
	modelEnv, err := readLiveModelEnv(live)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "afk-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	disclaimer := "afk, Claude Code, the sandbox and the checks are real. GitHub is a fake on this machine.\n"
	if live {
		disclaimer += "The model is real and is billed to your key: at most $2."
	} else {
		disclaimer += "The model is scripted: it replays fixed commands. `make demo LIVE=1` uses a real one.\n" +
			"The cost that afk shows comes from simulated token counts; nothing is billed."
	}
	fmt.Fprintf(out, "%s\nThe first run builds afk and downloads Claude Code into .tools, which takes a few minutes.\n", disclaimer)
	environment, err := startEnvironment(dir)
	if err != nil {
		return err
	}
	defer environment.Close()
	if environment.Env = append(environment.Env, modelEnv...); !live {
		environment.StartModel(newModelScript())
	}

	issue := environment.Maintainer.CreateIssue(issueTitle, issueBody, "afk")
	printSection(out, fmt.Sprintf("A maintainer opens issue #%d and labels it afk", issue), issueTitle+"\n\n"+issueBody)
	printSection(out, "afk run", logLegend)
	fmt.Fprintln(out)
	if err := runAfk(ctx, out, environment); err != nil {
		return err
	}
	if err := printResult(out, environment, issue); err != nil {
		return err
	}
	printSection(out, "Demo complete", disclaimer+"\nThe links above point to the fake GitHub, which is now shutting down. For your own repository, see docs/getting-started.md.")
	return nil
}

// readLiveModelEnv returns the user's model credentials and a $2 budget, or nil unless live is set.
func readLiveModelEnv(live bool) (env []string, err error) {
	if !live {
		return nil, nil
	}
	if os.Getenv("ANTHROPIC_API_KEY")+os.Getenv("CLAUDE_CODE_OAUTH_TOKEN") == "" {
		return nil, errors.New("LIVE=1 requires a model credential; set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN")
	}
	for _, name := range []string{"ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", "AFK_MODEL"} {
		env = append(env, name+"="+os.Getenv(name))
	}
	return append(env, "AFK_MAX_BUDGET_USD=2"), nil
}

func startEnvironment(dir string) (*fixture.Environment, error) {
	binary, err := fixture.BuildBinary(dir)
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, file := range txtar.Parse(sampleProjectArchive).Files {
		files[file.Name] = string(file.Data)
	}
	return fixture.Start(binary, dir, ghtest.Config{Owner: "demo", Name: "tabs"}, files)
}

func runAfk(ctx context.Context, out io.Writer, environment *fixture.Environment) error {
	job, err := environment.NewJob(ctx, "run")
	if err != nil {
		return err
	}
	job.Env = append(job.Env, "GITHUB_ACTIONS=", "AFK_SANDBOX="+os.Getenv("AFK_SANDBOX")) // plain log format, without workflow commands
	job.Stdout, job.Stderr, job.Cancel = out, out, nil                                    // the terminal sends Ctrl-C to afk directly
	if err := job.Run(); err != nil {
		return fmt.Errorf("afk run failed: %w", err)
	}
	return nil
}

func printResult(out io.Writer, environment *fixture.Environment, issue int) error {
	for _, pull := range environment.GitHub.Pulls() {
		diff, err := exec.Command("git", "--git-dir", environment.GitHub.GitDir(), "diff", pull.Base+"..."+pull.Branch).Output()
		if err != nil {
			return err
		}
		printSection(out, "The diff on "+pull.Branch, string(diff))
		printSection(out, fmt.Sprintf("Pull request #%d: %s", pull.Number, pull.Title), pull.Body)
	}
	for _, comment := range environment.GitHub.Issue(issue).Comments {
		printSection(out, fmt.Sprintf("The decision log, on issue #%d", issue), comment.Body)
	}
	return nil
}

func printSection(out io.Writer, heading, text string) {
	fmt.Fprintf(out, "\n━━━ %s ━━━\n\n", heading)
	for line := range strings.Lines(strings.TrimSpace(text)) {
		if !strings.HasPrefix(line, "<!-- afk:") { // GitHub also hides HTML comments
			fmt.Fprintln(out, strings.TrimSuffix(line, "\n"))
		}
	}
}
