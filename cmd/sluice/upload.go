package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

// fileTimeout is the default --timeout while a file is sent, which should outlast a restart or a full store.
const fileTimeout = 10 * time.Minute

// submitter stores JSON lines.
type submitter func(ctx context.Context, lines []byte) (wire.Accepted, error)

// upload submits a spool's batches one at a time, which keeps their order. noun is what it holds.
func upload(ctx context.Context, term *terminal, name string, spool *records.Spool, noun string, submit submitter) error {
	advance, done := term.progress("Sending", spool.Count)
	defer done()
	accepted := 0
	for batch, err := range spool.Batches() {
		if err == nil {
			err = submitInParts(ctx, name, batch, submit, func(n int) { accepted += n; advance(n) })
		}
		switch {
		case err == nil:
		case accepted == 0 && !errors.Is(err, client.ErrUnconfirmed):
			return unsent(ctx, err)
		default:
			return advise(err, "At least %s of %s were accepted. Run the same command again to finish: what was accepted does not take effect twice.",
				count(accepted), counted(spool.Count, noun))
		}
	}
	return nil
}

// submitInParts halves a batch that is too large, as one of events with many subscribers can be. took is told the size of each part that is accepted.
func submitInParts(ctx context.Context, name string, batch *records.Batch, submit submitter, took func(int)) error {
	switch _, err := submit(ctx, batch.Body); {
	case err == nil:
		took(len(batch.Lines))
		return nil
	case !hasCode(err, wire.CodeTooLarge) || len(batch.Lines) == 1:
		return inFile(err, name, batch)
	}
	first, second := batch.Halves()
	if err := submitInParts(ctx, name, first, submit, took); err != nil {
		return err
	}
	return submitInParts(ctx, name, second, submit, took)
}

// inFile has a refusal of one of a batch's items name its line in the file.
func inFile(err error, file string, batch *records.Batch) error {
	if problem, refused := errors.AsType[*wire.Problem](err); refused && problem.Item > 0 && problem.Item <= len(batch.Lines) {
		return &records.Error{File: file, Line: batch.Lines[problem.Item-1], Err: unplaced(err)}
	}
	return err
}

var placeInRequest = regexp.MustCompile(`^line \d+(, item \d+)?: `)

// unplaced drops from a refusal its place in the request, which the user never saw.
func unplaced(err error) error {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		problem.Detail = placeInRequest.ReplaceAllString(problem.Detail, "")
	}
	return err
}

// unsent is the error for a file of which no part has left.
func unsent(ctx context.Context, err error) error {
	if ctx.Err() != nil { // the file was closed to end the reading
		return errors.New("nothing was sent: interrupted")
	}
	return fmt.Errorf("nothing was sent: %w", err)
}

func printSpool(term *terminal, spool *records.Spool) error {
	for batch, err := range spool.Batches() {
		if err == nil {
			err = printLines(term, batch.Body)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// printLines prints JSON lines, as for --dry-run.
func printLines(term *terminal, lines []byte) error {
	_, err := term.out.Write(display.EscapeJSON(lines))
	return err
}
