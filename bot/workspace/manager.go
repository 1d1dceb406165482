// Package workspace creates checkouts in the sandbox, runs commands in them, and captures their files.
package workspace

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/sandbox"
)

// prefetchTimeout bounds a CI step that runs only for what it downloads.
const prefetchTimeout = 5 * time.Minute

// Manager creates the checkouts of one run. Each gets a private copy of the caches
// from the base branch's setup, so no checkout can affect what another executes.
type Manager struct {
	Repo    *git.Repo
	Sandbox *sandbox.Sandbox // must mount Repo.SharedDirs
	Console *console.Console
	// SetupEnv is passed only to setup on the unmodified base branch; SetupSecrets are its values.
	SetupEnv, SetupSecrets []string

	buildConfig       ecosystem.BuildConfig
	warmedCommit      string
	services          resolvedServices
	droppedSetup      []CommandResult
	cacheInstance     *sandbox.Instance // nil if there was nothing to set up
	loggedFetchErrors sync.Map          // set of messages already logged
}

// BuildConfig returns the configuration passed to the last WarmCaches call.
func (w *Manager) BuildConfig() ecosystem.BuildConfig { return w.buildConfig }

// DroppedSetup returns the optional setup commands that failed on the base, which later checkouts skip.
func (w *Manager) DroppedSetup() []CommandResult { return w.droppedSetup }

// SetupError reports a setup command that failed on the unmodified base branch.
type SetupError struct{ CommandResult }

func (e *SetupError) Error() string {
	if len(e.BlockedHosts) > 0 {
		return fmt.Sprintf("setup failed on the unmodified base branch, at `%s`, after the sandbox blocked %s, which `%s` would allow",
			e.Command, e.BlockedHosts[0].Host, e.BlockedHosts[0].Option)
	}
	return fmt.Sprintf("setup failed on the unmodified base branch, at `%s`. Install the tools it needs in a step before afk, "+
		"or set the `setup` option; for a private registry, set `setup-env` and `allow-hosts`", e.Command)
}

// WarmCaches runs setup on the unmodified base branch, with Internet access and
// SetupEnv, and retains only the resulting caches.
func (w *Manager) WarmCaches(ctx context.Context, buildConfig ecosystem.BuildConfig, base, commit string) error {
	w.buildConfig = buildConfig
	if err := w.resolveServices(ctx, buildConfig.Services); err != nil {
		return err
	}
	if w.warmedCommit == commit {
		return nil
	}
	if err := w.revealCommittedMirrors(ctx, commit); err != nil {
		return err
	}
	if w.droppedSetup = nil; len(buildConfig.Setup)+len(buildConfig.Prefetch)+len(buildConfig.PublicPrefetch) == 0 {
		return nil
	}
	w.Console.SetPhase("Set up the base")
	checkout, err := w.CreateCheckout(ctx, git.CheckoutSpec{Branch: base, Head: commit, DeferHistory: true})
	if err != nil {
		return err
	}
	if err := checkout.runBaseSetup(ctx); err != nil {
		checkout.Remove()
		return err
	}
	if w.cacheInstance != nil {
		_ = w.cacheInstance.Remove() // Sandbox.Close removes any remaining files
	}
	w.cacheInstance, w.warmedCommit = checkout.Instance, commit
	return nil
}

func (c *Checkout) runBaseSetup(ctx context.Context) error {
	buildConfig := c.manager.buildConfig
	for i, command := range slices.Concat(buildConfig.Setup, buildConfig.Prefetch) {
		result, err := c.logResult(c.runBash(ctx, Command{Script: command}, sandbox.Command{Network: sandbox.NetworkInternet, Env: c.manager.SetupEnv}))
		if err != nil {
			return err
		}
		if result.ExitCode != 0 && i < len(buildConfig.Setup) {
			if !buildConfig.IsSetupOptional {
				return &SetupError{result}
			}
			c.manager.droppedSetup = append(c.manager.droppedSetup, result)
		}
	}
	err := c.Instance.PurgeSecrets(ctx, c.manager.SetupSecrets)
	for _, script := range buildConfig.PublicPrefetch {
		if err == nil {
			_, err = c.logResult(c.runBash(ctx, Command{Script: script, Timeout: prefetchTimeout}, sandbox.Command{Network: sandbox.NetworkInternet}))
		}
	}
	return err
}
