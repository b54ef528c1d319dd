package main

import (
	"fmt"
	"iter"

	"github.com/spf13/cobra"
)

// tableRows is how much of a list a person is shown unasked. A program gets all of it.
const tableRows = 100

// listLimit is the --limit flag.
type listLimit struct {
	cmd  *cobra.Command
	most uint
}

func (l *listLimit) add(cmd *cobra.Command) {
	l.cmd = cmd
	cmd.Flags().UintVar(&l.most, "limit", 0, fmt.Sprintf("show at most this `number`; 0 is all (default %d, and all with --json)", tableRows))
}

// rows is how many to show; 0 is all.
func (l listLimit) rows(asJSON bool) int {
	if !asJSON && !l.cmd.Flags().Changed("limit") {
		return tableRows
	}
	return int(min(l.most, 1<<30))
}

// listing says how to fetch and show a list.
type listing[T any] struct {
	key  string // of the list in the JSON object, as in the API
	none string
	head []string
	// items yields at most so many; for 0, all.
	items func(most int) iter.Seq2[T, error]
	row   func(T) []string
}

func printList[T any](term *terminal, limit listLimit, l listing[T]) error {
	most := limit.rows(term.json)
	if term.json {
		return streamJSON(term, l.key, l.items(most))
	}
	t, more := term.table(l.head...), false
	for item, err := range l.items(most + min(most, 1)) { // one more, to know whether there are
		if err != nil {
			return err
		}
		if more = most > 0 && t.rows == most; !more {
			t.row(l.row(item)...)
		}
	}
	t.end()
	if t.rows == 0 {
		term.linef("%s", l.none)
	} else if more {
		term.notef("These are the first %s. See all with --limit 0.", count(most))
	}
	return nil
}

// streamJSON prints an object that holds one list, an item a line, without holding the list.
// An error leaves the object unclosed, so that no program takes a part for the whole.
func streamJSON[T any](term *terminal, key string, items iter.Seq2[T, error]) error {
	opening := fmt.Sprintf("{%q:[", key)
	before := opening
	for item, err := range items {
		if err == nil {
			fmt.Fprint(term.out, before)
			before, err = ",", writeJSON(term.out, item)
		}
		if err != nil {
			return err
		}
	}
	if before == opening {
		fmt.Fprint(term.out, opening)
	}
	fmt.Fprintln(term.out, "]}")
	return nil
}
