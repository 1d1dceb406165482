package sandbox

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afk/afk/bot/ecosystem"
)

func FuzzMirrorConfigOmitsPasswords(f *testing.F) {
	for _, settings := range []string{
		"[global]\nindex-url = URL\n  URL\n", "registry=URL\n@a:registry=\"URL\"\n", "[source.a]\nregistry='sparse+URL'\n[registries.b]\nindex='URL'",
		"<settings><mirrors><mirror><id>a</id><url>URL</url></mirror></mirrors></settings>",
	} {
		f.Add(settings)
	}
	f.Fuzz(func(t *testing.T, settings string) {
		const url = "https://bot:" + dummySecret + "@mirror.test/"
		m, view := new(Sandbox).newMirrorConfig()
		view.ReadFile = func(string) ([]byte, error) { return []byte(strings.ReplaceAll(settings, "URL", url)), nil }
		for _, e := range ecosystem.List() {
			if e.ConfigureMirrors != nil {
				requireNoError(t, e.ConfigureMirrors(view))
			}
		}
		if written := fmt.Sprint(m.hosts); strings.Contains(written, dummySecret) {
			t.Errorf("settings %q: hosts = %s; expected no password", settings, written)
		}
		for name, written := range m.files {
			if strings.Contains(written, dummySecret) {
				t.Errorf("settings %q: %s = %q; expected no password", settings, name, written)
			}
		}
	})
}
