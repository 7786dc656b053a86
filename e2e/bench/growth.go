//go:build linux

package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// growth is a kind of input that is measured at a size and at ten times that.
type growth struct {
	name string
	size int
	// arguments returns those of a call, and the blocks that its result must have. It is nil for a list.
	arguments func(size int) (string, int)
}

func repeated(block string) func(int) (string, int) {
	return func(n int) (string, int) { return fmt.Sprintf(`{"block":%s,"times":%d}`, block, n), n }
}

var growths = []growth{
	{
		"KiB in a request", 1024,
		func(n int) (string, int) { return `{"text":"","pad":"` + strings.Repeat("x", n<<10) + `"}`, 1 },
	},
	{"members in its arguments", 20_000, func(n int) (string, int) {
		var members strings.Builder
		for i := range n {
			fmt.Fprintf(&members, `"m%d":%[1]d,`, i)
		}
		return `{` + members.String() + `"text":""}`, 1
	}},
	{"KiB in a result", 1024, repeated(`{"type":"text","text":"` + strings.Repeat("x", 1000) + `"}`)},
	{"links in a result", 10_000, repeated(`{"type":"resource_link","name":"n","uri":"file:///a/file"}`)},
	{"tools in a list", 1000, nil},
}

// grow reports the median time of one request of a size, and the most memory that the gateway has had.
func (a *arena) grow(g growth, size int) error {
	a.conns = 1
	request := `"tools/list","params":{}`
	member := "tools"
	want := size
	if g.arguments == nil {
		a.tools = size
	} else {
		var arguments string
		arguments, want = g.arguments(size)
		request = `"tools/call","params":{"name":"up__echo","arguments":` + arguments + `}`
		member = "content"
	}
	if err := a.enterGateway("gateway", a.work, 0); err != nil {
		return err
	}
	var took []time.Duration
	c := a.contenders[0].callers[0]
	for range a.rounds {
		started := time.Now()
		if _, err := c.post("", `{"jsonrpc":"2.0","id":1,"method":`+request+"}"); err != nil {
			return err
		}
		took = append(took, time.Since(started))
		body := c.response.Bytes()
		if result := wire.Trusted(body[max(0, bytes.IndexByte(body,
			'{')):]).Get("result"); result.Get(member).Len() != want || result.Get("isError").IsTrue() {
			return fmt.Errorf("%s: a wrong reply: %.300s", a.name, body)
		}
	}
	slices.Sort(took)
	fmt.Printf("| %d %s | %.1f | %.0f |\n", size, g.name, took[len(took)/2].Seconds()*1e3, a.contenders[0].memory("VmHWM"))
	return nil
}
