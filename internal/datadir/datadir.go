// Package datadir keeps the small files beside the store: the secrets that the
// gateway generates, and the address by which commands find a running one.
//
// Each file is one line of text, so that an operator can read it or supply it.
package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// The files.
const (
	AdminToken = "admin_token"
	SecretKey  = "secret_key"
	URL        = "url"
)

// Create makes the directory, for its owner alone.
func Create(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cannot create data_dir: %w", err)
	}
	return nil
}

// Read returns a file's line.
func Read(dir, name string) (string, error) {
	text, err := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text)), err
}

// Write replaces a file in one step, so that a crash never leaves half of it.
func Write(dir, name, line string) error {
	file, err := os.CreateTemp(dir, name+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(line + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(dir, name))
}
