//go:build linux

package audit

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestAPathThatIsAStalledPipeFailsACommitAndLosesNoLine(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "audit.jsonl")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	trail := open(t, dir, 1<<30)
	const lines = 2000
	for i := range lines {
		trail.Add(&Line{Event: Call, Detail: strings.Repeat("x", maxText), Count: i})
	}
	if trail.Commit(&Line{Event: Send}) == nil || trail.Failures.Load() == 0 {
		t.Errorf("a line was committed to a full pipe, with %d failures", trail.Failures.Load())
	}
	pipe, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	for next, scanner := 0, bufio.NewScanner(pipe); next < lines && scanner.Scan(); {
		var l Line
		if json.Unmarshal(scanner.Bytes(), &l) != nil {
			continue // half a line
		}
		if l.Count != next {
			t.Fatalf("line %d came in place of %d", l.Count, next)
		}
		next++
	}
}
