package local

import (
	_ "embed" // the skill
	"errors"
	"fmt"
	"strings"

	"github.com/afk/afk/bot/text"
)

const (
	settingsFile = ".claude/settings.json"
	skillFile    = ".claude/skills/afk/SKILL.md"
	ignoreFile   = ".claude/.gitignore"

	skillMarker = "`afk local install` wrote this file"
)

//go:embed skill.md
var skillContent string

// InstallResult lists the files that Install changed, and warnings for the user.
type InstallResult struct{ ChangedFiles, Warnings []string }

// Install adds afk's hooks, deny rules and skill to the work tree, and preserves existing settings.
func (c Clone) Install() (result InstallResult, err error) {
	old, merged, err := c.loadSettings()
	if err != nil {
		return result, fmt.Errorf("%s: %w. Nothing was changed", settingsFile, err)
	}
	recordWrite := func(name string) func(bool, error) {
		return func(changed bool, failure error) {
			if err = errors.Join(err, failure); changed && failure == nil {
				result.ChangedFiles = append(result.ChangedFiles, name)
			}
		}
	}
	if merged != old {
		recordWrite(settingsFile)(writeIfChanged(c.joinPath(settingsFile), merged))
	}
	switch existing, readErr := c.readIfPresent(skillFile); {
	case readErr != nil, len(existing) > 0 && !strings.Contains(string(existing), skillMarker):
		result.Warnings = append(result.Warnings, skillFile+" was not written by afk, so it was kept. Remove it and install again to get afk's /afk.")
	case strings.ReplaceAll(string(existing), "\r\n", "\n") != skillContent:
		recordWrite(skillFile)(writeIfChanged(c.joinPath(skillFile), skillContent))
	}
	recordWrite(ignoreFile)(c.addMarkerToGitignore())
	if decodeOrZero[struct{ DisableAllHooks bool }]([]byte(merged)).DisableAllHooks {
		result.Warnings = append(result.Warnings, settingsFile+" sets disableAllHooks. Autonomous mode does nothing until that is removed.")
	}
	return result, err
}

// IsInstalled reports whether the work tree's settings call afk's hooks.
func (c Clone) IsInstalled() bool {
	old, _, err := c.loadSettings()
	return err == nil && strings.Contains(old, "afk hook PermissionRequest")
}

// loadSettings returns the settings file's current content, and that content with afk's entries merged in.
func (c Clone) loadSettings() (old, merged string, err error) {
	content, err := c.readIfPresent(settingsFile)
	if err != nil {
		return "", "", err
	}
	decoded, err := text.DecodeFile(content)
	if err == nil {
		merged, err = mergeSettings(decoded)
	}
	if strings.Contains(string(content), "\r\n") {
		merged = strings.ReplaceAll(merged, "\n", "\r\n")
	}
	return string(content), merged, err
}
