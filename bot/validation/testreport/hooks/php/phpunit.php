<?php
// Prepended to every PHP script of a check. Makes PHPUnit write JUnit XML, unless the project already does.
(static function () {
    $reportDir = getenv('AFK_TEST_REPORTS');
    $arguments = $_SERVER['argv'] ?? [''];
    if (!$reportDir || !preg_match('/^(simple-)?phpunit(\.phar)?$/', basename($arguments[0]))) {
        return;
    }
    putenv('AFK_TEST_REPORTS');
    unset($_SERVER['AFK_TEST_REPORTS'], $_ENV['AFK_TEST_REPORTS']);
    if (preg_grep('/^--(log-junit|no-logging|version|help|list-|check-|migrate-|warm-|atleast-)/', $arguments)) {
        return;
    }
    $configFiles = array_merge(glob('phpunit*.xml*'), preg_filter('/^(?:--configuration=)?(.*\.xml(\.dist)?)$/', '$1', $arguments));
    foreach ($configFiles as $file) {
        if (is_file($file) && preg_match('/<junit|type="junit"/', file_get_contents($file))) {
            return;
        }
    }
    // The file stays empty if PHPUnit does not finish.
    $report = $reportDir . '/' . uniqid('', true) . '.phpunit';
    if (@touch($report)) {
        array_splice($_SERVER['argv'], 1, 0, ['--log-junit', $report]);
        $_SERVER['argc'] += 2;
    }
})();
