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
	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/internal/render"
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

func (c *cli) sendFile(cmd *cobra.Command, route string, f sendFlags) error {
	ctx := cmd.Context()
	mailing, err := f.mailing(route)
	if err != nil {
		return err
	}
	src, done, err := c.source(ctx, f.path, f.file)
	if err != nil {
		return err
	}
	defer done()
	detail, err := c.lookUpRoute(ctx, &mailing, f)
	if err != nil {
		return err
	}
	spool, repeats, err := records.Messages(src, mailing)
	if err != nil {
		return unsent(ctx, err)
	}
	defer spool.Close()
	if repeats.Count > 0 {
		c.notef("%s: line %d has the same recipient and id as line %d, and only the first is delivered. That goes for %s of %s; to deliver them all, give an --id that tells them apart, or none.",
			src.Name, repeats.Line, repeats.Of, count(repeats.Count), counted(spool.Count, "record"))
	}
	if f.dryRun {
		return c.printSpool(spool)
	}
	if !detail.TakesAnyJSON {
		if err := c.checkOnServer(cmd, src.Name, spool); err != nil {
			return err
		}
	}

	sent := fileSent{Route: route, Accepted: spool.Count, Repeats: repeats.Count}
	if limit := detail.RememberLimit; limit > 0 && int64(spool.Count-repeats.Count) > limit {
		sent.RememberLimit = limit
		c.notef("%s has %s, and the route %s remembers about %s. If this file is sent again, those that it has forgotten are delivered twice.",
			src.Name, counted(spool.Count, "record"), route, counted(limit, "id"))
	}
	for first, err := range refs(spool) {
		if err == nil {
			_, err = c.api.WithTimeout(glance).Messages.Status(ctx, route, first)
		}
		sent.SentBefore = err == nil
		break
	}
	if !sent.SentBefore { // else some of it takes nothing from the quota, and there is no telling how much
		if sent.estimate, err = estimateFor(detail, spool, repeats.Count); err != nil {
			return unsent(ctx, err)
		}
		c.noteEstimate(src.Name, detail, sent.estimate)
	}
	if err := c.upload(ctx, src.Name, spool, "message", c.fileClient(cmd).Messages.SendLines); err != nil {
		return err
	}
	if !c.json {
		c.linef("Accepted %s for %s.", counted(sent.Accepted, "message"), route)
	}
	c.noteRepeating(sent, f)
	if f.wait {
		return c.followFile(ctx, spool, sent)
	}
	return result(c.terminal, sent, func() { c.notef("Watch them leave with: sluice status %s", route) })
}

func (c *cli) noteRepeating(sent fileSent, f sendFlags) {
	if sent.RememberLimit > 0 { // neither note would be true
		return
	}
	again := "add --run with a new name, as in --run second"
	if *f.fields[records.ID] != "" {
		again = "change --id"
	}
	if sent.SentBefore {
		c.notef("This file was sent before, in whole or in part, and what was accepted then is NOT delivered again, even if it died or was cancelled. To deliver it again, %s.", again)
	} else if !c.json {
		c.notef("Running this again delivers nothing twice. To deliver the file again on purpose, %s.", again)
	}
}

func (f sendFlags) mailing(route string) (records.Mailing, error) {
	shared, err := f.message(route, isTemplate)
	if err != nil {
		return records.Mailing{}, err
	}
	if shared.ID != "" && !isTemplate(*f.fields[records.To]) {
		return records.Mailing{}, misuse("--id %q is the same for every record, so only the first would be delivered; write a template, as in --id 'spring-{{.Phone}}', or leave --id out", shared.ID)
	}
	mailing := records.Mailing{Message: shared, Templates: map[records.Field]*render.Template{}, Run: f.run}
	for _, field := range records.Fields {
		if text := *f.fields[field]; isTemplate(text) {
			if mailing.Templates[field], err = render.Text(text); err != nil {
				return mailing, misuse("--%s: %v", field, err)
			}
		}
	}
	return mailing, nil
}

func (c *cli) printSpool(spool *records.Spool) error {
	for batch, err := range spool.Batches() {
		if err == nil {
			_, err = c.out.Write(display.EscapeJSON(batch.Body))
		}
		if err != nil {
			return err
		}
	}
	return nil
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

func (c *cli) followFile(ctx context.Context, spool *records.Spool, sent fileSent) (err error) {
	if sent.Ended, err = c.awaitAll(ctx, sent.Route, refs(spool), spool.Count); err != nil {
		return advise(err, "The messages are accepted, and go on without this command. See: sluice status %s", sent.Route)
	}
	delivered := sent.Ended[wire.MessageDelivered]
	if err := result(c.terminal, sent, func() { c.linef("Delivered %s.", counted(delivered, "message")) }); err != nil || delivered == spool.Count {
		return err
	}
	return advise(fmt.Errorf("%s dead, %s expired and %s cancelled", count(sent.Ended[wire.MessageDead]),
		count(sent.Ended[wire.MessageExpired]), count(sent.Ended[wire.MessageCancelled])), "See why with: sluice dead list %s", sent.Route)
}
