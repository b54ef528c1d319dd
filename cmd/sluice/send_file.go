package main

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/cmd/sluice/internal/records"
	"github.com/sluice/sluice/pkg/wire"
)

// glance is how long a look-up may take that only makes a command more helpful.
const glance = 2 * time.Second

type fileSent struct {
	Route    string `json:"route"`
	Accepted int    `json:"accepted"`
	// Repeats counts the records that have the recipient and id of an earlier one in the file.
	Repeats int `json:"repeats"`
	// SentBefore says that the server knew the file's first message already.
	SentBefore bool `json:"sent_before"`
	// RememberLimit is given if the file has more messages than this, which is about how many ids the route can remember.
	RememberLimit int64 `json:"remember_limit,omitempty"`
	estimate
	// Ended counts the messages by how they ended, under --wait.
	Ended map[wire.MessageState]int `json:"ended,omitempty"`
}

func sendFile(cmd *cobra.Command, c *cli, f sendFlags) error {
	ctx, route := cmd.Context(), f.address.Route
	mailing, err := f.mailing()
	if err != nil {
		return err
	}
	detail, err := lookUpRoute(ctx, c, &mailing, f)
	if err != nil {
		return err
	}
	file, err := f.readFile(ctx, c, mailing)
	if err != nil {
		return err
	}
	defer file.Close()
	spool := file.Spool
	if f.dryRun {
		return printSpool(c.terminal, spool)
	}
	if !detail.TakesAnyJSON {
		if err := checkOnServer(cmd, c, file.name, spool); err != nil {
			return err
		}
	}

	sent := fileSent{Route: route, Accepted: spool.Count, Repeats: file.repeats}
	if limit := detail.RememberLimit; limit > 0 && int64(spool.Count-file.repeats) > limit {
		sent.RememberLimit = limit
		c.notef("%s has %s, and the route %s remembers about %s. If this file is sent again, those that it has forgotten are delivered twice.",
			file.name, counted(spool.Count, "record"), route, counted(limit, "id"))
	}
	for first, err := range refs(spool) {
		if err == nil {
			_, err = c.api.WithTimeout(glance).Messages.Status(ctx, route, first)
		}
		sent.SentBefore = err == nil
		break
	}
	if !sent.SentBefore { // else some of it takes nothing from the quota, and there is no telling how much
		if sent.estimate, err = estimateFor(detail, spool, file.repeats); err != nil {
			return unsent(ctx, err)
		}
		noteEstimate(c.terminal, file.name, detail, sent.estimate)
	}
	if err := upload(ctx, c.terminal, file.name, spool, "message", c.patient(cmd, fileTimeout).Messages.SendLines); err != nil {
		return err
	}
	if !c.json {
		c.linef("Accepted %s for %s.", counted(sent.Accepted, "message"), route)
	}
	noteRepeating(c.terminal, sent, f)
	if f.wait {
		return followFile(ctx, c, spool, sent)
	}
	return result(c.terminal, sent, func() { c.notef("Watch them leave with: sluice status %s", route) })
}

func noteRepeating(term *terminal, sent fileSent, f sendFlags) {
	if sent.RememberLimit > 0 { // neither note would be true
		return
	}
	if sent.SentBefore {
		term.notef("This file was sent before, in whole or in part, and what was accepted then is NOT delivered again, even if it died or was cancelled. To deliver it again, %s.", f.howToRepeat())
	} else if !term.json {
		term.notef("Running this again delivers nothing twice. To deliver the file again on purpose, %s.", f.howToRepeat())
	}
}

// refs yields the name of each message in a spool.
func refs(spool *records.Spool) iter.Seq2[wire.Ref, error] {
	return func(yield func(wire.Ref, error) bool) {
		for batch, err := range spool.Batches() {
			if err != nil {
				yield(wire.Ref{}, err)
				return
			}
			for line := range bytes.Lines(batch.Body) {
				if !yield(wire.Ref{To: gjson.GetBytes(line, "to").Str, ID: gjson.GetBytes(line, "id").Str}, nil) {
					return
				}
			}
		}
	}
}

func followFile(ctx context.Context, c *cli, spool *records.Spool, sent fileSent) (err error) {
	if sent.Ended, err = awaitAll(ctx, c, sent.Route, refs(spool), spool.Count); err != nil {
		return advise(err, "The messages are accepted, and go on without this command. See: sluice status %s", sent.Route)
	}
	delivered := sent.Ended[wire.MessageDelivered]
	if err := result(c.terminal, sent, func() { c.linef("Delivered %s.", counted(delivered, "message")) }); err != nil || delivered == spool.Count {
		return err
	}
	return advise(fmt.Errorf("%s dead, %s expired and %s cancelled", count(sent.Ended[wire.MessageDead]),
		count(sent.Ended[wire.MessageExpired]), count(sent.Ended[wire.MessageCancelled])), "See why with: sluice dead list %s", sent.Route)
}
