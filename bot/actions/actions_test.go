package actions

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWriteCommandEscapesValue(t *testing.T) {
	var out strings.Builder
	WriteCommand(&out, "error", "100%0A\r\n::add-mask::x")
	if got, expected := out.String(), "::error::100%250A%0D%0A::add-mask::x\n"; got != expected {
		t.Errorf("WriteCommand wrote %q; expected %q", got, expected)
	}
}

func TestFormatOutputPreventsInjection(t *testing.T) {
	if got := FormatOutput("branch", "a=b<<c"); got != "branch=a=b<<c\n" {
		t.Errorf("FormatOutput(branch, a=b<<c) = %q; expected one name=value line", got)
	}
	for _, value := range []string{"a\nstatus=pr", "a\rstatus=pr", FormatOutput("x", "a\nb")} {
		head, rest, _ := strings.Cut(FormatOutput("branch", value), "\n")
		delimiter, ok := strings.CutPrefix(head, "branch<<")
		if !ok || rest != value+"\n"+delimiter+"\n" || strings.Contains(value, delimiter) {
			t.Errorf("FormatOutput(branch, %q) = %q, then %q; expected a unique delimiter around the value", value, head, rest)
		}
	}
}

func TestAppendToFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "summary")
	for _, file := range []string{path, "", path} {
		if err := AppendToFile(file, "line\n"); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(path); string(got) != "line\nline\n" {
		t.Errorf("file content = %q; expected two lines", got)
	}
	if AppendToFile(filepath.Join(path, "below"), "") == nil {
		t.Error("AppendToFile(invalid path) = nil; expected an error")
	}
}
