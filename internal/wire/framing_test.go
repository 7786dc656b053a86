package wire

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/mcpgateway/mcp-gateway/internal/share"
	"time"
)

func readEvents(source io.Reader) (events []string, r *EventReader) {
	r = NewEventReader(source, Limits{Bytes: 1 << 20})
	defer r.Release()
	for {
		event, err := r.Next()
		if err != nil {
			return events, r
		}
		events = append(events, event.Name+"|"+string(event.Data.B))
		event.Data.Release()
	}
}

func TestEventsAreReadHoweverTheyAreWritten(t *testing.T) {
	const stream = "\uFEFFid: 1\ndata:\n\n: comment\nretry: 250\n\nevent: message\ndata: {\ndata:  \"a\":1}\n\n" +
		"event:endpoint\nid: 2\ndata:/x\n\nid: 3\ndata: cut short"
	want := []string{"|{\n \"a\":1}", "endpoint|/x"}
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		text := strings.ReplaceAll(stream, "\n", ending)
		for _, source := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			got, r := readEvents(source)
			if !slices.Equal(got, want) || r.LastID != "2" || r.Retry != 250*time.Millisecond {
				t.Errorf("ending %q: events %q, id %q, retry %v", ending, got, r.LastID, r.Retry)
			}
		}
	}
}

func TestAMessageCannotLeaveItsEvent(t *testing.T) {
	got, _ := readEvents(strings.NewReader(string(AppendEvent(nil, []byte("{\"a\":\"x\n\ndata: y\r\r\"}")))))
	if want := []string{`|{"a":"x  data: y  "}`}; !slices.Equal(got, want) {
		t.Errorf("read %q", got)
	}
}

func TestAnOversizedLineIsSkippedAndItsIDSalvaged(t *testing.T) {
	big := strings.Repeat("x", 200_000)
	r := NewLineReader(strings.NewReader(
		`{"jsonrpc":"2.0","id":1,"result":{"id":9,"a":"`+big+`"}}`+"\n"+
			`{"result":{"a":"`+big+`","id":9},"jsonrpc":"2.0","id":2}`+"\r\nlast"), Limits{Bytes: 100_000})
	for _, want := range []int64{1, 2} {
		line, err := r.Next()
		if id, _ := SalvageID(line.B); !errors.Is(err, ErrTooLarge) || id != want {
			t.Errorf("id %d, %v; want id %d", id, err, want)
		}
	}
	if line, err := r.Next(); err != nil || string(line.B) != "last" {
		t.Errorf("after the oversized lines: %v", err)
	}
	if _, ok := SalvageID([]byte(`{"jsonrpc":"2.0","id":1,"method":"ping`)); ok {
		t.Error("a request was taken for a response")
	}
}

func TestReadingKeepsToSizeAndBudget(t *testing.T) {
	budget := new(Budget)
	budget.SetLimit(300_000)
	limits := Limits{Bytes: 200_000, Budget: budget}
	read := func(size int) (*Buffer, error) {
		return ReadAll(strings.NewReader(strings.Repeat("x", size)), -1, limits)
	}
	if _, err := read(200_001); !errors.Is(err, ErrTooLarge) {
		t.Errorf("past the size: %v", err)
	}
	held, err := read(200_000)
	if err != nil || len(held.B) != 200_000 {
		t.Fatalf("at the size: %v", err)
	}
	overdrawn, err := read(200_000)
	if err != nil {
		t.Fatalf("the one message that may go past the budget: %v", err)
	}
	if _, err := read(200_000); !errors.Is(err, ErrNoRoom) {
		t.Errorf("past the budget: %v", err)
	}
	if _, err := read(1000); err != nil {
		t.Errorf("a small message was refused: %v", err)
	}
	overdrawn.Release()
	if held.Release(); budget.Used() != 0 {
		t.Errorf("%d bytes are still charged", budget.Used())
	}
}

