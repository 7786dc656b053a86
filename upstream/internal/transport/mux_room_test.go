package transport

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/fault"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// withNoRoom runs a test on a stream whose budget is taken until free is called. large needs some of the budget.
func withNoRoom(t *testing.T, test func(t *testing.T, m *mux, large string, free func(), send func(...string))) {
	synctest.Test(t, func(t *testing.T) {
		large := strings.Repeat("x", 300_000)
		limits := wire.Limits{Bytes: 1 << 20, Depth: 32, Budget: new(wire.Budget)}
		limits.Budget.SetLimit(400_000)
		_, _ = wire.ReadAll(strings.NewReader(large), int64(len(large)), limits)
		overdraft, _ := wire.ReadAll(strings.NewReader(large), int64(len(large)), limits)

		m := newMux(limits, func([]byte) {})
		defer m.goroutines.Stop(ErrClosed)
		send := func(lines ...string) {
			synctest.Wait()
			reader := wire.NewLineReader(strings.NewReader(strings.Join(lines, "\n")), m.readerLimits())
			m.goroutines.Go(func(context.Context) {
				for line, err := reader.Next(); line != nil; line, err = reader.Next() {
					m.receive(line, err)
				}
			})
		}
		test(t, m, large, overdraft.Release, send)
	})
}

func await(ctx context.Context, m *mux, id int64) <-chan result {
	done := make(chan result, 1)
	go func() {
		response, err := m.sendAndWait(ctx, newRequest(id), func() error { return nil })
		done <- result{response, err}
	}()
	return done
}

func (r result) outcome() outcome { return outcomeOf(r.response, r.err) }

func TestASharedReaderWaitsForRoomForAsLongAsItsOnlyRequest(t *testing.T) {
	withNoRoom(t, func(t *testing.T, m *mux, large string, free func(), send func(...string)) {
		only := await(t.Context(), m, 1)
		send(responseText(1, large))
		time.AfterFunc(4*time.Minute, free)
		expect(t, "the length of the result", len((<-only).outcome().Result), len(large))
	})
}

func TestASharedReaderDoesNotHoldUpOthersForGood(t *testing.T) {
	withNoRoom(t, func(t *testing.T, m *mux, large string, _ func(), send func(...string)) {
		ctx, cancel := context.WithTimeout(t.Context(), maxSharedStall+time.Second)
		defer cancel()
		first, second := await(ctx, m, 1), await(ctx, m, 2)
		send(responseText(1, large), responseText(2, "small"))
		expect(t, "the response behind", (<-second).outcome(), outcome{Result: "small"})
		expect(t, "the large one had no room", errors.Is((<-first).err, wire.ErrNoRoom), true)
	})
}

func TestATimeoutBehindAStarvedReaderIsTheGatewaysShortage(t *testing.T) {
	withNoRoom(t, func(t *testing.T, m *mux, large string, _ func(), send func(...string)) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		first := await(ctx, m, 1)
		send(responseText(1, large), responseText(2, "small"))
		expect(t, "it had no room", errors.Is((<-first).err, wire.ErrNoRoom), true)

		// Nobody wants the large response any more, so it is skipped.
		ctx, cancel = context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expect(t, "the next request", (<-await(ctx, m, 2)).outcome(), outcome{Result: "small"})

		ctx, cancel = context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		expect(t, "a later timeout", (<-await(ctx, m, 3)).outcome(), outcome{Reason: fault.Unavailable})
	})
}
