package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/pkg/wire"
)

// followMessage tells of a message's attempts until it ends, and fails unless it was delivered.
func followMessage(ctx context.Context, c *cli, route string, ref wire.Ref) error {
	started, toldWhy := time.Now(), false
	var toldFailure time.Time
	var m wire.MessageStatus
	for latest, err := range c.api.Messages.Watch(ctx, route, ref) {
		switch m = latest; {
		case err != nil:
			return advise(err, "The message is accepted, and goes on without this command. See: %s", statusCommandFor(route, ref))
		case m.State != wire.MessageWaiting:
		case m.LastFailure != nil && m.LastFailure.At.After(toldFailure):
			toldFailure, toldWhy = m.LastFailure.At, true
			c.notef("Failed: %s. Next attempt %s.", describeFailure(m.LastFailure), cmp.Or(relative(m.NextAttemptAt), "soon"))
		case !toldWhy && time.Since(started) > time.Second:
			toldWhy = true
			c.notef("Waiting: %s.", whyWaiting(ctx, c, m))
		}
	}
	if err := result(c.terminal, m, func() { c.linef("%s %s after %s.", m.ID, m.State, counted(m.Attempts, "attempt")) }); err != nil {
		return err
	}
	switch m.State {
	case wire.MessageDelivered:
		return nil
	case wire.MessageDead:
		return advise(fmt.Errorf("the message is dead: %s", whyDead(m)), "Once that is mended, send it again with: %s", commandFor("dead replay", route, ref))
	}
	return fmt.Errorf("the message was not delivered: it is %s", m.State)
}

func whyWaiting(ctx context.Context, c *cli, m wire.MessageStatus) string {
	switch {
	case m.InFlight:
		return "the receiver has not answered yet"
	case m.NextAttemptAt.After(time.Now()):
		return "it is due " + moment(m.NextAttemptAt)
	}
	route, err := c.api.WithTimeout(glance).Routes.Get(ctx, m.Route)
	if err != nil {
		return "it has not had its turn"
	}
	return cmp.Or(route.Blocked, "the route has a backlog of "+count(route.Waiting))
}

// awaitAll waits until each of total messages has ended, and counts them by how.
func awaitAll(ctx context.Context, c *cli, route string, refs iter.Seq2[wire.Ref, error], total int) (map[wire.MessageState]int, error) {
	const atOnce = 32
	advance, done := c.progress("Delivering", total)
	defer done()
	var mu sync.Mutex
	ended := map[wire.MessageState]int{}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for ref, err := range refs {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			if err != nil {
				return err
			}
			m, err := c.api.Wait(groupCtx, route, ref)
			mu.Lock()
			defer mu.Unlock()
			ended[m.State]++
			advance(1)
			return err
		})
	}
	return ended, cmp.Or(group.Wait(), context.Cause(ctx))
}
