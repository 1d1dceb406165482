package repository

import (
	"os"
	"syscall"
)

func allocateSpace(file *os.File, byteCount int64) {
	if syscall.Fallocate(int(file.Fd()), 0, 0, byteCount) != nil {
		_ = file.Truncate(0) // a partial allocation would itself fill the disk
	}
}
