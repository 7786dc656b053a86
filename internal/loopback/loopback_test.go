package loopback

import "testing"

func TestOnlyLocalhostAndLoopbackAddressesCount(t *testing.T) {
	for host, want := range map[string]bool{
		"localhost": true, "LocalHost": true, "127.0.0.1": true, "127.8.9.1": true, "::1": true, "::ffff:127.0.0.1": true,

		"": false, "0.0.0.0": false, "::": false, "192.0.2.1": false, "localhost.example": false,
		"127.0.0.1.example": false, "localhost:80": false, "[::1]": false,
	} {
		if got := IsHost(host); got != want {
			t.Errorf("IsHost(%q) = %t, want %t", host, got, want)
		}
	}
}
