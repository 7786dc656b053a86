package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
	"weak"

	"github.com/mcpgateway/mcp-gateway/internal/share"
)

func limitsWithin(ctx context.Context, budget int64) Limits {
	limits := Limits{Bytes: 8 << 20, Budget: new(Budget), Payer: Payer{Caller: "a", Context: ctx}}
	limits.Budget.SetLimit(budget)
	return limits
}

// numbered returns text in which no part can stand in for another.
func numbered(size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprint(&text, i, " ")
	}
	return text.String()[:size]
}

// readers are the ways in which a message arrives.
func readers() map[string]func(string, Limits) (*Buffer, error) {
	return map[string]func(string, Limits) (*Buffer, error){
		"known length": func(text string, limits Limits) (*Buffer, error) {
			return ReadAll(strings.NewReader(text), int64(len(text)), limits)
		},
		"unknown length": func(text string, limits Limits) (*Buffer, error) {
			return ReadAll(iotest.HalfReader(strings.NewReader(text)), -1, limits)
		},
		"line": func(text string, limits Limits) (*Buffer, error) {
			return NewLineReader(strings.NewReader(text+"\nnext\n"), limits).Next()
		},
		"last line": func(text string, limits Limits) (*Buffer, error) {
			return NewLineReader(strings.NewReader(text), limits).Next()
		},
		"event": func(text string, limits Limits) (*Buffer, error) {
			event, err := NewEventReader(strings.NewReader("data: "+text+"\nid: 1\n\n"), limits).Next()
			return event.Data, err
		},
	}
}

func TestMessagesOfEverySizeArriveWholeAndAreChargedAboutTheirSize(t *testing.T) {
	long := numbered(1_100_000)
	for name, read := range readers() {
		for _, size := range []int{1, 4096, Unbudgeted - 6, Unbudgeted, Unbudgeted + 1, Unbudgeted + segmentSize, len(long)} {
			limits := limitsWithin(t.Context(), 8<<20)
			b, err := read(long[:size], limits)
			if err != nil || string(b.B) != long[:size] {
				t.Fatalf("%s, %d bytes: wrong text, or %v", name, size, err)
			}
			if used := int(limits.Budget.Used()); size == len(long) && (used < cap(b.B) || used > size*5/4) {
				t.Errorf("%s: %d are charged for %d bytes in a buffer of %d", name, used, size, cap(b.B))
			}
			b.Release()
			if used := limits.Budget.Used(); used != 0 {
				t.Errorf("%s, %d bytes: %d are still charged", name, size, used)
			}
		}
	}
}

func TestAnEventOfManyLinesArrivesWhole(t *testing.T) {
	want := strings.ReplaceAll(numbered(400_000), " ", "\n") + "."
	b, err := readers()["event"](strings.ReplaceAll(want, "\n", "\ndata:"), limitsWithin(t.Context(), 8<<20))
	if err != nil || string(b.B) != want {
		t.Errorf("wrong text, or %v", err)
	}
}

func TestABodyOfKnownLengthIsAllocatedOnce(t *testing.T) {
	const size = 5 << 20
	body := bytes.NewReader(make([]byte, size))
	var before, after runtime.MemStats
	runtime.GC() // which empties the pool
	runtime.ReadMemStats(&before)
	if _, err := ReadAll(body, size, limitsWithin(t.Context(), 8<<20)); err != nil {
		t.Fatal(err)
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size*5/4 {
		t.Errorf("%d bytes were allocated for %d", allocated, size)
	}
}

func TestAnIdleLargeBufferDoesNotOutliveACollection(t *testing.T) {
	b := NewBuffer(1 << 20)
	idle := weak.Make(b)
	b.Release()
	runtime.GC()
	if idle.Value() != nil {
		t.Error("it is still held")
	}
}

func TestAMessageWaitsForRoomUntilItsContextEnds(t *testing.T) {
	text := numbered(300_000)
	for name, read := range readers() {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			limits := limitsWithin(ctx, 400_000)
			first, _ := readers()["known length"](text, limits)
			second, _ := readers()["known length"](text, limits)
			time.AfterFunc(30*time.Second, second.Release)
			third, err := read(text, limits)
			if err != nil || string(third.B) != text {
				t.Fatalf("%s, when room came in time: %v", name, err)
			}
			fourth, err := read(text, limits)
			if !errors.Is(err, ErrNoRoom) || ctx.Err() == nil {
				t.Errorf("%s, when none came: %v", name, err)
			}
			first.Release()
			third.Release()
			if used := limits.Budget.Used(); used != 0 {
				t.Errorf("%s: %d are charged for what was refused", name, used)
			}
			fourth.Release()
		})
	}
}

