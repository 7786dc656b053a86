//go:build !unix

package http1

// HasClient is false where a Client cannot tell that an idle connection was closed.
const HasClient = false

func isQuiet(uintptr) bool { return false }
