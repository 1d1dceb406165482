package sandbox

import "golang.org/x/sys/unix"

// SetNonDumpable prevents other processes of the same user from reading this process's environment and memory.
func SetNonDumpable() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
