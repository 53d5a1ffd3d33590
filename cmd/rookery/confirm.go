package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// confirmFlags belong to a command that shows what it would do before it does it.
type confirmFlags struct{ yes, dryRun bool }

func (f *confirmFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.yes, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only show what would be done")
	cmd.MarkFlagsMutuallyExclusive("yes", "dry-run")
}

// ask reports whether to go on. Only a dry run stops without an error.
func (f *confirmFlags) ask(cmd *cobra.Command) (bool, error) {
	switch {
	case f.yes || f.dryRun:
		return f.yes, nil
	case !isTerminal(cmd.InOrStdin()):
		return false, errors.New("nothing was changed: there is no terminal to ask on, so add --yes to go on")
	}
	fmt.Fprint(cmd.ErrOrStderr(), "Type yes to go on: ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // A failed read is no yes.
		answers <- strings.TrimSpace(answer)
	}()
	select {
	case answer := <-answers:
		if strings.EqualFold(answer, "yes") {
			return true, nil
		}
	case <-cmd.Context().Done():
	}
	return false, errors.New("nothing was changed")
}
