package worker

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/policy"
	"github.com/afk/afk/bot/text"
)

// MaxPromptFileBytes limits the size of a prompt file or plan file.
const MaxPromptFileBytes = 256 << 10

// InstructionsSource locates the repository's instructions for agents.
type InstructionsSource struct {
	PromptFile   string  // the `prompt-file` option
	LocalContent *string // of PromptFile, if it exists on this machine
	WorkspaceDir string  // the job's checkout
}

// Read returns LocalContent or else the prompt file in baseCommit.
func (s InstructionsSource) Read(repo *git.Repo, baseCommit string) (string, error) {
	if s.LocalContent != nil {
		return *s.LocalContent, nil
	}
	names := policy.ListDefaultPromptFiles()
	if s.PromptFile != "" {
		names = []string{path.Clean(s.PromptFile)}
	}
	for _, name := range names {
		content, err := repo.ReadObject(baseCommit + ":" + name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return "", err
		}
		return DecodePromptFile(name, content)
	}
	if s.PromptFile != "" {
		return "", fmt.Errorf("the prompt file %s is neither on this machine nor on the base branch. Check the `prompt-file` option", s.PromptFile)
	}
	return "", nil
}

// listProtectedGlobs returns the globs for PromptFile's possible paths in the repository.
func (s InstructionsSource) listProtectedGlobs() (globs []string) {
	if s.PromptFile == "" {
		return nil
	}
	names := []string{s.PromptFile}
	if file, err := filepath.Abs(s.PromptFile); err == nil && s.LocalContent != nil {
		relative, _ := filepath.Rel(cmp.Or(findCheckoutRoot(file), s.WorkspaceDir), file) // empty if there is no checkout
		names = append(names, relative)
	}
	for _, name := range names {
		if filepath.IsLocal(name) {
			globs = append(globs, "/"+filepath.ToSlash(filepath.Clean(name)))
		}
	}
	return globs
}

func findCheckoutRoot(file string) string {
	for dir := filepath.Dir(file); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return ""
}

// DecodePromptFile decodes the content of a prompt file or plan file.
func DecodePromptFile(name string, content []byte) (string, error) {
	if len(content) > MaxPromptFileBytes {
		return "", fmt.Errorf("%s is larger than %d KiB. Shorten it, and refer to other files for the details", name, MaxPromptFileBytes>>10)
	}
	decoded, err := text.DecodeFile(content)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return decoded, nil
}
