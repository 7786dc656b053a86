package task

import (
	"fmt"
	"runtime/debug"
)

// Panic is a panic that Recover has turned into an error.
type Panic struct {
	Value any
	Stack []byte
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v\n%s", p.Value, p.Stack) }

// Recover stores a panic of the function that deferred it in *err. One
// request's bug then fails that request, and not the process.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = &Panic{Value: value, Stack: debug.Stack()}
	}
}

// Try runs f, and returns its panic, if any, as an error.
func Try(f func()) (err error) {
	defer Recover(&err)
	f()
	return nil
}
