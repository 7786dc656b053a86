package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
)

// requireTerminal refuses to act without a terminal, unless the token was given on the command line.
func (r *remote) requireTerminal(act string) error {
	if !r.tokenGiven && !isTerminal(os.Stdin) {
		return usageError{errors.New(act + " needs a terminal to confirm it at, or an explicit --token")}
	}
	return nil
}

// confirm shows what is about to be done, and asks at the terminal unless --token was given.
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
