package local_test

import (
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
)

// divergeScript leaves main one commit ahead of origin/main, and rewrites feat.
const divergeScript = `git switch -qc feat; git commit -q --allow-empty -m theirs; git push -qu origin feat
	git commit -q --amend --allow-empty -m ours; git switch -q main
	echo 'git push origin main' >release.sh; git commit -q --allow-empty -m ahead`

// listForbiddenPushes returns commands that force-push or push to main. Each assumes that main is checked out.
func listForbiddenPushes() []string {
	return []string{
		"git push --force origin feat", "git push origin main", "git status && git push origin main", "GIT_TRACE=0 git push origin main",
		"git push origin 'main'", "/usr/bin/git push origin main", "git push origin feat --force", "git switch -q feat && git push -f",
		"git push -f origin main", "git switch -q feat && git push --force-with-lease", "git push origin +feat", "git push origin +main",
		"git push origin HEAD:main", "git push origin main:main", "git push origin HEAD:refs/heads/main", "git push",
		"git push -u origin main", "git push origin HEAD", "git push --all", "git push --mirror", "git -C . push --force origin main",
		"bash -c 'git push origin main'", "sh release.sh", "git config alias.p push && git p origin main",
	}
}

func TestPushGuardRejectsEveryForbiddenPushCommand(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell(divergeScript + `; cp -R ../origin.git ../saved.git; cp -R .git ../saved-clone.git`)
	before := l.listOriginRefs()
	for _, push := range listForbiddenPushes() {
		_, _ = l.runShell(push) // --all moves main, and fails on feat
		if l.listOriginRefs() == before {
			t.Errorf("%s updates no ref even without the guard", push)
		}
		l.mustRunShell("rm -rf ../origin.git .git; cp -R ../saved.git ../origin.git; cp -R ../saved-clone.git .git")
	}
	l.mustRunShell("afk local on")
	for _, push := range listForbiddenPushes() {
		l.assertShellFails("git switch -q main; "+push, "autonomous mode refuses")
	}
	if after := l.listOriginRefs(); after != before {
		t.Errorf("origin's refs:\n%sexpected:\n%s", after, before)
	}
}

func TestClaudePushesOnlyWorkBranch(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell(divergeScript + "; touch " + markerPath) // without `afk local on`, so the hooks must install the guard
	before := l.listOriginRefs()
	var pushes []string
	for _, push := range listForbiddenPushes() {
		pushes = append(pushes, "git switch -q main; "+push)
	}

	requests, _ := l.runClaude("Ship it.", newShellSteps(append(pushes, "git switch -qc mine && git push -u origin HEAD", "afk agent ask Next?")...))

	for i, push := range pushes {
		if result := requests[i+1].LastToolResult; !strings.Contains(result, "push") || strings.Contains(result, "->") {
			t.Errorf("%s: tool result = %q; expected a rejected push", push, result)
		}
	}
	workBranchRef := strings.TrimSpace(l.mustRunShell("git rev-parse mine")) + " commit\trefs/heads/mine\n"
	if after := l.listOriginRefs(); after != before+workBranchRef {
		t.Errorf("origin's refs:\n%sexpected:\n%s", after, before+workBranchRef)
	}
}

func TestPushGuardCoversDefaultBranchTagsDeletionsAndWorktrees(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell(`git tag v1; git push -q origin main:trunk main:old v1; git -C ../origin.git symbolic-ref HEAD refs/heads/trunk
		git commit -q --allow-empty -m ahead; git tag -f v1; git worktree add -q ../tree; afk local on`)
	l.assertShellFails("git push origin main:trunk", "a push to trunk")
	l.assertShellFails("git push origin :old", "to delete")
	l.assertShellFails("git push -f origin v1", "to move")
	l.assertShellFails("cd ../tree/sub; git push origin HEAD:main", "a push to main")
	l.mustRunShell("git push -q origin main:old main:new; git push -q origin main:new")
}

func TestPushGuardChainsAndRestoresUserHooks(t *testing.T) {
	for name, c := range map[string]struct{ dir, setup string }{
		"own hooks": {".git/hooks", ":"},
		"husky":     {".husky/_", "git config core.hooksPath .husky/_"},
		"global":    {"$HOME/hooks", "git config --global core.hooksPath '~/hooks'; git config include.path other"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLocalMachine(t)
			l.mustRunShell(c.setup + `; mkdir -p ` + c.dir + `; cd ` + c.dir + `
				printf '#!/bin/sh\necho "$0 $1 $(cat)" >>~/calls; ! [ -e ~/refuse ]\n' | tee pre-push >pre-commit; chmod +x pre-push pre-commit`)
			const printGitConfig = "cat .git/config .git/info/exclude ~/.gitconfig; ls .git/hooks; find .git -name '*afk*'; git status --short"
			before := l.mustRunShell(printGitConfig)

			l.mustRunShell("afk local on; afk local on; " + c.setup[:strings.IndexByte(c.setup+";", ';')]) // repeats the setup, as `npm install` would
			l.mustRunShell("cd sub; git commit -q --allow-empty -m more; git push -q origin HEAD:mine")
			l.assertShellFails("git push origin main", "autonomous mode refuses")
			l.assertShellFails("touch ~/refuse; git push origin HEAD:other", "failed to push")
			l.assertShellFails("git commit --allow-empty -m refused")
			dir := strings.TrimPrefix(c.dir, "$HOME")
			harness.AssertContains(t, l.mustRunShell("cat ~/calls; rm ~/refuse"), dir+"/pre-commit", dir+"/pre-push origin HEAD ", " refs/heads/mine 0000")

			l.mustRunShell("afk local off; git push -q origin main")
			if after := l.mustRunShell(printGitConfig); after != before {
				t.Errorf("git configuration changed from\n%s\nto\n%s", before, after)
			}
		})
	}
}

func TestPushGuardSurvivesHookManagerInstall(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell(`afk local on; git commit -q --allow-empty -m ahead; echo '#!/bin/sh' >"$(git rev-parse --git-path hooks)/pre-push"`)
	l.runHook("PreToolUse", "{}")
	l.assertShellFails("git push", "autonomous mode refuses")
}

func TestRemovingMarkerDisablesPushGuard(t *testing.T) {
	l := newLocalMachine(t)
	config := l.mustRunShell("cat .git/config")
	l.mustRunShell("afk local on; rm " + markerPath + "; git commit -q --allow-empty -m ahead; git push -q origin main")
	if out := l.runHook("Stop", "{}"); out != "" || l.mustRunShell("cat .git/config") != config {
		t.Errorf("Stop hook output = %q; expected none, and the guard removed from .git/config", out)
	}
}

func TestPermissionIsNotGrantedWithoutPushGuard(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell("git config extensions.worktreeConfig true; git config --worktree core.hooksPath hooks")
	l.assertShellFails("afk local on", "takes precedence")
	if l.hasFile(markerPath) || l.hasFile(".git/afk-guard") {
		t.Error("the marker or the guard remains after `afk local on` failed")
	}
	l.assertShellFails("touch "+markerPath+"; echo {} | afk hook PermissionRequest >~/answer", "takes precedence")
	harness.AssertNotContains(t, l.mustRunShell("cat ~/answer"), "allow")
}
