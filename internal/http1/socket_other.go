//go:build !linux || race

package http1

// writeNow leaves all to the ordinary write, by which the race detector orders a writer before its reader.
func writeNow(uintptr, []byte) int { return 0 }