func TestCheckAcceptsOnlyUnambiguousJSONRPC(t *testing.T) {
	for text, ok := range map[string]bool{
		`{"jsonrpc":"2.0","id":1,"method":"m"}`:             true,
		`{"jsonrpc":"2.0","method":"m"}`:                    true,
		`{"jsonrpc":"2.0","id":null,"error":{}}`:            true,
		`{"jsonrpc":"2.0","id":1,"result":{},"error":null}`: true,
		`{"jsonrpc":"2.0","id":1,"result":{},"id":2}`:       false,
		`{"jsonrpc":"2.0","id":1,"result":{},"Method":"m"}`: false,
		`{"jsonrpc":"2.0","id":1,"result":{},"method":"m"}`: false,
		`{"jsonrpc":"2.0","id":null,"method":"m"}`:          false,
		`{"jsonrpc":"1.0","id":1,"method":"m"}`:             false,
		`{"jsonrpc":"2.0","id":1,"method":5,"result":{}}`:   false,
		`{"jsonrpc":"2.0","id":1}`:                          false,
		`[{"jsonrpc":"2.0","id":1,"method":"in-an-array"}]`: false,
	} {
		if err := NewMessage([]byte(text)).Check(); (err == nil) != ok {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// FuzzEvents holds the reader to a plain reading of the standard, however the bytes arrive.
func FuzzEvents(f *testing.F) {
	f.Add("\uFEFFdata: a\r\ndata:b\r\r: c\nevent: e\nid: 1\ndata\ndata: {}\n\ndata: cut")
	f.Fuzz(func(t *testing.T, text string) {
		var want, data []string
		name, lines := "", regexp.MustCompile("\r\n|\r|\n").Split(strings.TrimPrefix(text, "\uFEFF"), -1)
		for _, line := range lines[:len(lines)-1] {
			switch field, value, _ := strings.Cut(line, ":"); {
			case line == "":
				if joined := strings.Join(data, "\n"); strings.TrimSpace(joined) != "" {
					want = append(want, cmp.Or(name, "message")+"="+joined)
				}
				name, data = "", nil
			case field == "data":
				data = append(data, strings.TrimPrefix(value, " "))
			case field == "event":
				name = strings.TrimPrefix(value, " ")
			}
		}
		for _, source := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			var got []string
			events := NewEventReader(source, Limits{Bytes: 2*len(text) + 8})
			for event, err := events.Next(); err == nil; event, err = events.Next() {
				got = append(got, cmp.Or(event.Name, "message")+"="+string(event.Data.B))
				event.Data.Release()
			}
			if events.Release(); !slices.Equal(got, want) {
				t.Fatalf("%q: got %q, want %q", text, got, want)
			}
		}
	})
}

func TestAnIndexIsChargedAndAnAnnouncedSizeIsNot(t *testing.T) {
	limits := Limits{Bytes: 1 << 24, Budget: new(Budget), Payer: Payer{Direction: share.Request}}
	limits.Budget.SetLimit(1 << 20)
	for text, want := range map[string]error{`"` + strings.Repeat("x", 60_000) + `"`: nil, "[" + strings.Repeat("0,", 30_000) + "0]": ErrNeverRoom} {
		buffer, err := ReadAll(strings.NewReader(`{"params":{"arguments":`+text+`}}`), 1<<24, limits)
		if err != nil || limits.Budget.Used() != 0 {
			t.Fatalf("a short body that claims to be long: %v, and %d bytes charged", err, limits.Budget.Used())
		}
		if _, err := ParseMessage(buffer, Strict, 10); !errors.Is(err, want) {
			t.Errorf("%.10s: %v, want %v", text, err, want)
		}
		if buffer.Release(); limits.Budget.Used() != 0 {
			t.Errorf("%d bytes are still charged", limits.Budget.Used())
		}
	}
}

func TestAnOversizedEventThatIsCutOffIsStillTooLarge(t *testing.T) {
	events := NewEventReader(strings.NewReader("data: "+strings.Repeat("x", 1000)), Limits{Bytes: 500})
	if _, err := events.Next(); !errors.Is(err, ErrTooLarge) {
		t.Error(err)
	}
}
