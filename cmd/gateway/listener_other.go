//go:build !linux

package main

import "net"

// ignoreNewConnections needs Linux's socket filters.
func ignoreNewConnections(net.Listener) {}
