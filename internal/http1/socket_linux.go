//go:build !race

package http1

import (
	"syscall"
	"unsafe"
)

// writeNow does not tell Go's scheduler, which would take a write that has lost the
// processor for one that blocks, and start another thread. This socket never blocks.
func writeNow(fd uintptr, p []byte) int {
	n, _, errno := syscall.RawSyscall(syscall.SYS_WRITE, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0
	}
	return int(n)
}
