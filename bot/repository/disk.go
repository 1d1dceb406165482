package repository

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

const (
	reservedBytes = 64 << 20 // enough to capture and push a checkpoint
	minFreeBytes  = 4 << 20
)

// ErrDiskFull means that the file system of the temporary directory has no space left.
var ErrDiskFull = errors.New("the disk is full")

func (h *Handle) getReservePath() string { return filepath.Join(h.workDir, "reserved-space") }

// ReserveDiskSpace allocates the space that CheckDiskSpace releases. It does nothing where the file system cannot.
func (h *Handle) ReserveDiskSpace() {
	if file, err := os.Create(h.getReservePath()); err == nil {
		allocateSpace(file, reservedBytes)
		file.Close()
	}
}

// CheckDiskSpace returns ErrDiskFull if the disk is full, and then releases the reserved space so that the work
// can be saved. Call it only while no command runs in the sandbox, because a command would use that space.
func (h *Handle) CheckDiskSpace() error {
	var stats syscall.Statfs_t
	if syscall.Statfs(h.workDir, &stats) != nil || stats.Blocks == 0 || stats.Bavail*uint64(stats.Bsize) >= minFreeBytes {
		return nil //nolint:nilerr // a file system that reports no size is not known to be full
	}
	os.Remove(h.getReservePath())
	return fmt.Errorf("%w at %s. Use a runner with more disk space, or make the build write less", ErrDiskFull, filepath.Dir(h.workDir))
}
