package api

import "errors"

// The kinds of error that an operation can end with. Each has its own HTTP status.
var (
	ErrInvalid   = errors.New("invalid")
	ErrNotFound  = errors.New("not found")
	ErrConflict  = errors.New("conflict")
	ErrForbidden = errors.New("forbidden")
	ErrTooMany   = errors.New("too many requests")
)

// NewError returns an error that reads as message, and that errors.Is takes for kind.
func NewError(kind error, message string) error { return &kindError{kind, message} }

type kindError struct {
	kind    error
	message string
}

func (e *kindError) Error() string { return e.message }
func (e *kindError) Unwrap() error { return e.kind }
