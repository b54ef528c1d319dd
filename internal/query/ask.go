// Package query carries a query to the owner of a shard, and the answer back, by core NATS request.
package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/protocol"
)

const (
	// Timeout bounds a query whose context has no deadline.
	Timeout = 5 * time.Second
	// noOwnerGrace is how long a query waits for a shard to have an owner.
	noOwnerGrace = 1500 * time.Millisecond
	retryPause   = 20 * time.Millisecond

	opHeader      = "Sluice-Op"
	timeoutHeader = "Sluice-Timeout"
	// An answer with errorHeader holds the error's text. One with retryHeader comes from an owner on its way out.
	errorHeader = "Sluice-Error"
	retryHeader = "Sluice-Retry"
)

// ErrUnavailable means that no owner answered in time.
var ErrUnavailable = errors.New("not answering")

// Ask sends a query to the owner of one shard.
func Ask[Req, Resp any](ctx context.Context, b *broker.Broker, q protocol.Query[Req, Resp], shard int, req Req) (resp Resp, err error) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Timeout)
		defer cancel()
	}
	deadline, _ := ctx.Deadline()
	msg := nats.NewMsg(protocol.QuerySubject(b.Namespace, q.Service, shard))
	msg.Header.Set(opHeader, q.Op)
	msg.Header.Set(timeoutHeader, time.Until(deadline).String())
	if msg.Data, err = json.Marshal(req); err != nil {
		return resp, err
	}
	for began := time.Now(); ; {
		reply, err := b.Conn.RequestMsgWithContext(ctx, msg)
		switch {
		case err != nil:
		case reply.Header.Get(errorHeader) != "":
			return resp, fmt.Errorf("the %s of shard %d: %s", q.Service, shard, reply.Data)
		case reply.Header.Get(retryHeader) == "":
			return resp, json.Unmarshal(reply.Data, &resp)
		}
		if time.Since(began) > noOwnerGrace || clock.Pause(ctx, retryPause) != nil {
			return resp, fmt.Errorf("the %s of shard %d is %w", q.Service, shard, ErrUnavailable)
		}
	}
}

// AskAll sends a query to every shard at once, and returns the answers by shard.
func AskAll[Req, Resp any](ctx context.Context, b *broker.Broker, q protocol.Query[Req, Resp], req func(shard int) Req) ([]Resp, error) {
	answers := make([]Resp, b.Shards)
	var group errgroup.Group
	for shard := range answers {
		group.Go(func() (err error) {
			answers[shard], err = Ask(ctx, b, q, shard, req(shard))
			return err
		})
	}
	return answers, group.Wait()
}
