package identity

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// KeyPrefix starts every managed key.
const KeyPrefix = "mcpgw_key_"

// KeyQualifier starts a managed key's subject beside an issuer that has no name, whose users could have any other.
const KeyQualifier = APIKey + "/"

// maxKeyName bounds a managed key's subject, and each of its other names, in bytes.
const maxKeyName = 256

// CheckKeyName returns an error unless text can go in a rule, a header and a table as it is.
func CheckKeyName(text string) error {
	isUnprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	if text == "" || len(text) > maxKeyName || text != strings.TrimSpace(text) ||
		!utf8.ValidString(text) || strings.ContainsFunc(text, isUnprintable) {
		return fmt.Errorf("it must be 1 to %d bytes of printable text, with no space at either end", maxKeyName)
	}
	return nil
}

// CheckKeySubject returns an error if a managed key with this subject could pass
// for another source's caller. issuers holds each issuer's name, which may be "".
func CheckKeySubject(subject string, issuers []string) error {
	if err := CheckKeyName(subject); err != nil {
		return err
	}
	qualifier, _, qualified := strings.Cut(subject, "/")
	switch {
	case subject == Gateway || subject == Anonymous:
		return errors.New("it is reserved")
	case subject == "*" || strings.HasPrefix(subject, "user:") || strings.HasPrefix(subject, "group:"):
		return errors.New("that is how rules name callers; give the name alone, as in ci")
	case slices.Contains(issuers, "") && !strings.HasPrefix(subject, KeyQualifier):
		return errors.New("it could pass for a user of the issuer, which has no name; write " + KeyQualifier + subject)
	case qualified && slices.Contains(issuers, qualifier):
		return errors.New("it would pass for a user of the issuer " + qualifier + ", who can make their own key under self_service")
	}
	return nil
}
