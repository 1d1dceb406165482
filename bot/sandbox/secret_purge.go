package sandbox

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afk/afk/bot/secrets"
)

// minSecretLength excludes values short enough to match many files by chance. It is lower
// than the log redaction threshold, because a wrongly deleted file only costs a download.
const minSecretLength = 6

// PurgeSecrets deletes from HOME every file and symlink whose content or name contains one
// of values, plain or encoded. Call it before another instance inherits this HOME.
// It does not search inside archives, and ignores values under 6 bytes.
func (inst *Instance) PurgeSecrets(ctx context.Context, values []string) error {
	purger := secretPurger{Dir: inst.HomeDir(), Encodings: listSecretEncodings(values)}
	if len(purger.Encodings) == 0 {
		return nil
	}
	var input bytes.Buffer
	err := gob.NewEncoder(&input).Encode(purger)
	if err == nil {
		err = inst.runChecked(ctx, Command{Args: []string{"afk", purgeSecretsArg}, Stdin: &input})
	}
	if err != nil {
		return fmt.Errorf("cannot remove the `setup-env` values from the caches: %s", purger.redactSecrets(err.Error()))
	}
	return nil
}

func listSecretEncodings(values []string) (needles [][]byte) {
	var encodings []string
	for _, value := range values {
		if value = strings.TrimSpace(value); len(value) < minSecretLength {
			continue
		}
		encodings = slices.Concat(encodings, secrets.ListEscapedForms(value), secrets.ListBase64Forms(value))
		needles = append(needles, listSecretEncodings(secrets.FindURLTokens(value))...)
		if u, err := url.Parse(value); err == nil {
			if password, ok := u.User.Password(); ok && len(password) >= minSecretLength {
				needles = append(needles, listSecretEncodings([]string{password})...)
			}
		}
	}
	slices.Sort(encodings)
	for _, encoding := range slices.Compact(encodings) {
		needles = append(needles, []byte(encoding))
	}
	return needles
}

// secretPurger runs inside the sandbox, where symlinks cannot reach host files.
type secretPurger struct {
	Dir       string
	Encodings [][]byte

	buffer  []byte
	overlap int
}

func runSecretPurge(input io.Reader) error {
	var s secretPurger
	if err := gob.NewDecoder(input).Decode(&s); err != nil {
		return err
	}
	for _, encoding := range s.Encodings {
		s.overlap = max(s.overlap, len(encoding))
	}
	s.buffer = make([]byte, s.overlap+128<<10)
	return s.purgeDir(s.Dir, false)
}

func (s *secretPurger) purgeDir(dir string, removeAll bool) error {
	restore, err := grantPermissions(dir, 0o700)
	if err != nil {
		return err
	}
	defer restore()
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, s.purgeEntry(filepath.Join(dir, entry.Name()), entry.Type(), removeAll || s.containsSecret([]byte(entry.Name()))))
	}
	return err
}

func (s *secretPurger) purgeEntry(path string, kind fs.FileMode, shouldRemove bool) (err error) {
	switch {
	case kind.IsDir():
		err = s.purgeDir(path, shouldRemove)
	case shouldRemove:
	case kind.IsRegular():
		shouldRemove, err = s.fileContainsSecret(path)
	case kind&fs.ModeSymlink != 0:
		var target string
		target, err = os.Readlink(path)
		shouldRemove = s.containsSecret([]byte(target))
	}
	if err != nil || !shouldRemove {
		return err
	}
	return os.Remove(path)
}

func (s *secretPurger) fileContainsSecret(path string) (bool, error) {
	restore, err := grantPermissions(path, 0o400)
	if err != nil {
		return false, err
	}
	defer restore()
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	for retained := 0; ; {
		n, err := io.ReadFull(f, s.buffer[retained:])
		switch {
		case s.containsSecret(s.buffer[:retained+n]):
			return true, nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return false, nil
		case err != nil:
			return false, err
		}
		retained = copy(s.buffer, s.buffer[len(s.buffer)-s.overlap:])
	}
}

func (s *secretPurger) containsSecret(text []byte) bool {
	return slices.ContainsFunc(s.Encodings, func(encoding []byte) bool { return bytes.Contains(text, encoding) })
}

func (s *secretPurger) redactSecrets(text string) string {
	for _, encoding := range s.Encodings {
		text = strings.ReplaceAll(text, string(encoding), "***")
	}
	return text
}

// grantPermissions adds missing owner permissions to path until restore is called. Go's module cache, for example, is read-only.
func grantPermissions(path string, permissions fs.FileMode) (restore func(), err error) {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&permissions == permissions {
		return func() {}, err
	}
	return func() { _ = os.Chmod(path, info.Mode()) }, os.Chmod(path, info.Mode()|permissions)
}
