package ecosystem

import "testing"

func TestRemoveRegistryURLs(t *testing.T) {
	for _, c := range []struct {
		path, content, expected string
		isValid                 bool
	}{
		{"a/package-lock.json", "{\"version\": \"1\",\r\n \"resolved\": \"http://l/0/a.tgz\",\r\n \"b\": 1}", "{\"version\": \"1\",\r\n \"b\": 1}", true},
		{"package-lock.json", `{"a": "http://l/0/a.tgz"}`, `{"a": "http://l/0/a.tgz"}`, false},
		{"bun.lock", `["a@1", "http://l/0/a.tgz", {}]`, `["a@1", "", {}]`, true},
		{"dev-requirements.txt", "--index-url http://l/0\na==1\n", "a==1\n", true},
		{"uv.lock", `registry = "http://l/0"`, `registry = "http://l/0"`, false},
		{"notes.txt", "http://l/0", "http://l/0", true},
	} {
		if got, isValid := RemoveRegistryURLs(c.path, c.content, "http://l/"); got != c.expected || isValid != c.isValid {
			t.Errorf("RemoveRegistryURLs(%q, %q) = %q, %v; expected %q, %v", c.path, c.content, got, isValid, c.expected, c.isValid)
		}
	}
}
