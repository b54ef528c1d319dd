package client

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/sluice/sluice/pkg/wire"
)

const messagesPath = "/v1/messages"

// lineAllowance is about what a message's line takes beside its payload.
const lineAllowance = 128

// Receipt says what was accepted.
type Receipt struct {
	// Ref has the message's To, and its ID: the one given, or else the one made for it.
	wire.Ref
	// Copies counts the routes that took it: 1 for a message, and for an event its subscribers.
	Copies int
	// Skipped names the subscribers that had no room for an event. Sending it again under its id fills in their copies.
	Skipped []string
}

// Send returns once a message, or with Topic an event, is on Sluice's disk. So one goroutine's sends are stored in order.
//
// Sends that overlap share a request, and none waits for others to come. What is wrong with one message, its route or its
// context fails no other. As the request is shared, it carries no values of ctx: give a trace context in m.Headers.
//
// A message with no ID gets one before the first attempt. The receipt has it even after an error, for sending it again.
func (c *Client) Send(ctx context.Context, m wire.Message) (Receipt, error) {
	err := prepare(&m)
	receipt := Receipt{Ref: wire.Ref{To: m.To, ID: m.ID}}
	if err != nil {
		return receipt, invalid(err)
	}
	data := append(m.AppendJSON(make([]byte, 0, lineAllowance+len(m.Payload))), '\n')
	var result wire.Result
	err = c.api.retries.run(ctx, func(deadline time.Time) (failed *failure) {
		result, failed = c.sendLine(ctx, deadline, data)
		return failed
	})
	if err != nil {
		return receipt, err
	}
	if receipt.Copies = 1; result.Copies != nil {
		receipt.Copies = *result.Copies
	}
	for _, skipped := range result.Skipped {
		receipt.Skipped = append(receipt.Skipped, skipped.Route)
	}
	return receipt, nil
}

// prepare gives m an id, and checks it. A payload that is not the JSON it should be could run into the lines around it.
func prepare(m *wire.Message) error {
	if m.ID == "" {
		m.ID = ulid.MustNew(ulid.Now(), rand.Reader).String()
	}
	if err := m.Validate(); err != nil {
		return err
	}
	return m.CheckPayload()
}

// sendLine makes one attempt at a message, in a request that it may share with others.
func (c *Client) sendLine(ctx context.Context, deadline time.Time, data []byte) (wire.Result, *failure) {
	timeout := time.NewTimer(time.Until(deadline))
	defer timeout.Stop()
	l := &line{data: data}
	b := c.sends.add(l)
	select {
	case <-b.done:
	case <-ctx.Done():
		return wire.Result{}, &failure{err: context.Cause(ctx), unconfirmed: c.sends.leave(b, l)}
	case <-timeout.C:
		return wire.Result{}, c.api.endpoint.unreachable(errTimeout, c.sends.leave(b, l))
	}
	result, failed := b.answer.of(l.index)

	if failed != nil && len(b.lines) > 1 && failed.mayBeAnothersFault() {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		shared := failed
		if result, failed = c.sends.post(ctx, data, 1).of(0); failed != nil {
			failed.unconfirmed = failed.unconfirmed || shared.unconfirmed
		}
	}
	return result, failed
}

// mayBeAnothersFault reports whether a message that was refused in a shared request could pass alone. A proxy may have
// objected to another message, and messages may be too large only together. A wrong token is wrong for each.
func (f *failure) mayBeAnothersFault() bool {
	if problem, ok := errors.AsType[*wire.Problem](f.err); ok {
		return problem.Code == wire.CodeTooLarge
	}
	_, foreign := errors.AsType[*ForeignError](f.err)
	return foreign && !f.temporary
}

// of returns what became of one line. A failure of the whole request is shared with the other lines, and must not be changed.
func (a batchAnswer) of(index int) (wire.Result, *failure) {
	if a.failure != nil {
		return wire.Result{}, a.failure
	}
	r := a.results[index]
	if r.ID != "" {
		return r, nil
	}
	return r, refusal(&wire.Problem{Title: http.StatusText(r.Status), Status: r.Status, Code: r.Code, Detail: r.Error, Field: r.Field}, a.retryAfter)
}

// SendBatch sends messages or events in one request of their own, of up to [wire.MaxRequest] bytes. They are stored in
// order. If one is refused, none is taken, and the problem's Item counts from 1 which it was.
//
// Those that have no ID are given one in place, so the same slice is safe to send again after any error.
func (c *Client) SendBatch(ctx context.Context, messages []wire.Message) (wire.Accepted, error) {
	if len(messages) == 0 {
		return wire.Accepted{}, nil
	}
	var lines []byte
	for i := range messages {
		if err := prepare(&messages[i]); err != nil {
			return wire.Accepted{}, invalidItem(err, i)
		}
		lines = append(messages[i].AppendJSON(lines), '\n')
	}
	return c.Messages.SendLines(ctx, lines)
}

// Wait returns a message's status once it has ended: delivered, dead, expired or cancelled. Only ctx bounds how long that takes.
// It polls, so to learn how many messages end, give their route an on_end instead.
func (c *Client) Wait(ctx context.Context, route string, ref wire.Ref) (status wire.MessageStatus, err error) {
	for latest, failed := range c.Messages.Watch(ctx, route, ref) {
		if err = failed; err == nil {
			status = latest
		}
	}
	return status, err
}
