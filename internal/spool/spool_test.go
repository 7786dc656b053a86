package spool

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStalledOutputGetsWhatHadRoomAndThenAGapLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, out := io.Pipe()
		w := New(out, Options{Limit: 6, Piece: 1, Gap: func(n int) []byte { return fmt.Appendf(nil, "%d lost\n", n) }})
		fmt.Fprintln(w, 0)
		if w.Flush(t.Context(), 2*stallTime) || !errors.Is(w.Err(), ErrStalled) {
			t.Errorf("with no reader: %v", w.Err())
		}
		for i := 1; i < 9; i++ {
			fmt.Fprintln(w, i)
		}
		go func() {
			w.Flush(t.Context(), time.Hour)
			out.Close()
		}()
		got, _ := io.ReadAll(reader)
		if string(got) != "0\n1\n2\n3\n5 lost\n" || w.Dropped() != 5 || w.Err() != nil {
			t.Errorf("got %q, with %d dropped: %v", got, w.Dropped(), w.Err())
		}

		fmt.Fprintln(w, "late")
		if !w.Flush(t.Context(), time.Hour) || !errors.Is(w.Err(), io.ErrClosedPipe) || w.Dropped() != 6 {
			t.Errorf("once the output is closed, %d are dropped: %v", w.Dropped(), w.Err())
		}
	})
}
