// Package samplerepo provides small in-memory repositories for tests.
package samplerepo

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
)

// A FileMap maps paths to file contents.
type FileMap map[string]string

// DeletedFile deletes a file when it is that file's content in an edit.
const DeletedFile = "\x00gone"

// Tree is assignable to ecosystem.Tree, which this package cannot import.
type Tree = struct {
	Paths []string
	Read  func(path string) ([]byte, error)
}

// ToTree returns r as a Tree.
func (m FileMap) ToTree() Tree {
	return Tree{Paths: slices.Sorted(maps.Keys(m)), Read: func(p string) ([]byte, error) {
		content, ok := m[p]
		if !ok {
			return nil, fs.ErrNotExist
		}
		return []byte(content), nil
	}}
}

// WithEdits returns a copy of r with edit applied.
func (m FileMap) WithEdits(edit FileMap) FileMap {
	edited := FileMap{}
	maps.Copy(edited, m)
	maps.Copy(edited, edit)
	maps.DeleteFunc(edited, func(_, content string) bool { return content == DeletedFile })
	return edited
}

// Source code of the sample projects, each of which has a passing test of add and of sub.
const (
	GoHeader  = "package calc\n\nimport \"testing\"\n\n"
	GoTestAdd = "func TestAdd(t *testing.T) {\n\tif got := Add(1, 2); got != 3 {\n\t\tt.Fatalf(\"got %d\", got)\n\t}\n}\n\n"
	GoTestSub = "func TestSub(t *testing.T) {\n\tif got := Sub(3, 1); got != 2 {\n\t\tt.Fatalf(\"got %d\", got)\n\t}\n}\n\n"
	GoTestMul = "func TestMul(t *testing.T) {\n\tif got := Mul(2, 3); got != 6 {\n\t\tt.Fatalf(\"got %d\", got)\n\t}\n}\n\n"
	GoCode    = "package calc\n\nfunc Add(a, b int) int { return a + b }\nfunc Sub(a, b int) int { return a - b }\n"

	JSHeader  = "const { test, describe } = require('node:test');\nconst assert = require('node:assert');\nconst { add, sub } = require('../calc');\n\n"
	JSTestAdd = "test('adds', () => {\n  assert.equal(add(1, 2), 3);\n});\n"
	JSTestSub = "test('subtracts', () => {\n  assert.equal(sub(3, 1), 2);\n});\n"
	JSCode    = "exports.add = (a, b) => a + b;\nexports.sub = (a, b) => a - b;\n"

	PyHeader  = "import unittest\nfrom calc import *\n\n\nclass CalcTest(unittest.TestCase):\n"
	PyTestAdd = "    def test_add(self):\n        self.assertEqual(add(1, 2), 3)\n\n"
	PyTestSub = "    def test_sub(self):\n        self.assertEqual(sub(3, 1), 2)\n\n"
	PyCode    = "def add(a, b):\n    return a + b\n\n\ndef sub(a, b):\n    return a - b\n"

	RustCode  = "pub fn add(a: i32, b: i32) -> i32 {\n    a + b\n}\n"
	RustTests = "#[cfg(test)]\nmod tests {\n    use super::*;\n\n    #[test]\n    fn adds() {\n        assert_eq!(add(1, 2), 3, \"}}\");\n    }\n}\n"

	JavaTest = "class CalcTest {\n    @Test\n    void adds() {\n        assertEquals(3, Calc.add(1, 2));\n    }\n}\n"
)

// NewGoRepo returns the Go sample project.
func NewGoRepo() FileMap {
	return FileMap{"go.mod": "module calc\n\ngo 1.24\n", "calc.go": GoCode, "calc_test.go": GoHeader + GoTestAdd + GoTestSub}
}

// NewNodeRepo returns the Node sample project.
func NewNodeRepo() FileMap {
	return FileMap{"package.json": `{"scripts": {"test": "node --test"}}`, "calc.js": JSCode, "test/calc.test.js": JSHeader + JSTestAdd + JSTestSub}
}

// NewPythonRepo returns the Python sample project.
func NewPythonRepo() FileMap {
	return FileMap{"calc.py": PyCode, "tests/test_calc.py": PyHeader + PyTestAdd + PyTestSub}
}

// NewRustRepo returns the Rust sample project.
func NewRustRepo() FileMap {
	return FileMap{"Cargo.toml": "[package]\nname = \"calc\"\nversion = \"0.1.0\"\nedition = \"2021\"\n", "src/lib.rs": RustCode + "\n" + RustTests}
}

// NewMakeRepo returns the Make sample project.
func NewMakeRepo() FileMap {
	return FileMap{
		"Makefile":        "RUN = sh scripts/run.sh\n.PHONY: test\ntest: unit\nunit:\n\t@$(RUN)\n",
		"scripts/run.sh":  "#!/bin/sh\nset -e\nsh \"$(dirname \"$0\")/sums.sh\"\n",
		"scripts/sums.sh": "set -e\n. ./lib.sh\nsh calc.sh 1 2 | diff - expected.txt\n[ \"$(sh calc.sh 2 2)\" = 4 ]\n",
		"calc.sh":         "echo $(($1 + $2))\n",
		"lib.sh":          "greeting=hello\n",
		"expected.txt":    "3\n",
	}
}

// NewLargeRepo returns the large sample project.
func NewLargeRepo() FileMap {
	r := NewGoRepo().WithEdits(NewNodeRepo()).WithEdits(NewPythonRepo()).WithEdits(FileMap{"requirements.txt": ""})
	for i := range 25_000 {
		for _, name := range []string{"a.go", "a_test.go", "a.ts", "a.py"} {
			r[fmt.Sprintf("lib/d%d/e%d/%s", i%100, i, name)] = ""
		}
	}
	return r
}
