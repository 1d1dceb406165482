package git

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
)

// MaxReadBytes is the size of the largest object that afk reads into memory.
const MaxReadBytes = 32 << 20

// objectReader is a long-lived `git cat-file` process, which avoids one process per read.
type objectReader struct {
	sync.Mutex
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func (o *objectReader) startProcess(cmd *exec.Cmd) error {
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	o.cmd, o.in, o.out = cmd, in, bufio.NewReader(out)
	return nil
}

func (o *objectReader) stopProcess() {
	o.Lock()
	defer o.Unlock()
	if o.cmd != nil {
		o.in.Close()
		_ = o.cmd.Wait() // no reply is pending, so the exit status is irrelevant
		o.cmd = nil
	}
}

// queryCatFile sends command and parses the reply header. The caller must hold the r.objects lock.
func (r *Repo) queryCatFile(command, name string) (id string, size int, err error) {
	if name == "" || strings.ContainsAny(name, "\n\r\x00") {
		return "", 0, fmt.Errorf("%q: %w", name, fs.ErrNotExist)
	}
	if r.objects.cmd == nil {
		if err := r.objects.startProcess(r.newCommand(context.Background(), nil, "cat-file", "--batch-command")); err != nil {
			return "", 0, err
		}
	}
	fmt.Fprintln(r.objects.in, command, name)
	header, err := r.objects.out.ReadString('\n')
	if err != nil {
		return "", 0, fmt.Errorf("git cat-file stopped while reading %s: %w", name, err)
	}
	parts := strings.Fields(header)
	if size, err = strconv.Atoi(parts[len(parts)-1]); err != nil {
		return "", 0, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	return parts[0], size, nil
}

// StatObject returns the ID and size of the object that git resolves name to, or fs.ErrNotExist.
// For an LFS pointer whose object is stored locally, size is that of the LFS object.
func (r *Repo) StatObject(name string) (id string, size int, err error) {
	if id, size, err = r.statRawObject(name); err != nil {
		return "", 0, err
	}
	if p, ok := r.readLFSPointer(id, size); ok && r.hasLFSObject(p) {
		size = p.size
	}
	return id, size, nil
}

func (r *Repo) statRawObject(name string) (id string, size int, err error) {
	r.objects.Lock()
	defer r.objects.Unlock()
	return r.queryCatFile("info", name)
}

// ResolveID returns the object ID for a ref or other revision, or "" if it does not exist.
func (r *Repo) ResolveID(name string) string {
	id, _, _ := r.statRawObject(name)
	return id
}

// ListRefs returns the local refs under prefix.
func (r *Repo) ListRefs(ctx context.Context, prefix string) ([]string, error) {
	out, err := r.runGit(ctx, nil, "for-each-ref", "--format=%(refname)", prefix)
	return strings.Fields(out), err
}

// ResolveTree returns the ID of commit's tree.
func (r *Repo) ResolveTree(commit string) string { return r.ResolveID(commit + "^{tree}") }

// ReadObject returns the content of an object such as "COMMIT:path", or fs.ErrNotExist.
// It dereferences locally stored LFS pointers, so callers check the content that would be uploaded.
func (r *Repo) ReadObject(name string) ([]byte, error) {
	id, size, err := r.StatObject(name)
	if err != nil {
		return nil, err
	}
	if size > MaxReadBytes {
		return nil, fmt.Errorf("%s is %d MiB; afk reads at most %d MiB", name, size>>20, MaxReadBytes>>20)
	}
	content, err := r.readRawObject(id)
	if p, ok := parseLFSPointer(content); ok && r.hasLFSObject(p) {
		return os.ReadFile(r.getLFSObjectPath(p))
	}
	return content, err
}

func (r *Repo) readRawObject(id string) ([]byte, error) {
	r.objects.Lock()
	defer r.objects.Unlock()
	_, size, err := r.queryCatFile("contents", id)
	if err != nil {
		return nil, err
	}
	content := make([]byte, size+1) // a newline follows
	_, err = io.ReadFull(r.objects.out, content)
	return content[:size], err
}
