// Package testenv finds the tools that `make tools` installs for the tests.
package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// moduleRoot is computed at initialization, before a test can change the working directory.
var moduleRoot = findModuleRoot()

func findModuleRoot() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// ModuleRoot returns the directory of the go.mod above the initial working directory.
func ModuleRoot() string { return moduleRoot }

// NodeModulesDir returns the directory of the npm packages that the tests use.
func NodeModulesDir(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(ModuleRoot(), ".tools", "node", "node_modules")
	if _, err := os.Stat(dir); err != nil {
		t.Fatalf("the test tools are missing; run `make tools`: %v", err)
	}
	return dir
}

// AgentCacheDir returns the directory that caches the pinned agent CLIs between test runs.
func AgentCacheDir(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(ModuleRoot(), ".tools", "cache", "afk")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}
