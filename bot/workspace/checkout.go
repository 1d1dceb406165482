package workspace

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/logexcerpt"
	"github.com/afk/afk/bot/sandbox"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// Checkout is a work tree in its own sandbox instance.
type Checkout struct {
	Instance *sandbox.Instance
	// IsBaseline marks a checkout of the base branch. The change cannot cause its failures, so their output is not logged.
	IsBaseline bool
	// ExpectsFailures also keeps the output of failed commands out of the log.
	ExpectsFailures bool

	manager       *Manager
	workTrees     []*git.WorkTree // the main work tree, then those of submodules
	gitWrapperDir string          // empty unless the history was deferred
	setupChanges  map[setupChange]bool
	rejectedFiles []task.FileRejection
}

// CreateCheckout creates a checkout without running setup. readOnlyPaths are additional host paths to mount.
func (w *Manager) CreateCheckout(ctx context.Context, spec git.CheckoutSpec, readOnlyPaths ...string) (*Checkout, error) {
	instance, err := w.Sandbox.NewInstance(sandbox.InstanceSpec{HomeFrom: w.cacheInstance, Services: w.services.running, ReadOnlyPaths: readOnlyPaths})
	if err != nil {
		return nil, err
	}
	c := &Checkout{Instance: instance, manager: w}
	if c.workTrees, err = w.Repo.CreateWorkTrees(ctx, c.runInternalScript, spec); err == nil {
		c.gitWrapperDir, err = c.workTrees[0].WriteGitWrapper(instance.WorkDir())
	}
	if err != nil {
		c.Remove()
		return nil, fmt.Errorf("creating a checkout: %w", err)
	}
	for _, tree := range c.workTrees {
		for _, missing := range tree.FetchErrors {
			if _, logged := w.loggedFetchErrors.LoadOrStore(missing.Error(), true); !logged {
				w.Console.Logf("Skipping %s", text.Truncate(text.CollapseWhitespace(missing.Error()), 600))
			}
		}
	}
	return c, nil
}

// Remove deletes the checkout in the background, because deleting a large one takes longer than creating it.
func (c *Checkout) Remove() {
	go func() { _ = c.Instance.Remove() }() // Sandbox.Close removes any remaining files
}

// runInternalScript runs one of afk's own scripts, without network access or the build configuration's PATH.
func (c *Checkout) runInternalScript(ctx context.Context, script string, env []string, stdin io.Reader, stdout io.Writer) error {
	stderr := logexcerpt.NewWriter(maxOutputBytes)
	result, err := c.Instance.Run(ctx, sandbox.Command{
		Args: []string{"/bin/sh", "-c", script}, Env: append(env, "STATE_DIR="+c.Instance.StateDir()), Internal: true,
		Stdin: stdin, Stdout: stdout, Stderr: stderr,
	})
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("git failed in the checkout: %s", stderr)
	}
	return err
}

// BuildEnv returns the variables that the build configuration sets for commands and the agent.
func (c *Checkout) BuildEnv() []string {
	var env []string
	if c.gitWrapperDir != "" {
		env = append(env, "PATH="+c.getVariable("PATH"))
	}
	for _, entry := range c.manager.buildConfig.Env {
		env = append(env, os.Expand(entry, c.getVariable))
	}
	return env
}

func (c *Checkout) getVariable(name string) string {
	if name == "PATH" && c.gitWrapperDir != "" {
		return c.gitWrapperDir + ":" + c.Instance.Getenv(name)
	}
	return c.Instance.Getenv(name)
}
