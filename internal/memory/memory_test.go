package memory

import (
	"errors"
	"runtime/debug"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestTheLimitFollowsTheCgroupUnlessGOMEMLIMITIsSet(t *testing.T) {
	defer debug.SetMemoryLimit(Limit())
	failing := func(err error) memlimit.Provider { return func() (uint64, error) { return 0, err } }
	for name, test := range map[string]struct {
		variable string
		cgroup   memlimit.Provider
		want     int64
		fails    bool
	}{
		"a limit":         {cgroup: memlimit.Limit(1000 << 20), want: 900 << 20},
		"GOMEMLIMIT=off":  {variable: "off", cgroup: memlimit.Limit(1000 << 20), want: NoLimit},
		"no limit":        {cgroup: failing(memlimit.ErrNoLimit), want: NoLimit},
		"no cgroup":       {cgroup: failing(memlimit.ErrNoCgroup), want: NoLimit},
		"another system":  {cgroup: failing(memlimit.ErrCgroupsNotSupported), want: NoLimit},
		"an unread limit": {cgroup: failing(errors.New("denied")), want: NoLimit, fails: true},
	} {
		t.Setenv("GOMEMLIMIT", test.variable)
		debug.SetMemoryLimit(NoLimit)
		if err := follow(test.cgroup); (err != nil) != test.fails || Limit() != test.want {
			t.Errorf("%s: the limit is %d, want %d: %v", name, Limit(), test.want, err)
		}
	}
}

func TestTheDefaultBudgetOfEachContainerInTheManual(t *testing.T) {
	for container, want := range map[int64]int64{16: 8, 128: 38, 256: 84, 512: 115, 1024: 230, 4096: 512} {
		if got := DefaultBudget(container<<20*9/10) >> 20; got != want {
			t.Errorf("in %d MiB it is %d MiB, want %d", container, got, want)
		}
	}
}
