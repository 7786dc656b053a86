package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime/debug"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// This file opens the bbolt file, and finds out whether it is damaged. bbolt itself panics on a bad
// page, faults on a truncated file, and silently undoes the last commit if that one's header is gone.

// damageError says what is wrong with the file.
type damageError struct {
	cause any
	// panicked is set if bbolt may still hold its locks.
	panicked bool
}

func (e *damageError) Error() string { return fmt.Sprint(e.cause) }

func isDamage(err error) bool {
	_, damaged := errors.AsType[*damageError](err)
	return damaged
}

// guard runs work, and turns a panic or a memory fault in it into a damageError.
func guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = &damageError{cause: cause, panicked: true}
		}
	}()
	return work()
}

// boltFile is an open database, with the file under it.
type boltFile struct {
	*bolt.DB
	file *os.File
}

// openBoltFile opens or creates the file. It writes nothing to one that is damaged.
func openBoltFile(path string) (*boltFile, error) {
	err := verifyFile(path)
	isNew := errors.Is(err, os.ErrNotExist)
	if err != nil && !isNew {
		return nil, err
	}
	f, err := openDatabase(path, false)
	if err != nil {
		if isNew && !errors.Is(err, bolterrors.ErrTimeout) {
			_ = os.Remove(path) // or the part that was written would pass for damage
		}
		return nil, err
	}
	if err := guard(f.checkFormat); err != nil {
		_ = f.close(err)
		return nil, err
	}
	return f, nil
}

func openDatabase(path string, readOnly bool) (*boltFile, error) {
	f := new(boltFile)
	options := &bolt.Options{Timeout: lockWait, ReadOnly: readOnly}
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		f.file, err = os.OpenFile(name, flag, mode)
		return f.file, err
	}
	err := guard(func() (err error) {
		f.DB, err = bolt.Open(path, 0o600, options)
		return err
	})
	switch {
	case err == nil:
		return f, nil
	case isDamage(err):
		_ = f.file.Close()
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum),
		errors.Is(err, bolterrors.ErrVersionMismatch):
		err = &damageError{cause: err}
	}
	return nil, err
}

// close releases the file. failure is the last error of its use, or nil.
func (f *boltFile) close(failure error) error {
	if damage, ok := errors.AsType[*damageError](failure); ok && damage.panicked {
		return f.file.Close() // bbolt's Close could wait for ever
	}
	return f.Close()
}

func (f *boltFile) checkFormat() error {
	var found string
	err := f.View(func(tx *bolt.Tx) error {
		if meta := tx.Bucket([]byte(metaBucket)); meta != nil {
			found = string(meta.Get([]byte("format")))
		}
		return nil
	})
	switch {
	case err != nil || found == format:
		return err
	case found != "":
		return laterFormat(found)
	}
	return f.update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
		if err != nil {
			return err
		}
		return meta.Put([]byte("format"), []byte(format))
	})
}

var errCommit = errors.New("the disk did not take a write")

// update is Update, with errCommit in the error if the disk is at fault. bbolt does not always wrap the system's error.
func (f *boltFile) update(work func(*bolt.Tx) error) error {
	if err := checkFreeList(f.file); err != nil {
		return err
	}
	committing := false
	err := f.Update(func(tx *bolt.Tx) error {
		err := work(tx)
		committing = err == nil
		return err
	})
	if err != nil && committing {
		return fmt.Errorf("%w: %w", errCommit, err)
	}
	return err
}

// pageHeader starts each page of bbolt's format 2.
type pageHeader struct {
	ID           uint64
	Flags, Count uint16
	Overflow     uint32
}

// fileHeader is each of the file's first two pages. The one with the higher TxID counts.
type fileHeader struct {
	Page                                  pageHeader
	Magic, Version, PageSize, Flags       uint32
	Root, Sequence, FreeList, Pages, TxID uint64
}

func readAt(file *os.File, offset uint64, into any) error {
	return binary.Read(io.NewSectionReader(file, int64(offset), int64(binary.Size(into))), binary.NativeEndian, into)
}

// readHeader returns the header that counts, if both are there.
func readHeader(file *os.File) (fileHeader, error) {
	const magic = 0xED0CDAED
	var first, second fileHeader
	err := readAt(file, 0, &first)
	if err == nil {
		size := uint64(first.PageSize)
		err = errors.Join(readAt(file, size, &second), readAt(file, 2*size-1, new(byte)))
	}
	switch {
	case errors.Is(err, os.ErrClosed):
		return first, err
	case err != nil || first.Magic != magic || second.Magic != magic:
		return first, &damageError{cause: "one of its two header pages is missing"}
	case second.TxID > first.TxID:
		return second, nil
	}
	return first, nil
}

// checkFreeList checks the one page that a commit takes on trust. Garbage there has bbolt allocate without end.
func checkFreeList(file *os.File) error {
	const freeListFlag = 0x10
	header, err := readHeader(file)
	if err != nil || header.FreeList == math.MaxUint64 { // bbolt's own tools may leave a file with none
		return err
	}
	var page pageHeader
	err = readAt(file, header.FreeList*uint64(header.PageSize), &page)
	if err != nil || page.ID != header.FreeList || page.Flags != freeListFlag || page.ID+uint64(page.Overflow) >= header.Pages {
		return &damageError{cause: "its list of free pages is missing"}
	}
	return nil
}

// verifyFile reads the whole file, through a mapping that it then lets go of.
func verifyFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	if _, err := readHeader(file); err != nil {
		return err
	}
	f, err := openDatabase(path, true)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := checkFreeList(file); err != nil {
		return err
	}
	return guard(func() error {
		return f.View(func(tx *bolt.Tx) error {
			if info.Size() < tx.Size() {
				return &damageError{cause: fmt.Sprintf("it has %d of its %d bytes", info.Size(), tx.Size())}
			}
			return tx.ForEach(verifyBucket)
		})
	})
}

// verifyBucket also finds zeros in the later pages of a long value, which have no header for bbolt to
// check. All long values are text.
func verifyBucket(name []byte, b *bolt.Bucket) error {
	zeros := make([]byte, 512)
	var previous []byte
	return b.ForEach(func(key, stored []byte) error {
		if bytes.Compare(key, previous) <= 0 || bytes.Contains(stored, zeros) {
			return &damageError{cause: fmt.Sprintf("part of the bucket %.40q is overwritten", name)}
		}
		previous = key
		return nil
	})
}
