package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
)

const shortestSecret = 32

// Secrets is the secrets that a gateway generates. One that finds the disk full is kept in memory until there is room.
type Secrets struct {
	dir string
	log *slog.Logger

	mu      sync.Mutex
	unsaved map[string]string
}

// NewSecrets reads nothing yet.
func NewSecrets(dir string, log *slog.Logger) *Secrets {
	return &Secrets{dir: dir, log: log, unsaved: map[string]string{}}
}

// Get returns the secret in a file, and first generates it if there is none.
func (s *Secrets) Get(name string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	secret, err := Read(s.dir, name)
	if errors.Is(err, os.ErrNotExist) {
		return s.generate(name)
	}
	if err == nil && len(secret) < shortestSecret {
		err = fmt.Errorf("%s holds fewer than %d characters; restore it, or delete it to have a new one made",
			filepath.Join(s.dir, name), shortestSecret)
	}
	return secret, err
}

// generate is called with mu held.
func (s *Secrets) generate(name string) (string, error) {
	if secret, ok := s.unsaved[name]; ok {
		return secret, nil
	}
	secret := rand.Text() + rand.Text()
	err := s.save(name, secret)
	if !IsFull(err) {
		return secret, err
	}
	s.unsaved[name] = secret
	s.log.Warn("the disk is full, so a generated secret is only in memory until there is room",
		"file", filepath.Join(s.dir, name))
	return secret, nil
}

func (s *Secrets) save(name, secret string) error {
	if err := Create(s.dir); err != nil {
		return err
	}
	return Write(s.dir, name, secret)
}

// Flush writes the secrets that found the disk full. It replaces no file that has been supplied since.
func (s *Secrets) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, secret := range s.unsaved {
		_, err := Read(s.dir, name)
		if errors.Is(err, os.ErrNotExist) {
			err = s.save(name, secret)
		}
		if err == nil {
			delete(s.unsaved, name)
		}
	}
}
