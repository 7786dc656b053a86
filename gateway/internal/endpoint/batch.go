package endpoint

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/share"
	"github.com/mcpgateway/mcp-gateway/internal/task"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// shortageInterval is how often a batch looks whether others wait for the room that its answers hold.
const shortageInterval = 50 * time.Millisecond

// batchPart is the answer to one message of a batch. pieces is nil if there is nothing to write.
type batchPart struct {
	answer
	pieces [][]byte
}

// runBatch answers all the items together, unless room runs short. Large answers
// are then sent ahead, since the items that are still running may be waiting for their room.
func (x *exchange) runBatch(items wire.Value) answer {
	count := items.Len()
	room, err := x.reserveForBatch(count)
	if err != nil {
		a := unreadable(err, "")
		x.auditRefusal(a)
		return a
	}
	finished := make(chan batchPart, count)
	var running sync.WaitGroup
	defer running.Wait()
	for item := range items.Children() {
		one := *x
		one.message = wire.NewMessage(item.Raw())
		one.batched = true
		running.Go(func() { finished <- one.runBatchItem() })
	}

	ticker := time.NewTicker(shortageInterval)
	defer ticker.Stop()
	var parts []batchPart
	for count > 0 {
		select {
		case part := <-finished:
			parts = append(parts, part)
			count--
		case <-ticker.C:
		}
		if count > 0 && x.h.Budget.IsShort() {
			parts = slices.DeleteFunc(parts, x.sendAhead)
		}
	}
	all := x.joinBatch(parts)
	all.room = room
	return all
}

// reserveForBatch takes room for the answers before any item runs. An answer of up to
// wire.Unbudgeted bytes pays nothing for itself, and a batch keeps many until its last.
func (x *exchange) reserveForBatch(count int) (*share.Claim, error) {
	bytes := min((count-1)*wire.Unbudgeted, int(x.client.Config().Limits.BufferedBytes)/4)
	if bytes == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(x.ctx, roomTimeout)
	defer cancel()
	room := x.h.Budget.Space().NewClaim(x.client.ShareKey(), share.Request)
	if room.Grow(ctx, share.Need{Bytes: bytes}) != nil {
		room.Release()
		return nil, wire.ErrNoRoom
	}
	room.Complete()
	return room, nil
}

func (x *exchange) runBatchItem() batchPart {
	var a answer
	if err := task.Try(func() { a = x.handle() }); err != nil {
		a = x.fail(err)
	}
	if !a.isMessage() {
		return batchPart{answer: a}
	}
	return batchPart{answer: a, pieces: x.encode(a, nil)}
}

// sendAhead writes and releases a part if it holds room, and reports whether it did.
func (x *exchange) sendAhead(part batchPart) bool {
	if !part.isCharged() || part.pieces == nil {
		return false
	}
	x.out.SendAhead(part.pieces)
	part.release()
	return true
}

// joinBatch returns the answer that holds the parts which were not sent ahead.
func (x *exchange) joinBatch(parts []batchPart) answer {
	var all answer
	var messages [][][]byte
	for _, part := range parts {
		all.parts = append(all.parts, part.answer)
		if part.pieces != nil {
			messages = append(messages, part.pieces)
		}
	}
	all.body = x.out.RestOfBatch(messages)
	if all.body == nil {
		all.status = http.StatusAccepted
	}
	return all
}
