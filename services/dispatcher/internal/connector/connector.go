// Package connector is the contract between the dispatcher and its connectors, which turn one request into
// one outcome.
//
// A connector renders, connects, writes and classifies the answer. Rates, retries, health and splitting belong to
// the caller: one Send puts at most one request on the wire.
//
// Each kind is a package: httpout, slackout, smtpout, natsout and stdout. They share body (what a request
// carries), answer (what an answer means), credentials (secrets and tokens) and transport (connections).
package connector

import (
	"context"
	"io"
	"time"

	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/pkg/wire"
)

// Message is one member of a request. Its fields are slices of a shared pack: never changed, and not kept once rendered.
type Message struct {
	ID string
	// Payload is JSON, unless ContentType says otherwise.
	Payload     []byte
	ContentType string
	// Headers are those that the route forwards. They are valid as they are.
	Headers  wire.Headers
	Tag      string
	Priority int
	// Topic is set for a copy of an event.
	Topic string
}

// MessageOf returns what a connector needs of m, and shares its memory.
func MessageOf(m *wire.Message) Message {
	return Message{ID: m.ID, Payload: m.Payload, ContentType: m.ContentType, Headers: m.Headers, Tag: m.Tag, Priority: m.Priority, Topic: m.Topic}
}

// IsJSON reports whether the payload is JSON.
func (m *Message) IsJSON() bool { return wire.IsJSON(m.ContentType, m.Payload) }

// Request is one or more messages for one destination.
type Request struct {
	WebhookID, Route, To string
	// Messages is set to nil by Send once they are rendered, so that a hanging request pins no pack.
	Messages []Message
}

// Gate lets the caller time a request exactly, and stop it at the last moment.
type Gate interface {
	// Pass is called at most once, with the request rendered and the connection ready (dialled, TLS, token
	// and login done), immediately before the first byte is written. It may block a few milliseconds.
	// On an error nothing at all is written, and the outcome is NotSent.
	Pass(ctx context.Context) error
	// Wrote is called exactly once after Pass has returned nil, and before Send returns: as soon as the
	// request has been written to the wire, or the write has failed.
	Wrote()
}

// Pass asks the gate, unless ctx has ended.
func Pass(ctx context.Context, g Gate) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return g.Pass(ctx)
}

// Connector is one channel of a route. It is safe for concurrent use.
type Connector interface {
	// Send delivers r, which has at least one message. If ctx ends first, the outcome is NotSent before
	// the gate, and that of a time-out after it.
	Send(ctx context.Context, r *Request, g Gate) Outcome
	// Close releases idle connections, and lets requests in flight finish. It does not wait for them.
	Close()
}

// Options are what connectors need from the process around them.
type Options struct {
	// Now dates requests and ages tokens and secrets; nil is time.Now. Time-outs run on real time.
	Now func() time.Time
	// Namespace is that of Sluice's own subjects, to which no nats connector may publish.
	Namespace wire.Namespace
	// Stdout takes the lines of stdout connectors, one Write each and one at a time; nil is os.Stdout.
	Stdout io.Writer
	// Guard limits the addresses of routes made through the API; nil allows public ones only.
	Guard *guard.Guard
	// DryRun, if set, takes each request in place of its receiver. No network is touched and no secret is resolved.
	DryRun DryRun
}
