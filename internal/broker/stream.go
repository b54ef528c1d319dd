package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/packcache"
)

const (
	// callTimeout bounds one call. It is short, as a request sent to a leader that has died is never answered.
	callTimeout = 2 * time.Second
	// retryPause follows a failed call.
	retryPause = 100 * time.Millisecond
)

// Stream is a JetStream stream with one subject, as a [journal.Log].
type Stream struct {
	js      jetstream.JetStream
	stream  jetstream.Stream
	name    string
	subject string
	api     string // the prefix of JetStream's API subjects
	log     *slog.Logger
	packs   *packcache.Cache // set for the log that holds fresh payloads
}

func (b *Broker) newStream(s jetstream.Stream, o Options) *Stream {
	c := s.CachedInfo().Config
	return &Stream{js: b.JS, stream: s, name: c.Name, subject: c.Subjects[0], api: o.Target.api(), log: o.Log.With("stream", c.Name)}
}

// call bounds one request, and pauses after a failure as [journal.Log] asks.
func call[T any](ctx context.Context, s *Stream, do func(context.Context) (T, error)) (T, error) {
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	v, err := do(bounded)
	if err == nil || errors.Is(err, journal.ErrNotFound) {
		return v, err
	}
	s.log.Debug("a call to JetStream failed", "error", err)
	_ = clock.Pause(ctx, retryPause)
	return v, fmt.Errorf("%s: %w", s.name, err)
}

// Append implements [journal.Log].
func (s *Stream) Append(ctx context.Context, data []byte, after uint64) (uint64, error) {
	return call(ctx, s, func(ctx context.Context) (uint64, error) {
		var opts []jetstream.PublishOpt
		if after != journal.Anywhere {
			opts = append(opts, jetstream.WithExpectLastSequence(after))
		}
		ack, err := s.js.Publish(ctx, s.subject, data, opts...)
		if err != nil {
			return 0, err
		}
		return ack.Sequence, nil
	})
}

// Get implements [journal.Log]. Any replica may answer, but only the leader is believed that there is no such entry.
func (s *Stream) Get(ctx context.Context, seq uint64) (journal.Entry, error) {
	return call(ctx, s, func(ctx context.Context) (journal.Entry, error) {
		msg, err := s.stream.GetMsg(ctx, seq)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return s.getFromLeader(ctx, seq)
		}
		if err != nil {
			return journal.Entry{}, err
		}
		return journal.Entry{Seq: seq, Data: msg.Data, Time: msg.Time}, nil
	})
}

// getFromLeader makes by hand the request that the client makes only of a stream without direct get.
func (s *Stream) getFromLeader(ctx context.Context, seq uint64) (journal.Entry, error) {
	reply, err := s.js.Conn().RequestWithContext(ctx, s.api+"STREAM.MSG.GET."+s.name, fmt.Appendf(nil, `{"seq":%d}`, seq))
	if err != nil {
		return journal.Entry{}, err
	}
	var answer struct {
		Message struct {
			Data []byte
			Time time.Time
		}
		Error *jetstream.APIError
	}
	switch err := json.Unmarshal(reply.Data, &answer); {
	case err != nil:
		return journal.Entry{}, err
	case answer.Error == nil:
		return journal.Entry{Seq: seq, Data: answer.Message.Data, Time: answer.Message.Time}, nil
	case answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return journal.Entry{}, journal.ErrNotFound
	default:
		return journal.Entry{}, answer.Error
	}
}

// Last implements [journal.Log].
func (s *Stream) Last(ctx context.Context) (journal.Entry, error) {
	return call(ctx, s, func(ctx context.Context) (journal.Entry, error) {
		msg, err := s.stream.GetLastMsgForSubject(ctx, s.subject)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return s.noLast(ctx)
		}
		if err != nil {
			return journal.Entry{}, err
		}
		return journal.Entry{Seq: msg.Sequence, Data: msg.Data, Time: msg.Time}, nil
	})
}

// noLast tells a log that was never written from one that someone has emptied.
func (s *Stream) noLast(ctx context.Context) (journal.Entry, error) {
	x, err := s.Extent(ctx)
	if err == nil && x.Last > 0 && x.Entries == 0 {
		err = fmt.Errorf("%s has been emptied: its last commit, %d: %w", s.name, x.Last, journal.ErrNotFound)
	}
	return journal.Entry{}, err
}

// Cut implements [journal.Log].
func (s *Stream) Cut(ctx context.Context, before uint64) error {
	if before <= 1 {
		return nil // to NATS, a purge up to 0 means all
	}
	_, err := call(ctx, s, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.stream.Purge(ctx, jetstream.WithPurgeSequence(before))
	})
	return err
}

// Extent implements [journal.Log].
func (s *Stream) Extent(ctx context.Context) (journal.Extent, error) {
	return call(ctx, s, func(ctx context.Context) (journal.Extent, error) {
		info, err := s.stream.Info(ctx)
		if err != nil {
			return journal.Extent{}, err
		}
		return journal.Extent{Last: info.State.LastSeq, Entries: info.State.Msgs, Bytes: int64(info.State.Bytes)}, nil
	})
}
