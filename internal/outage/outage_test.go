package outage

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFailureThatComesAndGoesIsLoggedAsOneOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tracker Tracker
		var logged []string
		step := func(cause string) {
			time.Sleep(time.Second)
			if cause == "" && tracker.Worked() {
				logged = append(logged, "back")
			}
			if cause != "" && tracker.Failed(cause) {
				logged = append(logged, cause)
			}
		}
		for range 100 {
			step("")
			step("refused")
		}
		step("password")
		for range 100 {
			step("")
		}
		step("refused")
		step("")
		want := []string{"refused", "back", "refused", "password", "back", "refused", "back"}
		if !slices.Equal(logged, want) {
			t.Errorf("logged %q, want %q", logged, want)
		}
	})
}
