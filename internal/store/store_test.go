package store

import (
	"errors"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
)

func open(t *testing.T, dir string) *Bolt {
	t.Helper()
	s, err := OpenBolt(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestValuesLastUntilTheyExpire(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	if err := errors.Join(
		s.Put(Catalogs, "live", []byte("v"), time.Now().Add(time.Hour)),
		s.Put(Catalogs, "expired", []byte("v"), time.Now().Add(-time.Hour)),
		s.Close(),
	); err != nil {
		t.Fatal(err)
	}
	s = open(t, dir)
	if value, _ := s.Get(Catalogs, "expired"); value != nil {
		t.Error("an expired value was returned")
	}
	if err := s.Sweep(); err != nil {
		t.Fatal(err)
	}
	if value, err := s.Get(Catalogs, "live"); string(value) != "v" {
		t.Errorf("got %q, %v", value, err)
	}
	_ = s.db.View(func(tx *bolt.Tx) error {
		if n := tx.Bucket([]byte(Catalogs)).Stats().KeyN; n != 1 {
			t.Errorf("%d keys after the sweep", n)
		}
		return nil
	})
}

func TestAStoreInUseOrOfALaterFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	if _, err := OpenBolt(dir); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second Open: %v", err)
	}
	err := s.db.Update(func(tx *bolt.Tx) error { return tx.Bucket([]byte(metaBucket)).Put([]byte("format"), []byte("2")) })
	if err := errors.Join(err, s.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenBolt(dir); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a later format: %v", err)
	}
}