func TestALineThatCanNeverFitKeepsItsEnds(t *testing.T) {
	text := numbered(900_000)
	line, err := readers()["line"](text, limitsWithin(t.Context(), 400_000))
	if want := text[:sampleSize] + text[len(text)-sampleSize:]; !errors.Is(err, ErrNeverRoom) || string(line.B) != want {
		t.Errorf("%v: %.400q", err, line.B)
	}
}

type pipeSource struct{ *io.PipeReader }

func (s pipeSource) Cancel(cause error) { s.CloseWithError(cause) }

func TestAPeerWhoAnnouncesALengthAndStopsLosesItsRoom(t *testing.T) {
	for _, direction := range []share.Direction{share.Reply, share.Request} {
		synctest.Test(t, func(t *testing.T) {
			limits := limitsWithin(t.Context(), 2<<20)
			failures := make(chan error, 2)
			for i, size := range []int64{800_000, 1_000_000} { // the second takes the overdraft, if it is a request
				r, w := io.Pipe()
				defer w.Close()
				go func() { _, _ = w.Write(make([]byte, 100_000)) }()
				payer := Payer{Caller: fmt.Sprint(i), Direction: direction, Context: t.Context(), Source: pipeSource{r}}
				if direction == share.Reply {
					size *= 2
				}
				go func() {
					_, err := ReadAll(r, size, limits.PaidBy(payer))
					failures <- err
				}()
				synctest.Wait()
			}
			ctx, cancel := context.WithTimeout(t.Context(), 11*time.Second)
			defer cancel()
			other := limits.PaidBy(Payer{Caller: "other", Direction: direction, Context: ctx})
			if _, err := readers()["known length"](strings.Repeat("x", 700_000), other); err != nil {
				t.Fatalf("another caller's message: %v", err)
			}
			if err := <-failures; !errors.Is(err, ErrEvicted) || !errors.Is(err, ErrNoRoom) {
				t.Errorf("the stalled message: %v", err)
			}
		})
	}
}

func TestALongCommentDoesNotKeepRoomOnAnIdleStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := limitsWithin(t.Context(), 1<<20)
		r, w := io.Pipe()
		defer w.Close()
		go func() { _, _ = NewEventReader(r, limits).Next() }()
		fmt.Fprintf(w, ": %s\n\n", strings.Repeat("x", 200_000))
		synctest.Wait()
		if used := limits.Budget.Used(); used != 0 {
			t.Errorf("%d bytes are charged", used)
		}
	})
}

func TestCopiesOfAMessageKeepItsCharge(t *testing.T) {
	limits := limitsWithin(t.Context(), 1<<20)
	buffer, _ := readers()["known length"](`[{"a":"`+strings.Repeat("x", 200_000)+`"}]`, limits)
	m, _ := ParseMessage(buffer, Structural, 10)
	releases := []func(){m.Release, m.KeepCharge()}
	for item := range m.Root.Children() {
		releases = append(releases, m.CopyItem(item).Release)
	}
	for i, release := range releases {
		if limits.Budget.Used() < 200_000 {
			t.Errorf("the charge has gone after %d of 3 releases", i)
		}
		release()
	}
	if used := limits.Budget.Used(); used != 0 {
		t.Errorf("%d bytes are still charged", used)
	}
}

func TestPiecesAreTheSplicedTextWithoutACopyOfWhatIsLong(t *testing.T) {
	items := strings.Repeat(` {"uri" : "a"} ,`, 10_000)
	text := []byte(`{"id":1, "result":{"content":[` + items + `{"text":"` + numbered(100_000) + `"}]}}`)
	m := NewMessage(text)
	m.ID.Replace([]byte(`"other"`))
	for item := range m.Result.Get("content").Children() {
		item.Set("added", []byte("true"))
	}
	pieces := m.Root.Pieces(nil)
	if !bytes.Equal(bytes.Join(pieces, nil), m.Root.Copy()) {
		t.Error("the pieces differ from the copy")
	}
	text[len(text)-100] = '#'
	if !bytes.Contains(bytes.Join(pieces, nil), []byte("#")) {
		t.Error("the long text was copied")
	}
}
