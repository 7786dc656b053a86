package datadir

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

// roomNeeded is enough for some writes of the store, so that a disk with one free block still counts as full.
const roomNeeded = 256 << 10

// IsFull reports whether an error comes of a full disk, a quota or a limit on the size of files.
func IsFull(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	if runtime.GOOS == "windows" {
		const errorHandleDiskFull, errorDiskFull = 39, 112
		return errno == errorHandleDiskFull || errno == errorDiskFull
	}
	return errno == syscall.ENOSPC || errno == syscall.EDQUOT || errno == syscall.EFBIG
}

// CheckRoom tries a write in the directory, and leaves nothing behind.
func CheckRoom(dir string) error {
	file, err := os.CreateTemp(dir, "room.*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(make([]byte, roomNeeded))
	return errors.Join(err, file.Close())
}
