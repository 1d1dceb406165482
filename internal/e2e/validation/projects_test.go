package validation_test

import "github.com/afk/afk/internal/harness"

// Each project has a correct, tested `add`. The task adds or fixes other code.

func newShellProject() fileMap { return harness.SampleProject() }

const (
	jsAdd        = "exports.add = (a, b) => a + b;\n"
	jsBrokenAdd  = "exports.add = (a, b) => a - b;\n"
	jsTwice      = "exports.twice = (a) => 2 * a;\n"
	jsTestHeader = "const { test } = require('node:test');\nconst assert = require('node:assert');\nconst calc = require('../calc.js');\n"
	jsAddTest    = "test('adds', () => {\n  assert.equal(calc.add(2, 3), 5);\n});\n"
	jsTwiceTest  = "test('doubles', () => {\n  assert.equal(calc.twice(4), 8);\n});\n"
)

func buildPackageJSON(testCommand, extraScripts string) string {
	return `{"name": "calc", "version": "1.0.0", "scripts": {"test": "` + testCommand + `"` + extraScripts + "}}\n"
}

func newNodeProject() fileMap {
	return fileMap{"package.json": buildPackageJSON("node --test", ""), "calc.js": jsAdd, "test/add.test.js": jsTestHeader + jsAddTest}
}

const (
	pyAdd        = "def add(a, b):\n    return a + b\n"
	pyBrokenAdd  = "def add(a, b):\n    return a - b\n"
	pyTwice      = "\n\ndef twice(a):\n    return 2 * a\n"
	pyTestHeader = "import unittest\n\nimport calc\n\n\nclass CalcTest(unittest.TestCase):\n"
	pyAddTest    = "    def test_add(self):\n        self.assertEqual(calc.add(2, 3), 5)\n"
	pyTwiceTest  = "    def test_twice(self):\n        self.assertEqual(calc.twice(4), 8)\n"
)

func newPythonProject() fileMap {
	return fileMap{"calc.py": pyAdd, "test_calc.py": pyTestHeader + pyAddTest}
}

const (
	goAdd        = "package calc\n\nfunc Add(a, b int) int { return a + b }\n"
	goBrokenAdd  = "package calc\n\nfunc Add(a, b int) int { return a - b }\n"
	goTwice      = "\nfunc Twice(a int) int { return 2 * a }\n"
	goTestHeader = "package calc\n\nimport \"testing\"\n"
	goAddTest    = "\nfunc TestAdd(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Error(\"wrong\")\n\t}\n}\n"
	goTwiceTest  = "\nfunc TestTwice(t *testing.T) {\n\tif Twice(4) != 8 {\n\t\tt.Error(\"wrong\")\n\t}\n}\n"
)

func newGoProject() fileMap {
	return fileMap{"go.mod": "module calc\n\ngo 1.24\n", "calc.go": goAdd, "calc_test.go": goTestHeader + goAddTest}
}
