package store

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
)

// sample is a state file with branch pages, leaves, and one value that takes several pages.
type sample struct {
	content []byte
	// pages has the number of one page of each kind.
	pages map[string]int
}

func newSample(t *testing.T) sample {
	dir, size := t.TempDir(), os.Getpagesize()
	s := must(OpenBolt(dir, unobserved, quiet()))
	defer s.Close()
	must(0, s.update("fill", func(tx *bolt.Tx) error {
		for i := range 100 {
			must(0, put(tx, Sessions, fmt.Sprint(i), bytes.Repeat([]byte("s"), size/8), later()))
		}
		return put(tx, Pins, "up", bytes.Repeat([]byte("p"), 4*size), later())
	}))
	pages := map[string]int{"first header": 0, "second header": 1}
	must(0, s.db.Load().View(func(tx *bolt.Tx) error {
		pages["root"] = int(tx.Cursor().Bucket().Root())
		pages["branch"] = int(tx.Bucket([]byte(Sessions)).Root())
		pages["leaf"] = int(tx.Bucket([]byte(Pins)).Root())
		pages["overflow"] = pages["leaf"] + 2
		for id := range int(tx.Size()) / size {
			if must(tx.Page(id)).Type == "freelist" {
				pages["freelist"] = id
			}
		}
		return nil
	}))
	return sample{must(os.ReadFile(s.path)), pages}
}

// damages returns ways to damage a file, by name.
func (s sample) damages() map[string]func(*os.File) {
	size := os.Getpagesize()
	damages := map[string]func(*os.File){}
	for kind, id := range s.pages {
		damages["zeroed "+kind] = func(f *os.File) { must(f.WriteAt(make([]byte, size), int64(id*size))) }
		if kind != "overflow" {
			damages["garbage in "+kind] = func(f *os.File) {
				must(f.WriteAt(bytes.Repeat([]byte("garbage!"), size/8), int64(id*size)))
			}
		}
	}
	for _, length := range []int{0, 100, size + 100, 3 * size} {
		damages[fmt.Sprint("truncated to ", length)] = func(f *os.File) { must(0, f.Truncate(int64(length))) }
	}
	return damages
}

func TestADamagedFileIsReportedOnceAndLeftAlone(t *testing.T) {
	t.Parallel()
	sample := newSample(t)
	for name, damage := range sample.damages() {
		for _, when := range []string{"at start", "later"} {
			if name == "zeroed overflow" && when == "later" {
				continue // only the value's own reader can tell
			}
			t.Run(name+" "+when, func(t *testing.T) {
				dir := t.TempDir()
				path := filepath.Join(dir, fileName)
				file := must(os.Create(path))
				defer file.Close()
				must(file.Write(sample.content))
				var logged bytes.Buffer
				if when == "at start" {
					damage(file)
				}
				s := must(OpenBolt(dir, unobserved, slog.New(slog.NewTextHandler(&logged, nil))))
				if when == "later" {
					damage(file)
				}
				before := must(os.ReadFile(path))

				sweepErr := s.Sweep()
				s.Recover()
				_, getErr := s.Get(Pins, "up")
				putErr := s.Put(Pins, "up", nil, time.Time{})
				if sweepErr == nil || getErr == nil || putErr == nil || s.Up() {
					t.Errorf("Sweep: %v, Get: %v, Put: %v, Up: %v", sweepErr, getErr, putErr, s.Up())
				}
				must(0, s.Close())
				if log := logged.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, path) || !strings.Contains(log, "backup") {
					t.Errorf("the log is %q", log)
				}
				if !bytes.Equal(must(os.ReadFile(path)), before) {
					t.Error("the file was changed")
				}
			})
		}
	}
}
