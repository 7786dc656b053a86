package audit

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// pipeTimeout is how long a write may take where the path is a pipe, whose reader may have stalled.
const pipeTimeout = time.Second

// file is the trail on disk: PATH, then the older PATH.1, PATH.2 and so on.
type file struct {
	path    string
	maxSize int64
	keep    int
	current *os.File // nil after a failure, so that the next write starts afresh
	// torn is set if a pipe has taken half a line.
	torn bool
}

func (f *file) name(age int) string {
	if age == 0 {
		return f.path
	}
	return f.path + "." + strconv.Itoa(age)
}

func (f *file) open() error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	current, err := os.OpenFile(f.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// A crash or a full disk may have left half a line, which must not spoil the next.
	last := []byte{'\n'}
	if info, err := current.Stat(); err == nil && info.Size() > 0 {
		_, _ = current.ReadAt(last, info.Size()-1)
	}
	f.current = current
	if last[0] != '\n' {
		_, err = current.WriteString("\n")
	}
	// A new file's name is on disk only once its directory is. Not every system can sync one.
	if dir, unopened := os.Open(filepath.Dir(f.path)); unopened == nil {
		_, _ = dir.Sync(), dir.Close()
	}
	return err
}

// prepare makes current the file that is at the path now, with room left in it.
func (f *file) prepare() error {
	named, err := os.Stat(f.path)
	if f.current != nil {
		if held, _ := f.current.Stat(); err != nil || !os.SameFile(named, held) {
			_ = f.close() // it was moved or deleted from outside
		}
	}
	if err == nil && named.Mode().IsRegular() && named.Size() >= f.maxSize {
		_ = f.close()
		for age := f.keep; age > 0; age-- {
			if err := os.Rename(f.name(age-1), f.name(age)); err != nil && !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
	}
	if f.current == nil {
		return f.open()
	}
	return nil
}

// write returns how much of lines is written, which is always whole lines.
func (f *file) write(lines []byte, sync bool) (n int, err error) {
	err = f.prepare()
	if err == nil {
		n, err = f.append(lines)
	}
	if err == nil && sync {
		err = f.sync()
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) { // closing a pipe could discard what it holds
		_ = f.close()
	}
	return bytes.LastIndexByte(lines[:n], '\n') + 1, err
}

func (f *file) append(lines []byte) (int, error) {
	_ = f.current.SetWriteDeadline(time.Now().Add(pipeTimeout)) // a regular file takes none
	if f.torn {
		if _, err := f.current.WriteString("\n"); err != nil {
			return 0, err
		}
	}
	n, err := f.current.Write(lines)
	f.torn = errors.Is(err, os.ErrDeadlineExceeded) && n > 0 && lines[n-1] != '\n'
	return n, err
}

// sync passes over a pipe or a terminal, which has no disk to reach.
func (f *file) sync() error {
	if info, err := f.current.Stat(); err == nil && !info.Mode().IsRegular() {
		return nil
	}
	return f.current.Sync()
}

func (f *file) close() error {
	if f.current == nil {
		return nil
	}
	err := errors.Join(f.sync(), f.current.Close())
	f.current = nil
	return err
}

// openAll opens the files, newest first, so that a rotation cannot move them under a reader.
func (f *file) openAll() (files []*os.File) {
	for age := range f.keep + 1 {
		if info, err := os.Stat(f.name(age)); err == nil && info.Mode().IsRegular() {
			if opened, err := os.Open(f.name(age)); err == nil {
				files = append(files, opened)
			}
		}
	}
	return files
}
