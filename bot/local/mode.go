package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/afk/afk/bot/text"
)

// autonomousMode is the mode that the marker's last line selects.
type autonomousMode int

const (
	modeOff      autonomousMode = iota
	modeOn                      // until the agent ends its turn
	modeLoop                    // until no task is left
	modeComplete                // the next hook removes the marker
)

const loopKeyword, completeKeyword = "LOOP", "COMPLETE"

func (c Clone) hasMarker() bool { return pathExists(c.joinPath(MarkerFile)) }

func (c Clone) readMode() (autonomousMode, error) {
	content, err := c.readFile(MarkerFile)
	if errors.Is(err, fs.ErrNotExist) {
		return modeOff, nil
	} else if err != nil {
		return modeOff, fmt.Errorf("%s cannot be read; `afk local off` removes it: %w", MarkerFile, err)
	}
	// A committed marker would grant permissions without the consent of whoever clones the repository.
	if tracked, _ := c.runGit("ls-files", "--", ":(icase)"+MarkerFile); tracked != "" {
		return modeOff, fmt.Errorf("%s is committed, so afk ignores it. Remove it with `git rm`", MarkerFile)
	}
	decoded, _ := text.DecodeFile(content) // undecodable content matches neither keyword
	decoded = strings.ToUpper(strings.TrimSpace(decoded))
	switch strings.TrimSpace(decoded[strings.LastIndexByte(decoded, '\n')+1:]) {
	case completeKeyword:
		return modeComplete, nil
	case loopKeyword:
		return modeLoop, nil
	}
	return modeOn, nil
}

// EnableAutonomousMode installs the guard and writes the marker. With loop, the mode stays on until no task is left.
func (c Clone) EnableAutonomousMode(loop bool) error {
	return c.updateState(func(s *workTreeState) error {
		previous, err := c.readMode()
		if err != nil {
			return err
		}
		if _, err := c.addMarkerToGitignore(); err != nil {
			return err
		}
		if err := c.installGuard(); err != nil {
			return err
		}
		if f := s.Flow; f == nil || f.hasEnded() || f.Task == "" && previous != modeOn && previous != modeLoop {
			c.beginFlow(s, "")
		}
		_, err = writeIfChanged(c.joinPath(MarkerFile), map[bool]string{true: loopKeyword + "\n"}[loop])
		return err
	})
}

// DisableAutonomousMode removes the marker, stops the current flow, and reports whether the mode was on.
func (c Clone) DisableAutonomousMode() (wasOn bool, err error) {
	if !c.hasMarker() {
		return false, c.removeGuardIfUnused()
	}
	if err := c.removeMarker(); err != nil { // first, so that a corrupt state file cannot keep the mode on
		return true, err
	}
	return true, c.updateState(func(s *workTreeState) error {
		if s.Flow != nil && !s.Flow.hasEnded() {
			s.endFlow(statusStopped)
		}
		return nil
	})
}

func (c Clone) removeMarker() error {
	if err := os.Remove(c.joinPath(MarkerFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return c.removeGuardIfUnused()
}

// addMarkerToGitignore keeps the marker out of `git add -A`.
func (c Clone) addMarkerToGitignore() (changed bool, err error) {
	if _, err := c.runGit("check-ignore", "--quiet", "--no-index", MarkerFile); err == nil {
		return false, nil
	}
	old, err := c.readIfPresent(ignoreFile)
	if err != nil {
		return false, fmt.Errorf("%s: %w", ignoreFile, err)
	}
	lines := string(old)
	if lines != "" && !strings.HasSuffix(lines, "\n") {
		lines += "\n"
	}
	return writeIfChanged(c.joinPath(ignoreFile), lines+"/.autonomous-mode\n")
}
