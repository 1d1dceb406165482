package local

import (
	"bytes"
	_ "embed" // the guard's script
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The guard checks a push by the refs that it would update, regardless of the command
// line. It is a hooks directory enabled by one include line in the clone's config, so
// the user's hooks and core.hooksPath are never edited.
//
//go:embed guard.sh
var guardScript []byte

const (
	guardDirName   = "afk-guard"
	guardConfigKey = "include.path" // not includeIf, with which Claude Code refuses to create a work tree
	// Hooks whose mere existence changes git's behaviour are not forwarded.
	forwardedGitHooks = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg " +
		"post-commit pre-rebase post-checkout post-merge pre-push pre-auto-gc post-rewrite reference-transaction " +
		"post-index-change sendemail-validate"
)

func (c Clone) getGuardDir() string { return filepath.Join(c.gitCommonDir, guardDirName) }

func (c Clone) isGuardInstalled() bool {
	path, _ := c.runGit("config", "core.hooksPath")                      // unset is an error
	script, _ := os.ReadFile(filepath.Join(c.getGuardDir(), "pre-push")) // a hook manager may have overwritten it
	return path == c.getGuardDir() && bytes.Equal(script, guardScript)
}

// installGuard installs the guard, or replaces an outdated or modified one.
func (c Clone) installGuard() error {
	if c.isGuardInstalled() {
		return nil
	}
	dir := c.getGuardDir()
	err := errors.Join(c.removeGuard(), os.MkdirAll(dir, 0o755))
	for hook := range strings.FieldsSeq(forwardedGitHooks) {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, hook), guardScript, 0o755))
	}
	if err == nil {
		_, err = c.runGit("config", "--file", filepath.Join(dir, "config"), "core.hooksPath", dir)
	}
	if err == nil {
		_, err = c.runGit("config", "--local", "--add", guardConfigKey, guardDirName+"/config")
	}
	if err == nil && !c.isGuardInstalled() {
		err = errors.New("another core.hooksPath takes precedence. Find it with `git config --show-origin core.hooksPath`, and move it to the first [core] section of .git/config")
	}
	if err != nil {
		return errors.Join(fmt.Errorf("the push guard cannot be set up: %w", err), c.removeGuard())
	}
	return nil
}

func (c Clone) removeGuardIfUnused() error {
	if !pathExists(c.getGuardDir()) || slices.ContainsFunc(c.listWorkTrees(), Clone.hasMarker) {
		return nil
	}
	return c.removeGuard()
}

func (c Clone) removeGuard() error {
	if included, _ := c.runGit("config", "--local", "--get-all", guardConfigKey); strings.Contains(included, guardDirName) {
		if _, err := c.runGit("config", "--local", "--unset-all", guardConfigKey, guardDirName); err != nil {
			return err
		}
	}
	return os.RemoveAll(c.getGuardDir())
}
