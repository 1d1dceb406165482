// Package policy checks an agent's commands, paths and plans, without I/O.
// A rejection is an error that states the alternative.
//
//   - Hooks call CheckShellCommand and CheckFileRead.
//   - The publish gate uses ProtectedPaths and CheckSymlinks.
//   - IsRepeatedApproach compares a new plan with a failed one.
package policy

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

// ExecutionContext holds the directories and permissions with which an agent runs.
type ExecutionContext struct {
	Root, Cwd, Home string // absolute; Cwd defaults to Root
	AllowPush       bool   // true in a developer's local session
	DefaultBranch   string
}

// CheckFileRead returns an error if file, which may be relative or a glob, may contain secrets.
func CheckFileRead(file string, execution ExecutionContext) error {
	if rest, ok := strings.CutPrefix(file, "~/"); ok {
		file = path.Join(execution.Home, rest)
	}
	relativePath, inside := strings.CutPrefix(normalizePath(execution.resolvePath(file)), strings.TrimPrefix(normalizePath(execution.Root)+"/", "/"))
	if isEnvFile(path.Base(relativePath)) || inside && isInSecretsDirectory(relativePath) {
		return fmt.Errorf("%s may contain secrets; do not read it. Use an example file such as .env.example, or ask a maintainer", file)
	}
	return nil
}

func (c ExecutionContext) resolvePath(file string) string {
	if path.IsAbs(file) {
		return path.Clean(file)
	}
	return path.Join("/", cmp.Or(c.Cwd, c.Root), file)
}

const (
	fileReadingPrograms = "cat tac nl less more head tail bat batcat view vi vim nano emacs source . base64 base32 xxd od hexdump strings " +
		"sort uniq cut paste rev fold column diff cmp comm iconv gzip tar zip"
	searchValueOptions = "-e -f -m -A -B -C -g -t -T --regexp --file --glob --iglob --type --exclude --exclude-dir --include --ignore --max-count --context"
)

var fileOpenCallPattern = text.NewLazyRegexp(`(?:\bopen|\bread\w*|\bfile_get_contents|\bdotenv_values)\(\s*['"]([^'"\n]+)['"]\s*(?:,\s*['"]([wax]))?|\bPath\(['"]([^'"\n]+)['"]\)\.read`)

// listFilesRead returns the files that program name prints or copies. It returns nil
// for an unknown program, because most arguments are not file names.
func listFilesRead(name string, c simpleCommand) []string {
	switch {
	case text.ContainsWord(name, fileReadingPrograms):
		return parseArgs(c.args, "-x --exclude").operands
	case text.ContainsWord(name, "grep egrep fgrep rg ag ack"):
		return listInputFiles(parseArgs(c.args, searchValueOptions))
	case text.ContainsWord(name, "sed awk gawk jq yq"):
		return listInputFiles(parseArgs(c.args, "-e -f -F -v -i? --expression --file"))
	case text.ContainsWord(name, "cp mv ln scp rsync install"):
		a := parseArgs(c.args, "-t --exclude --target-directory")
		if a.hasOption("-t --target-directory") {
			return a.operands
		}
		return a.operands[:max(len(a.operands)-1, 0)]
	case name == "dd":
		return extractSuffixes(c.args, "if=")
	case name == "curl":
		a := parseArgs(c.args, "-d -F -T --data --data-binary --form --upload-file")
		return append(a.listOptionValues("-T --upload-file"), extractSuffixes(a.listOptionValues("-d -F --data --data-binary --form"), "@")...)
	case text.ContainsWord(strings.TrimRight(name, "0123456789."), "python node ruby perl php bun deno"):
		return listFilesOpenedByScript(strings.Join(c.args, "\n") + "\n" + c.stdin)
	}
	return nil
}

// listInputFiles returns the files read by a tool whose first operand is a pattern or a script.
func listInputFiles(a parsedArgs) []string {
	if a.hasOption("-e -f --regexp --expression --file") {
		return slices.Concat(a.operands, a.listOptionValues("-f --file"))
	}
	return a.listTrailingOperands()
}

func extractSuffixes(args []string, separator string) (files []string) {
	for _, arg := range args {
		if _, file, ok := strings.Cut(arg, separator); ok {
			files = append(files, file)
		}
	}
	return files
}

// listFilesOpenedByScript detects the common file-reading calls in an inline script.
func listFilesOpenedByScript(program string) (files []string) {
	for _, m := range fileOpenCallPattern().FindAllStringSubmatch(program, -1) {
		if writes := m[2] != ""; !writes {
			files = append(files, m[1]+m[3])
		}
	}
	return files
}
