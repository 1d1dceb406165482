package main

import (
	"bytes"
	"fmt"
	"os"
	"testing"
)

func TestReadBranchTreeRejectsOversizedFile(t *testing.T) {
	p := processContext{dir: t.TempDir(), environ: []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}}
	script := fmt.Sprintf("git init -b next && head -c %d /dev/zero >huge && echo x >small && git add . && "+
		"git -c user.name=a -c user.email=a@example.com commit -m a", maxTreeFileBytes+1)
	if _, err := p.runProgram(t.Context(), "sh", "-c", script); err != nil {
		t.Fatal(err)
	}
	tree, err := p.readBranchTree(t.Context(), "next")
	if err != nil {
		t.Fatal(err)
	}
	small, _ := tree.Read("small")
	if huge, err := tree.Read("huge"); err == nil || !bytes.HasPrefix(small, []byte("x")) {
		t.Errorf("read %d bytes of huge and %q of small; expected an error and x", len(huge), small)
	}
}
