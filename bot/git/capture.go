package git

import (
	"bufio"
	"context"
	_ "embed" // the script
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

//go:embed capture.sh
var captureScript string

const maxCaptureBytes = 1 << 30

// CaptureResult is a snapshot of a work tree's files. It is untrusted.
type CaptureResult struct {
	Tree         string
	SkippedPaths []string // the first 20 paths that git could not add, quoted by git
}

// CaptureMode selects the files to capture.
type CaptureMode string

// The capture modes.
const (
	CaptureAll        CaptureMode = "all"
	CaptureAfterSetup CaptureMode = "after-setup" // all files, before any agent has run
	// CaptureEdits omits large untracked files and directories, so it is fast. It may run while the agent does.
	CaptureEdits CaptureMode = "edits"
)

// CaptureFiles imports the current files, committed or not, as a pack that git
// validates before storing it.
func (w *WorkTree) CaptureFiles(ctx context.Context, mode CaptureMode) (c CaptureResult, err error) {
	var submodules strings.Builder
	for _, s := range w.submodules {
		submodules.WriteString(quotePath(s.path) + "\n")
	}
	env := []string{"BASE_TREE=" + w.Tree, "MODE=" + string(mode), "SUBMODULES=" + submodules.String()}
	err = w.streamScript(ctx, captureScript, "", env, func(output io.Reader) (err error) {
		c, err = w.importCapture(ctx, bufio.NewReaderSize(output, 64<<10))
		return err
	})
	return c, err
}

func quotePath(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(path) + `"`
}

func (w *WorkTree) streamScript(ctx context.Context, script, input string, env []string, read func(io.Reader) error) error {
	output, pipe := io.Pipe()
	done := make(chan error, 1)
	go func() {
		err := w.runScript(ctx, script, strings.NewReader(input), pipe, env...)
		pipe.CloseWithError(err)
		done <- err
	}()
	err := read(output)
	if err == nil {
		_, err = io.Copy(io.Discard, io.LimitReader(output, 1<<20)) // trailing data, such as tar padding
	}
	output.CloseWithError(err)
	if scriptErr := <-done; err == nil {
		return scriptErr
	}
	return err
}

func (w *WorkTree) importCapture(ctx context.Context, stream *bufio.Reader) (CaptureResult, error) {
	const maxLines = 100
	var lines []string
	for len(lines) < maxLines {
		line, err := stream.ReadSlice('\n')
		if err != nil {
			return CaptureResult{}, err
		}
		if len(line) == 1 {
			break
		}
		lines = append(lines, string(line[:len(line)-1]))
	}
	if len(lines) == 0 || !objectIDPattern().MatchString(lines[0]) {
		return CaptureResult{}, fmt.Errorf("the checkout returned an invalid tree ID: %.100q", lines)
	}
	c := CaptureResult{lines[0], lines[1:]}
	if c.Tree == w.Tree {
		return c, nil
	}
	_, err := w.repo.runGit(ctx, stream, "index-pack", "--stdin", "--strict", "--max-input-size="+strconv.Itoa(maxCaptureBytes))
	if err == nil && w.repo.ResolveTree(c.Tree) != c.Tree {
		err = errors.New("the checkout's pack does not contain its tree")
	}
	return c, err
}
