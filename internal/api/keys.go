package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// KeyRequest is the body of POST keys.
type KeyRequest struct {
	// Subject is "" for a key that stands for whoever makes it.
	Subject string   `json:"subject,omitempty"`
	Groups  []string `json:"groups,omitempty"`
	// View, if set, is the only view that the key works at.
	View string `json:"view,omitempty"`
	// Name is a note of what the key is for.
	Name      string   `json:"name,omitempty"`
	ExpiresIn Lifetime `json:"expires_in,omitempty"`
}

// Lifetime is a number of seconds, a number of days such as 30d, or a duration such as 12h.
type Lifetime string

// UnmarshalJSON takes a number too.
func (l *Lifetime) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(l)) != nil {
		*l = Lifetime(data)
	}
	return nil
}

// Duration returns an error unless the lifetime is a second or more.
func (l Lifetime) Duration() (time.Duration, error) {
	text := string(l)
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		if n, err := strconv.ParseUint(days, 10, 32); err == nil {
			text = strconv.FormatUint(24*n, 10) + "h"
		}
	} else if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < time.Second {
		return 0, errors.New("it must be a second or more, written as seconds or like 12h or 30d")
	}
	return d, nil
}

// Key is a managed key, without the key itself.
type Key struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Subject and Groups are as rules know them.
	Subject string   `json:"subject"`
	Source  string   `json:"source"`
	Groups  []string `json:"groups,omitempty"`
	View    string   `json:"view,omitempty"`
	// SelfService is set if the key stands for the caller who made it.
	SelfService bool      `json:"self_service,omitempty"`
	CreatedBy   string    `json:"created_by"`
	CreatedAt   time.Time `json:"created_at"`
	ExpiresAt   time.Time `json:"expires_at"`
	// Problem says why the key does not work at present, if it does not.
	Problem string `json:"problem,omitempty"`
}

// NewKey is the answer to POST keys, and the only place where the key itself appears.
type NewKey struct {
	Key
	Secret string `json:"key"`
}

// Keys is the body of GET keys.
type Keys struct {
	Keys []Key `json:"keys"`
}

// RevokedUser is the answer to POST users/SUBJECT/revoke.
type RevokedUser struct {
	Subject   string    `json:"subject"`
	RevokedAt time.Time `json:"revoked_at"`
	// Keys, Grants and Approvals count the managed keys, standing approvals and open requests that were ended.
	Keys      int `json:"keys"`
	Grants    int `json:"grants"`
	Approvals int `json:"approvals"`
	// ConfigKeys are in the config under the user's name or email address. They work until they are removed there.
	ConfigKeys []ConfigKey `json:"config_keys"`
	// KeysCreated are the ids of keys that the user made for others, as an admin. They work until they are revoked.
	KeysCreated []string `json:"keys_created,omitempty"`
	// Unknown is set if the gateway found no call, key or approval under the name.
	Unknown bool `json:"unknown,omitempty"`
}

// ConfigKey is an entry of auth.api_keys.
type ConfigKey struct {
	// Entry is its place, as in auth.api_keys.0.
	Entry   string `json:"entry"`
	Subject string `json:"subject"`
}

// Summary says what was ended and what was not, for a person.
func (u RevokedUser) Summary() string {
	text := fmt.Sprintf("The tokens and sign-ins that %s has had until now no longer work. "+
		"They can sign in again, unless you disable them at the provider.\n"+
		"Also ended: managed keys: %d, standing approvals: %d, requests for approval: %d.", u.Subject, u.Keys, u.Grants, u.Approvals)
	for _, key := range u.ConfigKeys {
		text += fmt.Sprintf("\nThe config has a key for %s, which still works. If it is theirs, remove %s.", key.Subject, key.Entry)
	}
	if len(u.KeysCreated) > 0 {
		text += "\nThey made keys for others, and have seen them. Those still work: " + strings.Join(u.KeysCreated, ", ")
	}
	if u.Unknown {
		text += "\nNo call, key or approval was found under this name. Check its spelling: 'gateway audit' shows callers' names."
	}
	return text
}
