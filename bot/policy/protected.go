package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/afk/afk/bot/text"
)

// workflowGlob includes .github itself, because a symlink there would replace its contents.
const workflowGlob = "{.github,.github/{workflows,actions}/**,**/action.{yml,yaml}}"

const promptFile, fallbackPromptFile = "afk/ralph/prompt.md", "ralph/prompt.md"

// ListDefaultPromptFiles returns the default paths of the repository's instructions, in search order.
func ListDefaultPromptFiles() []string { return []string{promptFile, fallbackPromptFile} }

const agentSettingsReason = "contains an agent's settings or hooks"

var builtInProtectedGlobs = [...]struct{ glob, reason string }{
	{"**/codeowners", "defines the required reviewers"},
	{"**/{.gemini/**,.cursor/{hooks,mcp}.json,.vscode/mcp.json,.github/hooks/**}", agentSettingsReason}, // agents that afk does not run
	{"{" + promptFile + "," + fallbackPromptFile + "}", "contains the repository's instructions for afk"},
	{"**/.gitmodules", "defines submodule URLs"},
	{"**/.lfsconfig", "defines the Git LFS server"},
	{"**/{.gitleaks.toml,gitleaks.toml,.gitleaksignore}", "configures the secret scanner"},
}

// ProtectedPaths is the set of paths that an agent may not change. The zero value has the built-in paths.
type ProtectedPaths struct {
	agentGlobs  []string
	customGlobs []customGlob
}

type customGlob struct{ input, literal, glob string }

// NewProtectedPaths adds agentGlobs to the built-in paths, and extraGlobs with .gitignore semantics:
// a directory includes its contents, and a name without a slash matches at any depth.
func NewProtectedPaths(extraGlobs, agentGlobs []string) (ProtectedPaths, error) {
	p := ProtectedPaths{agentGlobs: agentGlobs}
	for _, input := range extraGlobs {
		input = strings.Trim(input, "\ufeff \t\r\n\"'")
		if input == "" {
			continue
		}
		literal := normalizePath(input)
		if strings.HasPrefix(input, "!") || !doublestar.ValidatePattern(literal) || slices.Contains(strings.Split(input, "/"), "..") {
			return ProtectedPaths{}, fmt.Errorf("%q is not a valid protected-path glob. Use a pattern such as infra/ or **/*.sql, with brackets closed and no ! or .. in it", input)
		}
		glob := literal
		if literal == "" || !strings.Contains(strings.TrimRight(input, `/\`), "/") {
			glob = path.Join("**", literal)
		}
		p.customGlobs = append(p.customGlobs, customGlob{input, literal, "{" + glob + "," + glob + "/**}"})
	}
	return p, nil
}

// CheckChange returns an error if file, relative to the tree's root, is protected. It ignores case.
func (p ProtectedPaths) CheckChange(file string) error {
	if reason := p.findProtectionReason(normalizePath(file)); reason != "" {
		return fmt.Errorf("it is protected, because it %s. Only a maintainer may change it", reason)
	}
	return nil
}

func (p ProtectedPaths) findProtectionReason(file string) string {
	switch {
	case slices.ContainsFunc(strings.Split(file, "/"), isGitDirectory):
		return "is git metadata"
	case IsSecretFile(file):
		return "may contain secrets"
	case IsWorkflow(file):
		return "is a workflow or an action, which runs with the repository's secrets"
	case slices.ContainsFunc(p.agentGlobs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, file) }):
		return agentSettingsReason
	}
	for _, b := range builtInProtectedGlobs {
		if doublestar.MatchUnvalidated(b.glob, file) {
			return b.reason
		}
	}
	for _, g := range p.customGlobs {
		// The literal comparison handles names such as app/[id].
		if doublestar.MatchUnvalidated(g.glob, file) || strings.HasPrefix(file+"/", g.literal+"/") {
			return "matches " + g.input + " in protected-paths"
		}
	}
	return ""
}

// IsWorkflow reports whether file is a workflow, in .github/actions, or an action's definition.
func IsWorkflow(file string) bool {
	return doublestar.MatchUnvalidated(workflowGlob, normalizePath(file))
}

// IsSecretFile reports whether file is a non-example .env file or is in the top-level secrets directory.
func IsSecretFile(file string) bool {
	file = normalizePath(file)
	return isEnvFile(path.Base(file)) || isInSecretsDirectory(file)
}

func isInSecretsDirectory(file string) bool { return strings.HasPrefix(file+"/", "secrets/") }

// isEnvFile also accepts a glob, which it matches against common .env names.
func isEnvFile(name string) bool {
	if strings.HasPrefix(name, ".") && strings.ContainsAny(name, "*?[") {
		for _, commonName := range [...]string{".env", ".env.local", ".env.production"} {
			if doublestar.MatchUnvalidated(name, commonName) {
				return true
			}
		}
	}
	parts := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) })
	return strings.HasPrefix(name, ".env") && !slices.ContainsFunc(parts, func(part string) bool {
		return text.ContainsWord(part, "example examples sample template tmpl tpl dist defaults schema")
	})
}

func isGitDirectory(name string) bool {
	name, _, _ = strings.Cut(name, ":") // an NTFS stream
	return name == ".git" || name == "git~1"
}

// normalizePath folds case and removes the characters that some file system ignores, and any leading slash.
func normalizePath(file string) string {
	names := strings.Split(strings.Map(func(r rune) rune {
		switch {
		case r == '\\':
			return '/'
		case unicode.Is(unicode.Cf, r):
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, file), "/")
	for i, name := range names {
		if trimmed := strings.TrimRight(name, ". "); trimmed != "" {
			names[i] = trimmed
		}
	}
	return path.Clean("/" + strings.Join(names, "/"))[1:]
}
