# shellcheck shell=bash
# Sourced before a check command, with the state directory as $1. Each hook is inactive without
# AFK_TEST_REPORTS, and unsets it once its runner starts, so runners started by tests are not recorded.
: >"$1/start-time"
sleep 0.01 # file times have a resolution of up to 10 ms

# RUBYOPT and the search paths cannot quote a directory.
[[ $1 =~ ^[[:alnum:]/._+@-]+$ ]] || return 0

export AFK_TEST_REPORTS=$1/reports
export PYTHONPATH=$1/hooks/python${PYTHONPATH:+:$PYTHONPATH}
export RUBYOPT="${RUBYOPT:+$RUBYOPT }-r$1/hooks/ruby.rb"
export VSTestLogger=${VSTestLogger:-trx} # an MSBuild property

echo "auto_prepend_file=\"$1/hooks/php/phpunit.php\"" >"$1/hooks/php/afk.ini"
export PHP_INI_SCAN_DIR=${PHP_INI_SCAN_DIR-}:$1/hooks/php

# Node.js's permission model would refuse to read the hook. Coverage tools ignore node_modules.
if ! grep -qsE -e '--(experimental-)?permission' - package.json Makefile node.config.json <<<"$BASH_EXECUTION_STRING ${NODE_OPTIONS-}"; then
	mkdir "$1/node_modules" && cp "$1/hooks/node.cjs" "$1/node_modules/afk.cjs" &&
		export NODE_OPTIONS="--require=$1/node_modules/afk.cjs${NODE_OPTIONS:+ $NODE_OPTIONS}"
fi

if command -v go; then
	export PATH=$1/hooks/bin:$PATH
	# `go run` and `go tool` put the real go first on gotestsum's PATH.
	export GOTESTSUM_JSONFILE=${GOTESTSUM_JSONFILE:-$1/reports/gotestsum.gotest}
fi

# Commands often replace PYTHONPATH, so the user site and existing virtual environments load the hook too.
# Under a file name in angle brackets and without __file__, coverage.py does not measure it.
loader="import os; exec(\"try:\\n with open('$1/hooks/python/hook.py', 'rb') as file: code = compile(file.read(), '<afk>', 'exec')\\n exec(code, {'__name__': 'afk', 'HOOK_DIR': '$1/hooks/python'})\\nexcept Exception: pass\" if 'AFK_TEST_REPORTS' in os.environ else '', {})"
echo "$loader  # pragma: no cover" >>"$1/hooks/python/sitecustomize.py"
mkdir -p "$HOME"/.local/lib/python3.{8..16}/site-packages
for site_dir in {.,"$HOME"{,/.cache/pypoetry/virtualenvs,/.local/share/virtualenvs}}/{*,.[!.]*}/lib/python3*/site-packages; do
	if [[ $site_dir == "$HOME"/.local/lib/* || -f $site_dir/../../../pyvenv.cfg ]]; then
		echo "$loader" >"$site_dir/afk_test_reports.pth"
	fi
done
