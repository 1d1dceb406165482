package samplerepo

// NewCMakeRepo returns the CMake sample project, whose test is behind an option.
func NewCMakeRepo() FileMap {
	return FileMap{
		"CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(calc C)\nadd_library(calc calc.c)\noption(CALC_BUILD_TESTS \"\" OFF)\n" +
			"if(CALC_BUILD_TESTS)\n  enable_testing()\n  add_subdirectory(tests)\nendif()\n",
		"calc.c":               "int add(int a, int b) { return a + b; }\n",
		"tests/CMakeLists.txt": "add_executable(test_calc test_calc.c)\ntarget_link_libraries(test_calc calc)\nadd_test(NAME adds COMMAND test_calc)\n",
		"tests/test_calc.c":    "int add(int, int);\nint main(void) { return add(1, 2) != 3; }\n",
	}
}

// NewRubyRepo returns the Ruby sample project, which uses Bundler, Rake and Minitest.
func NewRubyRepo() FileMap {
	return FileMap{
		"Gemfile":           "gem 'minitest'\ngem 'rake'\n",
		"Rakefile":          "require 'rake/testtask'\nRake::TestTask.new\n",
		"lib/calc.rb":       "def add(left, right) = left + right\n",
		"test/test_calc.rb": "require 'minitest/autorun'\nrequire 'calc'\n\nclass CalcTest < Minitest::Test\n  def test_add = assert_equal(3, add(1, 2))\nend\n",
	}
}

// NewPHPRepo returns the PHP sample project, which uses Composer's autoloader and the system's PHPUnit.
func NewPHPRepo() FileMap {
	return FileMap{
		"composer.json":    `{"autoload": {"files": ["src/calc.php"]}}`,
		"phpunit.xml.dist": `<phpunit bootstrap="vendor/autoload.php"><testsuites><testsuite name="unit"><directory>tests</directory></testsuite></testsuites></phpunit>`,
		"src/calc.php":     "<?php\n\nfunction add($a, $b)\n{\n    return $a + $b;\n}\n",
		"tests/CalcTest.php": "<?php\n\nclass CalcTest extends PHPUnit\\Framework\\TestCase\n{\n" +
			"    public function testAdd(): void\n    {\n        $this->assertSame(3, add(1, 2));\n    }\n}\n",
	}
}
