package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// submitAPI takes messages, events and ticket commands.
type submitAPI struct {
	env                *service.Env
	routes             routeFinder
	intake             *intake.Intake
	messages, commands *intake.BatchPool
	newChecker         NewChecker
	audit              *auditAPI
}

// postMessages takes messages as JSON. The request's trace context goes to each that has none of its own.
func (a *submitAPI) postMessages(c *call) error {
	add := (*intake.Batch).Message
	if trace := traceContext(c.r.Header); trace != nil {
		add = func(b *intake.Batch, ctx context.Context, m *wire.Message) error {
			if !m.Headers.Has(wire.HeaderTraceParent) {
				m.Headers = append(m.Headers, trace...)
			}
			return b.Message(ctx, m)
		}
	}
	return accept(a, c, a.messages, wire.ParseMessage, add)
}

// traceContext returns nil if the request has none, or one that could not be sent on.
func traceContext(h http.Header) wire.Headers {
	parents := h["Traceparent"]
	if len(parents) != 1 {
		return nil
	}
	trace := wire.Headers{{Name: wire.HeaderTraceParent, Value: parents[0]}}
	for _, state := range h["Tracestate"] {
		trace = append(trace, wire.Header{Name: wire.HeaderTraceState, Value: state})
	}
	if errors.Join(trace.Check(), trace.CheckSize()) != nil {
		return nil
	}
	return trace
}

// postRawMessage takes one message or event, whose payload is the body.
func (a *submitAPI) postRawMessage(c *call) error {
	body, err := c.body(wire.MaxPayload)
	if err != nil {
		return err
	}
	batch := a.messages.BatchFor(c.caller)
	defer batch.Release()
	publish := intake.Publish{Route: c.r.PathValue("route"), Topic: c.r.PathValue("topic"), Header: c.r.Header, Data: body, OverHTTP: true}
	var m wire.Message
	if err := publish.Parse(&m, batch.Route(c.ctx, publish.Route)); err != nil {
		return err
	}
	if err := batch.Message(c.ctx, &m); err != nil {
		if p := problem.Of(err); p.Code == wire.CodeUnknownRoute {
			return problem.WithStatus(http.StatusNotFound, p)
		}
		return err
	}
	if err := batch.Commit(c.ctx, false); err != nil {
		return err
	}
	c.send(http.StatusAccepted, jsonType, accepted(batch.Items))
	return nil
}

func (a *submitAPI) postCommands(c *call) error {
	return accept(a, c, a.commands, wire.ParseCommand, func(b *intake.Batch, ctx context.Context, command *wire.Command) error {
		err := b.Command(ctx, command)
		if err == nil && command.Action == wire.ActionAck && len(c.detail) < maxAuditText {
			c.succeeded, c.detail = a.audit.record, strings.TrimPrefix(fmt.Sprintf("%s; ack %s", c.detail, command.Key), "; ")
		}
		return err
	})
}

// submitCommand stores one command that ingest has built, from an ack link or a PagerDuty event.
func submitCommand(ctx context.Context, batches *intake.BatchPool, command *wire.Command) error {
	if err := command.Validate(); err != nil {
		return err
	}
	batch := batches.Batch()
	defer batch.Release()
	if err := batch.Command(ctx, command); err != nil {
		return err
	}
	return batch.Commit(ctx, false)
}
