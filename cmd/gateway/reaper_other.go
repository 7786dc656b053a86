//go:build !linux

package main

// reapIfInit has nothing to do where the gateway is never process 1.
func reapIfInit() {}
