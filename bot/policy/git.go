package policy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/afk/afk/bot/text"
)

var (
	errPushDenied      = errors.New("do not push: afk commits and publishes your files itself. Leave them in the working tree, and finish with `afk agent done`")
	errHookBypass      = errors.New("do not skip or redirect git's hooks. Fix what they report; if you cannot, ask a maintainer")
	errDestructivePush = errors.New("a forced or deleting push can discard other users' commits. Add a new commit, and push your branch by name without force")
	errPushAllBranches = errors.New("do not push every branch at once. Push your own by name: git push origin BRANCH")
)

const (
	gitValueOptions    = "-C -c --git-dir --work-tree --namespace --config-env"
	commitValueOptions = "-m -F -C -c -t -u? -S? --message --file --author --date --trailer --template"
)

func (sh *shellAnalyzer) checkGit(args []string) error {
	defer func(cwd string) { sh.Cwd = cwd }(sh.Cwd)
	a := parseLeadingOptions(args, gitValueOptions)
	for _, dir := range a.listOptionValues("-C") {
		sh.changeDirectory("cd", dir)
	}
	for _, setting := range a.listOptionValues("-c --config-env") {
		key, value, _ := strings.Cut(setting, "=")
		if err := sh.checkGitSetting(key, value); err != nil {
			return err
		}
	}
	if a.hasOption("--help -h") || text.ContainsWord(a.getOperand(1), "--help -h") {
		return nil
	}
	if err := sh.checkGitSubcommand(a.getOperand(0), a.listTrailingOperands()); err != nil {
		return err
	}
	return sh.checkGitAlias(a.getOperand(0), a.listTrailingOperands())
}

func (sh *shellAnalyzer) checkGitAlias(name string, args []string) error {
	body, ok := sh.aliases["git "+strings.ToLower(name)]
	if !ok {
		return nil
	}
	if script, ok := strings.CutPrefix(body, "!"); ok {
		return sh.checkScript(script + quoteArgs(args))
	}
	return sh.checkScript("git " + body + quoteArgs(args))
}

// checkGitSetting also checks an alias when it is defined, because later commands are analyzed without it.
func (sh *shellAnalyzer) checkGitSetting(key, value string) error {
	key = strings.ToLower(key)
	if key == "core.hookspath" {
		return errHookBypass
	}
	name, ok := strings.CutPrefix(key, "alias.")
	if !ok {
		return nil
	}
	sh.aliases["git "+name] = value
	return sh.checkGitAlias(name, nil)
}

func (sh *shellAnalyzer) checkGitSubcommand(name string, args []string) error {
	if sh.skipsHooks(name, args) {
		return errHookBypass
	}
	switch name {
	case "push", "send-pack", "http-push":
		return sh.checkGitPush(parseArgs(args, "-o --push-option --receive-pack --exec --repo"))
	case "subtree", "lfs":
		if a := parseArgs(args, "-P --prefix"); a.getOperand(0) == "push" {
			a.operands = a.listTrailingOperands()
			return sh.checkGitPush(a)
		}
	case "config":
		return sh.checkGitConfig(parseLeadingOptions(args, "-f --file --type"))
	case "submodule", "bisect":
		if a := parseLeadingOptions(args, ""); text.ContainsWord(a.getOperand(0), "foreach run") {
			return sh.checkScript(strings.Join(parseLeadingOptions(a.listTrailingOperands(), "").operands, " "))
		}
	case "rebase":
		return sh.checkScript(strings.Join(parseArgs(args, "-x --exec").listOptionValues("-x --exec"), "\n"))
	case "grep":
		return sh.checkFileReads(listInputFiles(parseArgs(args, searchValueOptions)))
	case "show", "cat-file", "diff", "blame":
		return sh.checkGitShow(parseArgs(args, "-S -G -L"))
	}
	return nil
}

func (sh *shellAnalyzer) checkGitConfig(a parsedArgs) error {
	if a.getOperand(0) == "set" {
		a = parseLeadingOptions(a.listTrailingOperands(), "-f --file --type")
	}
	if a.getOperand(0) == "unset" || a.hasOption("--unset --unset-all") {
		return sh.checkGitSetting(a.getOperand(max(len(a.operands)-1, 0)), "")
	}
	if len(a.operands) < 2 || a.hasOption("--get --get-all --get-regexp") {
		return nil
	}
	return sh.checkGitSetting(a.getOperand(0), a.getOperand(1))
}

func (sh *shellAnalyzer) checkGitShow(a parsedArgs) error {
	if a.hasOption("--stat --name-only --name-status --quiet") {
		return nil
	}
	for _, operand := range a.operands {
		if strings.HasPrefix(operand, ":!") || strings.HasPrefix(operand, ":^") || strings.HasPrefix(operand, ":(") {
			continue // excluded paths
		}
		execution := sh.ExecutionContext
		if _, file, ok := strings.Cut(operand, ":"); ok {
			operand, execution.Cwd = file, execution.Root
		}
		// The bare word "secrets" is more likely a branch name than the directory.
		if err := CheckFileRead(operand, execution); err != nil && operand != "secrets" {
			return err
		}
	}
	return nil
}

func (sh *shellAnalyzer) skipsHooks(name string, args []string) bool {
	if !text.ContainsWord(name, "commit push merge pull rebase am cherry-pick revert") {
		return false
	}
	for variable, value := range sh.vars {
		if strings.HasPrefix(variable, "GIT_CONFIG_") && strings.Contains(strings.ToLower(value), "core.hookspath") ||
			text.ContainsWord(variable, "HUSKY LEFTHOOK") && value == "0" {
			return true
		}
	}
	a := parseArgs(args, commitValueOptions)
	return a.hasAbbreviatedOption("--no-verify", "--no-veri") || name == "commit" && a.hasOption("-n")
}

func (sh *shellAnalyzer) checkGitPush(a parsedArgs) error {
	switch {
	case !sh.AllowPush:
		return errPushDenied
	case a.hasOption("-f -d --force") || a.hasAbbreviatedOption("--force-with-lease", "--force-w") ||
		a.hasAbbreviatedOption("--delete", "--de") || a.hasAbbreviatedOption("--prune", "--pru") || a.hasAbbreviatedOption("--mirror", "--m"):
		return errDestructivePush
	case a.hasAbbreviatedOption("--all", "--al") || a.hasAbbreviatedOption("--branches", "--b"):
		return errPushAllBranches
	}
	for _, refspec := range a.listTrailingOperands() {
		target := refspec[strings.LastIndex(refspec, ":")+1:]
		switch {
		case refspec == ":" || strings.Contains(target, "*"):
			return errPushAllBranches
		case strings.HasPrefix(refspec, "+") || strings.HasPrefix(refspec, ":"):
			return errDestructivePush
		case sh.DefaultBranch != "" && strings.TrimPrefix(strings.TrimPrefix(target, "refs/"), "heads/") == sh.DefaultBranch:
			return fmt.Errorf("do not push to %s. Push a branch of your own, and open a pull request", sh.DefaultBranch)
		}
	}
	return nil
}
