package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/bot/logexcerpt"
	"github.com/afk/afk/bot/sandbox"
	"github.com/afk/afk/bot/sandbox/proxy"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

const maxOutputBytes = 6000

// exitTimedOut is the exit code of a command that exceeded its timeout, as timeout(1) reports it.
const exitTimedOut = 124

var errCommandTimeout = errors.New("the command timed out")

// Command is a repository command, for `bash -eo pipefail -c` in the checkout's root.
type Command struct {
	Name      string // for the log; empty for the comment on the first line of Script, or else Script itself
	Script    string
	Timeout   time.Duration // zero for none
	OmitProxy bool
	Output    io.Writer // if set, receives the full, unredacted output
}

func (c Command) getName() string {
	firstLine, _, _ := strings.Cut(c.Script, "\n")
	if comment, isComment := strings.CutPrefix(firstLine, "# "); isComment {
		return cmp.Or(c.Name, comment)
	}
	return cmp.Or(c.Name, c.Script)
}

// CommandResult is the result of a repository command.
type CommandResult struct {
	Command      string // its name
	ExitCode     int
	Duration     time.Duration
	Output       task.UntrustedText // a redacted excerpt
	BlockedHosts []task.BlockedHost
	TimedOut     bool
	UsedProxy    bool

	script string
}

// RunCommand runs and logs a repository command.
func (c *Checkout) RunCommand(ctx context.Context, command Command) (CommandResult, error) {
	return c.logResult(c.runBash(ctx, command, sandbox.Command{Network: sandbox.NetworkAllowlist}))
}

// RunCommitHook runs a commit hook with message as the commit message.
func (c *Checkout) RunCommitHook(ctx context.Context, command Command, message string) (CommandResult, error) {
	file := c.Instance.WorkDir() + "/.git/COMMIT_EDITMSG"
	if err := c.runInternalScript(ctx, `cat >"$FILE"`, []string{"FILE=" + file}, strings.NewReader(message), io.Discard); err != nil {
		return CommandResult{}, err
	}
	return c.logResult(c.runBash(ctx, command, sandbox.Command{Network: sandbox.NetworkAllowlist, Env: []string{"AFK_COMMIT_MESSAGE=" + file}}))
}

// RunSetup runs the setup commands, and logs and returns those that fail. Unless setup is optional, it stops at the first.
func (c *Checkout) RunSetup(ctx context.Context) (failures []CommandResult, err error) {
	for _, script := range c.manager.buildConfig.Setup {
		if slices.ContainsFunc(c.manager.droppedSetup, func(dropped CommandResult) bool { return dropped.script == script }) {
			continue
		}
		result, err := c.runBash(ctx, Command{Script: script}, sandbox.Command{Network: sandbox.NetworkAllowlist})
		if err != nil {
			return nil, err
		}
		if result.ExitCode != 0 {
			result, _ = c.logResult(result, nil)
			if failures = append(failures, result); !c.manager.buildConfig.IsSetupOptional {
				break
			}
		}
	}
	return failures, nil
}

func (c *Checkout) runBash(ctx context.Context, command Command, cmd sandbox.Command) (CommandResult, error) {
	if command.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, command.Timeout, errCommandTimeout)
		defer cancel()
	}
	excerpt := logexcerpt.NewWriter(maxOutputBytes)
	output := io.MultiWriter(excerpt, cmp.Or(command.Output, io.Discard))
	cmd.Args, cmd.OmitProxy = []string{"bash", "-eo", "pipefail", "-c", command.Script}, command.OmitProxy
	cmd.Env, cmd.Stdout, cmd.Stderr = append(c.BuildEnv(), cmd.Env...), output, output
	ended, err := c.Instance.Run(ctx, cmd)
	result := CommandResult{
		Command: command.getName(), script: command.Script, ExitCode: ended.ExitCode, Duration: ended.Duration, UsedProxy: ended.UsedProxy,
		Output: task.UntrustedText(c.manager.Console.Redact(excerpt.String())), BlockedHosts: ConvertBlockedHosts(ended.BlockedHosts),
	}
	if errors.Is(err, errCommandTimeout) {
		result.ExitCode, result.TimedOut, err = exitTimedOut, true, nil
	}
	return result, err
}

func (c *Checkout) logResult(result CommandResult, err error) (CommandResult, error) {
	if err != nil {
		return result, err
	}
	status, suffix := fmt.Sprint("exit ", result.ExitCode), ""
	if result.TimedOut {
		status = "timed out"
	}
	if c.IsBaseline {
		suffix = " on the base branch"
	}
	c.manager.Console.Logf("$ %s (%s, %.1fs)%s", text.Truncate(text.CollapseWhitespace(result.Command), 200), status, result.Duration.Seconds(), suffix)
	if result.ExitCode != 0 && result.Output != "" && !c.IsBaseline && !c.ExpectsFailures {
		c.manager.Console.LogUntrusted(string(result.Output))
	}
	return result, nil
}

// ConvertBlockedHosts converts the proxy's blocked hosts to their journal form.
func ConvertBlockedHosts(blocked []proxy.BlockedHost) (hosts []task.BlockedHost) {
	for _, host := range blocked {
		hosts = append(hosts, task.BlockedHost(host))
	}
	return hosts
}
