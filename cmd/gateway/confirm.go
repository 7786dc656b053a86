package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
)

// needsPerson refuses to act on a token that was merely found, when nobody is at a terminal.
func (r *remote) needsPerson(act string) error {
	if !r.tokenGiven && !isTerminal(os.Stdin) {
		return usageError{errors.New(act + " needs a terminal to confirm it at, or an explicit --token")}
	}
	return nil
}

// confirm shows what is about to be done, and asks at the terminal unless --token has spoken for the person.
func (r *remote) confirm(question, what string) error {
	out := os.Stdout
	if r.asJSON {
		out = os.Stderr
	}
	fmt.Fprint(out, what)
	if r.tokenGiven || !isTerminal(os.Stdin) {
		return nil
	}
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	if answer := strings.ToLower(strings.TrimSpace(line)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}
