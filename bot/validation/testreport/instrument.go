package testreport

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"embed"
	"encoding/base64"
	"strings"
	"sync"
)

// stateDir is a shell word. It is under HOME because each sandboxed command gets a new /tmp.
const stateDir = `"$HOME/.afk-test-reports"`

//go:embed hooks
var hookFiles embed.FS

var encodeHooks = sync.OnceValue(func() string {
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	writer := tar.NewWriter(compressor)
	// Neither reading embedded files nor writing to memory can fail.
	_ = writer.AddFS(hookFiles)
	_ = writer.Close()
	_ = compressor.Close()
	return base64.StdEncoding.EncodeToString(archive.Bytes())
})

// Instrument returns command with a prelude that deletes the previous command's reports and installs
// the test runner hooks. The result is for `bash -eo pipefail -c`, at the checkout's root.
// If the prelude fails, command runs without hooks.
func Instrument(command string) string {
	// A new shell keeps the prelude out of the command's line numbers and process listing.
	return `{ rm -rf ` + stateDir + ` && mkdir -p ` + stateDir + `/reports && printf %s ` + encodeHooks() +
		` | base64 -d | tar -xmzf - -C ` + stateDir + ` && chmod -R u+wx ` + stateDir + ` && . ` + stateDir + `/hooks/activate.sh ` + stateDir + `; } >/dev/null 2>&1 || true; ` +
		`exec -a "$0" "$BASH" -eo pipefail -c '` + strings.ReplaceAll(command, `'`, `'\''`) + `'`
}

// CollectScript is a /bin/sh script to run at the checkout's root after an instrumented command.
// It writes the report files to stdout as a tar archive, and always exits 0.
const CollectScript = `state=` + stateDir + `
[ -f "$state/start-time" ] || exit 0
exec 2>/dev/null
find_files() { find . \( -name .git -o -name node_modules -o -name vendor -o -name testdata -o -name test-classes -o -name site-packages \) -prune -o -type f "$@"; }
pwd -P >"$state/reports/checkout.root"
if ls "$state"/reports/*.gotest >/dev/null; then
	find_files \( -name go.mod -o -name '*_test.go' \) -exec grep -HoE '^(module[[:space:]].*|func (Test|Example|Fuzz)[^(]*)' {} + >"$state/reports/declarations.goindex"
fi
{
	find "$state/reports" -type f -print0
	find_files \( -name '*.xml' -o -name '*.trx' \) -newer "$state/start-time" -print0
} | tar -cPf - --null -T -
exit 0`
