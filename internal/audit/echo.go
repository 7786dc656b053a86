package audit

import (
	"context"
	"io"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/spool"
)

// This file copies the trail to stdout. The file is the record, so nothing waits for the copy.

// maxEchoQueued bounds the lines that wait for a stdout that has stalled.
const maxEchoQueued = 8 << 20

func newEcho(stdout io.Writer) *spool.Writer {
	return spool.New(stdout, spool.Options{Limit: maxEchoQueued, Piece: 32 << 10, Gap: func(lines int) []byte {
		return (&Line{Time: time.Now(), Event: Gap, Count: lines}).appendTo(nil)
	}})
}

// EchoDropped counts the lines that are in the file, and that stdout did not take.
func (t *Trail) EchoDropped() int64 {
	if t.echo == nil {
		return 0
	}
	return t.echo.Dropped()
}

// checkEcho counts a failure each time that it finds stdout stalled or closed.
func (t *Trail) checkEcho() {
	if t.echo == nil {
		return
	}
	err := t.echo.Err()
	if err == nil {
		if t.echoOutages.Worked() {
			t.log.Info("stdout takes the audit trail again")
		}
		return
	}
	t.Failures.Add(1)
	if t.echoOutages.Failed("") {
		t.log.Error("cannot write the audit trail to stdout; the file goes on", "file", t.file.path, "cause", err)
	}
}

func (t *Trail) awaitEcho() {
	if t.echo != nil && !t.echo.Flush(context.Background(), copyWait) {
		t.log.Error("stdout has not taken the last audit lines; they are in the file", "file", t.file.path)
	}
}
