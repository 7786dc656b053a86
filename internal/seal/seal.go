// Package seal turns state into tokens that a client carries but can neither
// read nor alter, so the gateway need not remember it.
//
// A token is base64url of: format (1 byte), nonce (24), then XChaCha20-Poly1305
// of an expiry (8 bytes, Unix milliseconds) and the payload. The nonce is long
// enough to be random for any number of tokens under one key.
package seal

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/chacha20poly1305"
)

const (
	format     = 1
	headerSize = 1 + chacha20poly1305.NonceSizeX
	expirySize = 8
)

// Why a token does not open.
var (
	ErrInvalid = errors.New("it was altered, or was issued to another caller or for another request")
	ErrExpired = errors.New("it has expired")
)

// Sealer seals with its first key and opens with any.
type Sealer struct{ keys []cipher.AEAD }

// New derives a key from each secret.
func New(secrets []string) (*Sealer, error) {
	if len(secrets) == 0 {
		return nil, errors.New("no secret key to seal with")
	}
	s := new(Sealer)
	for _, secret := range secrets {
		key, err := hkdf.Key(sha256.New, []byte(secret), nil, "mcp-gateway seal 1", chacha20poly1305.KeySize)
		if err != nil {
			return nil, fmt.Errorf("deriving a sealing key: %w", err)
		}
		aead, err := chacha20poly1305.NewX(key)
		if err != nil {
			return nil, fmt.Errorf("deriving a sealing key: %w", err)
		}
		s.keys = append(s.keys, aead)
	}
	return s, nil
}

// Seal returns a token that opens until expiry, and only with the same binding:
// its purpose, its caller, and whatever else it must not be moved away from.
func (s *Sealer) Seal(payload []byte, expiry time.Time, binding ...string) string {
	plain := append(binary.BigEndian.AppendUint64(nil, uint64(expiry.UnixMilli())), payload...)
	token := make([]byte, headerSize, headerSize+len(plain)+chacha20poly1305.Overhead)
	token[0] = format
	_, _ = rand.Read(token[1:]) // documented never to fail
	return base64.RawURLEncoding.EncodeToString(s.keys[0].Seal(token, token[1:], plain, associated(binding)))
}

// Open returns a token's payload and expiry.
func (s *Sealer) Open(token string, binding ...string) ([]byte, time.Time, error) {
	raw, err := base64.RawURLEncoding.Strict().DecodeString(token)
	// The decoder skips line breaks, which would give one token many spellings.
	if err != nil || len(raw) < headerSize || raw[0] != format || strings.ContainsAny(token, "\r\n") {
		return nil, time.Time{}, ErrInvalid
	}
	bound := associated(binding)
	for _, key := range s.keys {
		plain, err := key.Open(nil, raw[1:headerSize], raw[headerSize:], bound)
		if err != nil || len(plain) < expirySize {
			continue
		}
		expiry := time.UnixMilli(int64(binary.BigEndian.Uint64(plain)))
		if time.Now().After(expiry) {
			return nil, expiry, ErrExpired
		}
		return plain[expirySize:], expiry, nil
	}
	return nil, time.Time{}, ErrInvalid
}

// Reseal returns a token sealed with the first key, if it opens only with another.
func (s *Sealer) Reseal(token string, binding ...string) (string, time.Time, bool) {
	payload, expiry, err := s.Open(token, binding...)
	if _, _, firstErr := (&Sealer{s.keys[:1]}).Open(token, binding...); err != nil || firstErr == nil {
		return "", expiry, false
	}
	return s.Seal(payload, expiry, binding...), expiry, true
}

func associated(binding []string) []byte {
	out := append(make([]byte, 0, 64), format)
	for _, part := range binding {
		out = append(binary.AppendUvarint(out, uint64(len(part))), part...)
	}
	return out
}
