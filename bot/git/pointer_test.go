package git

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzParseLFSPointer(f *testing.F) {
	const form = "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"
	for _, oid := range []string{strings.Repeat("a", 64), strings.Repeat("../", 21) + "a"} {
		f.Add(fmt.Sprintf(form, oid, 12))
	}
	f.Fuzz(func(t *testing.T, content string) {
		if p, ok := parseLFSPointer([]byte(content)); ok && (fmt.Sprintf(form, p.oid, p.size) != content || !filepath.IsLocal(p.getRelativePath())) {
			t.Errorf("parseLFSPointer(%q) = %+v, true; expected false", content, p)
		}
	})
}
