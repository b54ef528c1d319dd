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

// await asks after a message, less and less often, until it has ended. see is shown each answer.
func (c *cli) await(ctx context.Context, route string, ref wire.Ref, see func(wire.MessageStatus)) (wire.MessageStatus, error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		m, err := c.api.MessageState(ctx, route, ref)
		if err != nil || m.State != wire.MessageWaiting {
			return m, err
		}
		see(m)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return m, context.Cause(ctx)
		}
	}
}

// follow tells of a message's attempts until it ends, and fails unless it was delivered.
func (c *cli) follow(ctx context.Context, route string, ref wire.Ref) error {
	started, toldWhy := time.Now(), false
	var toldFailure time.Time
	m, err := c.await(ctx, route, ref, func(m wire.MessageStatus) {
		switch {
		case m.LastFailure != nil && m.LastFailure.At.After(toldFailure):
			toldFailure, toldWhy = m.LastFailure.At, true
			c.notef("Failed: %s. Next attempt %s.", describeFailure(m.LastFailure), cmp.Or(relative(m.NextAttemptAt), "soon"))
		case !toldWhy && time.Since(started) > time.Second:
			toldWhy = true
			c.notef("Waiting: %s.", c.whyWaiting(ctx, m))
		}
	})
	if err != nil {
		return advise(err, "The message is accepted, and goes on without this command. See: %s", statusCommandFor(route, ref))
	}
	if err := result(c.terminal, m, func() { c.linef("%s %s after %s.", m.ID, m.State, counted(m.Attempts, "attempt")) }); err != nil {
		return err
	}
	switch m.State {
	case wire.MessageDelivered:
		return nil
	case wire.MessageDead:
		return advise(fmt.Errorf("the message is dead: %s", whyDead(m)), "Once that is mended, send it again with: sluice dead replay %s", route)
	}
	return fmt.Errorf("the message was not delivered: it is %s", m.State)
}

func (c *cli) whyWaiting(ctx context.Context, m wire.MessageStatus) string {
	switch {
	case m.InFlight:
		return "the receiver has not answered yet"
	case m.NextAttemptAt.After(time.Now()):
		return "it is due " + moment(m.NextAttemptAt)
	}
	route, err := c.api.WithPatience(glance).Route(ctx, m.Route)
	if err != nil {
		return "it has not had its turn"
	}
	return cmp.Or(route.Blocked, "the route has a backlog of "+count(route.Waiting))
}

// awaitAll waits until each of total messages has ended, and counts them by how.
func (c *cli) awaitAll(ctx context.Context, route string, refs iter.Seq2[wire.Ref, error], total int) (map[wire.MessageState]int, error) {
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
			m, err := c.await(groupCtx, route, ref, func(wire.MessageStatus) {})
			mu.Lock()
			defer mu.Unlock()
			ended[m.State]++
			advance(1)
			return err
		})
	}
	return ended, cmp.Or(group.Wait(), context.Cause(ctx))
}
