package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// commandDates finds the dates in a file of commands that would make a report wrong.
type commandDates map[ticketName]earliest

type ticketName struct{ policy, key string }

// earliest has a ticket's earliest command that opens it or moves it to the policy, and its earliest other one.
type earliest struct {
	key         string
	open, other datedLine
}

// datedLine is a command's place in the file and in time. The zero value is no command.
type datedLine struct {
	line   int
	action wire.Action
	at     time.Time
}

// add refuses a command that has no date, since a report is made of the times between them.
func (d commandDates) add(line int, command *wire.Command) error {
	if command.At.IsZero() {
		return fmt.Errorf("at: the %s of %q has no date, which a report needs; fill it in, or delete the ticket's commands", command.Action, command.Key)
	}
	for _, policy := range command.PolicyNames {
		name := ticketName{policy, command.Key}
		e := d[name]
		first := &e.other
		if command.Action.Opens() || policy == command.ToPolicy {
			first = &e.open
		}
		if first.line == 0 || command.At.Before(first.at) {
			e.key, *first = command.Key, datedLine{line, command.Action, command.At}
			d[name] = e
		}
	}
	return nil
}

// beforeOpen returns the tickets that have a command dated before their first open, in the file's order.
func (d commandDates) beforeOpen() (found []earliest) {
	for _, e := range d {
		if e.other.line > 0 && e.other.at.Before(e.open.at) {
			found = append(found, e)
		}
	}
	slices.SortFunc(found, func(a, b earliest) int { return cmp.Compare(a.other.line, b.other.line) })
	return found
}

func (e earliest) String() string {
	return fmt.Sprintf("Line %d has the %s of %q at %s, and line %d its %s at %s.",
		e.other.line, e.other.action, e.key, localTime(e.other.at), e.open.line, e.open.action, localTime(e.open.at))
}
