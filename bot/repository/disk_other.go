//go:build !linux

package repository

import "os"

func allocateSpace(file *os.File, byteCount int64) { _, _ = file.Write(make([]byte, byteCount)) }
