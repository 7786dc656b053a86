//go:build unix

package http1

import (
	"errors"
	"syscall"
)

// HasClient is false where a Client cannot tell that an idle connection was closed.
const HasClient = true

// isQuiet reports whether a socket is open and has nothing to be read.
func isQuiet(fd uintptr) bool {
	var one [1]byte
	_, err := syscall.Read(int(fd), one[:])
	return errors.Is(err, syscall.EAGAIN)
}
