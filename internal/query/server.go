package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
)

// maxConcurrent bounds the queries that one shard works on. The rest are told to ask again.
const maxConcurrent = 1024

// Server answers the queries sent to one shard. Register every query before Serve.
type Server struct {
	owner    *journal.Owner
	handlers map[string]func(context.Context, []byte) ([]byte, error)
}

// NewServer returns a server for the stage that owner runs.
func NewServer(owner *journal.Owner) *Server {
	return &Server{owner: owner, handlers: map[string]func(context.Context, []byte) ([]byte, error){}}
}

// Answer has a query answered on the owner's loop, after a marker if the query is Consistent. answer is called
// after each Step until it returns true. What it returns is encoded later, so it must not share memory that changes.
func Answer[Req, Resp any](s *Server, q protocol.Query[Req, Resp], answer func(now time.Time, req Req) (Resp, bool)) {
	Handle(s, q, func(ctx context.Context, req Req) (Resp, error) {
		return OnLoop(ctx, s, q.Consistent, func(now time.Time) (Resp, bool) { return answer(now, req) })
	})
}

// Handle has a query answered on a goroutine of its own, for answers that need I/O. handle uses [OnLoop] to look at the stage.
func Handle[Req, Resp any](s *Server, q protocol.Query[Req, Resp], handle func(context.Context, Req) (Resp, error)) {
	s.handlers[q.Op] = func(ctx context.Context, data []byte) ([]byte, error) {
		var req Req
		if err := json.Unmarshal(data, &req); err != nil {
			return nil, err
		}
		resp, err := handle(ctx, req)
		if err != nil {
			return nil, err
		}
		return json.Marshal(resp)
	}
}

// OnLoop calls read on the owner's loop until it returns true, and returns what it found.
func OnLoop[T any](ctx context.Context, s *Server, consistent bool, read func(now time.Time) (T, bool)) (T, error) {
	var found, none T
	err := s.owner.When(ctx, consistent, func(now time.Time) (ok bool) {
		found, ok = read(now)
		return ok
	})
	if err != nil {
		return none, err
	}
	return found, nil
}

// Serve answers on subject until ctx ends. It is silent while leased is false, as another owner may be answering.
func (s *Server) Serve(ctx context.Context, conn *nats.Conn, subject string, leased func() bool) error {
	requests := make(chan *nats.Msg, 4*maxConcurrent)
	sub, err := conn.ChanSubscribe(subject, requests)
	if err != nil {
		return err
	}
	var working sync.WaitGroup
	defer working.Wait()
	defer func() { _ = sub.Unsubscribe() }()
	for running := make(chan struct{}, maxConcurrent); ; {
		select {
		case <-ctx.Done():
			return nil
		case msg := <-requests:
			select {
			case running <- struct{}{}:
				working.Go(func() {
					if data, err := s.handle(ctx, msg); leased() {
						respond(msg, data, err)
					}
					<-running
				})
			default:
				respond(msg, nil, journal.ErrBusy)
			}
		}
	}
}

func (s *Server) handle(ctx context.Context, msg *nats.Msg) ([]byte, error) {
	handler, ok := s.handlers[msg.Header.Get(opHeader)]
	if !ok {
		return nil, fmt.Errorf("unknown query %.64q", msg.Header.Get(opHeader))
	}
	timeout, err := time.ParseDuration(msg.Header.Get(timeoutHeader))
	if err != nil {
		timeout = Timeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return handler(ctx, msg.Data)
}

// respond is best effort: the asker has a time-out.
func respond(msg *nats.Msg, data []byte, err error) {
	reply := &nats.Msg{Data: data}
	switch {
	case errors.Is(err, journal.ErrStopped), errors.Is(err, journal.ErrBusy), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		reply.Header = nats.Header{retryHeader: {"true"}}
	case err != nil:
		reply.Header, reply.Data = nats.Header{errorHeader: {"true"}}, []byte(err.Error())
	}
	if err := msg.RespondMsg(reply); errors.Is(err, nats.ErrMaxPayload) {
		respond(msg, nil, err)
	}
}
