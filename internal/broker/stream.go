package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/packcache"
)

const (
	// callTimeout bounds one call. It is short, as a request sent to a leader that has died is never answered.
	callTimeout = 2 * time.Second
	// retryPause follows a failed call.
	retryPause = 100 * time.Millisecond
	// cutBytes is about the most that one purge removes. A stream takes no writes meanwhile, and this is over in some 10 ms.
	cutBytes = 32 << 20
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

	health                     *health.Monitor
	writing, fetching, cutting *health.Work
	highWater                  *highWaterMark
	full                       *lastFullError
	leaderReads                *leaderReads
	consumerReplicas           int
}

// storePart labels the work of every log in [health].
const storePart = "store"

func (b *Broker) newStream(s jetstream.Stream, o Options) *Stream {
	c := s.CachedInfo().Config
	return &Stream{
		js: b.JS, stream: s, name: c.Name, subject: c.Subjects[0], api: o.Target.api(), log: o.Log.With("stream", c.Name),
		health: b.Health, writing: b.Health.Watch(storePart, "writing to "+c.Name),
		fetching: b.Health.Watch(storePart, "fetching from "+c.Name), cutting: b.Health.Watch(storePart, "cutting "+c.Name),
		highWater: &highWaterMark{stream: c.Name}, full: &b.Account.full, leaderReads: &b.leaderReads, consumerReplicas: b.Account.ConsumerReplicas(),
	}
}

// call bounds one request, and pauses after a failure as [journal.Log] asks.
func call[T any](ctx context.Context, s *Stream, do func(context.Context) (T, error)) (T, error) {
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	v, err := do(bounded)
	if err == nil || journal.Missing(err) {
		return v, err
	}
	_ = clock.Pause(ctx, retryPause)
	return v, fmt.Errorf("%s: %w", s.name, err)
}

// watchedCall is call for work that is stuck if it keeps failing. A missing entry is for the caller to report.
func watchedCall[T any](ctx context.Context, s *Stream, work *health.Work, do func(context.Context) (T, error)) (T, error) {
	v, err := call(ctx, s, do)
	if err == nil || journal.Missing(err) {
		work.Moved()
	} else if ctx.Err() == nil {
		work.Tried(explain(errors.Unwrap(err)))
	}
	return v, err
}

// explain replaces the client's vaguest errors with ones that an operator can act on.
func explain(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("NATS does not answer: see its log for a failed disk, a lost quorum or a missing permission")
	case errors.Is(err, nats.ErrReconnectBufExceeded):
		return errors.New("NATS is out of reach")
	case isFull(err):
		return fmt.Errorf("NATS has no room: %w", err)
	}
	return err
}

// Append implements [journal.Log].
func (s *Stream) Append(ctx context.Context, data []byte, after uint64) (uint64, error) {
	return watchedCall(ctx, s, s.writing, func(ctx context.Context) (uint64, error) {
		if err := s.highWater.check(journal.Anywhere); err != nil {
			return 0, err
		}
		var opts []jetstream.PublishOpt
		if after != journal.Anywhere {
			opts = append(opts, jetstream.WithExpectLastSequence(after))
		}
		reached := s.highWater.reached.Load()
		ack, err := s.js.Publish(ctx, s.subject, data, opts...)
		s.full.note(err)
		if hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
			err = cmp.Or(s.checkLast(ctx, after), err)
		}
		if err != nil {
			return 0, err
		}
		if err := s.highWater.compare(reached, ack.Sequence-1); err != nil {
			return 0, err
		}
		s.highWater.raise(ack.Sequence)
		return ack.Sequence, nil
	})
}

// checkLast returns [journal.ErrGap] if no entry could ever follow after: the stream ends sooner, or counts a last
// entry that it cannot produce. If that cannot be found out now, it returns nil.
func (s *Stream) checkLast(ctx context.Context, after uint64) error {
	x, err := s.Extent(ctx)
	if err == nil && x.Last < after && s.stream.CachedInfo().Config.Replicas == 1 {
		return fmt.Errorf("%w: %s has lost its entries %d to %d", journal.ErrGap, s.name, x.Last+1, after)
	}
	if err == nil && x.Last > 0 {
		_, err = s.getFromLeader(ctx, x.Last)
	}
	if errors.Is(err, journal.ErrNotFound) {
		if again, err := s.Extent(ctx); err == nil && again.Last == x.Last { // or it was cut meanwhile
			return fmt.Errorf("%w: %s has lost its last entry, %d", journal.ErrGap, s.name, x.Last)
		}
	}
	return nil
}

// checkWhole returns [journal.ErrGap] if the log, when last measured, had lost any entry but its oldest.
func (s *Stream) checkWhole() error {
	if state := s.stream.CachedInfo().State; state.Msgs > 0 && state.Msgs <= state.LastSeq-state.FirstSeq {
		return fmt.Errorf("%w: %s has lost %d of its entries %d to %d", journal.ErrGap, s.name, state.LastSeq-state.FirstSeq+1-state.Msgs, state.FirstSeq, state.LastSeq)
	}
	return nil
}

// Get implements [journal.Log]. Any replica may answer, but only the leader is believed that there is no such entry.
func (s *Stream) Get(ctx context.Context, seq uint64) (journal.Entry, error) {
	return watchedCall(ctx, s, s.fetching, func(ctx context.Context) (journal.Entry, error) {
		if s.highWater.check(seq) != nil {
			return journal.Entry{}, journal.ErrNotFound // what lies there now is another entry
		}
		if s.leaderReads.required() {
			return s.getFromLeader(ctx, seq)
		}
		msg, err := s.stream.GetMsg(ctx, seq)
		s.leaderReads.note(err)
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
	return s.askLeader(ctx, fmt.Appendf(nil, `{"seq":%d}`, seq))
}

func (s *Stream) lastFromLeader(ctx context.Context, subject string) (journal.Entry, error) {
	return s.askLeader(ctx, fmt.Appendf(nil, `{"last_by_subj":%q}`, subject))
}

func (s *Stream) askLeader(ctx context.Context, request []byte) (journal.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := s.js.Conn().RequestWithContext(ctx, s.api+"STREAM.MSG.GET."+s.name, request)
	if err != nil {
		return journal.Entry{}, err
	}
	var answer struct {
		Message struct {
			Seq  uint64
			Data []byte
			Time time.Time
		}
		Error *jetstream.APIError
	}
	switch err := json.Unmarshal(reply.Data, &answer); {
	case err != nil:
		return journal.Entry{}, err
	case answer.Error == nil:
		return journal.Entry{Seq: answer.Message.Seq, Data: answer.Message.Data, Time: answer.Message.Time}, nil
	case answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return journal.Entry{}, journal.ErrNotFound
	default:
		return journal.Entry{}, answer.Error
	}
}

// Last implements [journal.Log].
func (s *Stream) Last(ctx context.Context) (journal.Entry, error) {
	return watchedCall(ctx, s, s.fetching, func(ctx context.Context) (journal.Entry, error) {
		if s.leaderReads.required() {
			if e, err := s.lastFromLeader(ctx, s.subject); !errors.Is(err, journal.ErrNotFound) {
				return e, err
			}
			return s.noLast(ctx)
		}
		msg, err := s.stream.GetLastMsgForSubject(ctx, s.subject)
		s.leaderReads.note(err)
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
	x, _ := s.Extent(ctx) // without it, the cut is made at once
	step := max(cutBytes*x.Entries/uint64(max(x.Bytes, 1)), 1)
	for next := x.First() + step; next < min(before, x.Last); next += step {
		if err := s.purge(ctx, next); err != nil {
			return err
		}
	}
	return s.purge(ctx, before)
}

func (s *Stream) purge(ctx context.Context, before uint64) error {
	_, err := watchedCall(ctx, s, s.cutting, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.stream.Purge(ctx, jetstream.WithPurgeSequence(before))
	})
	return err
}

// Extent implements [journal.Log].
func (s *Stream) Extent(ctx context.Context) (journal.Extent, error) {
	return call(ctx, s, func(ctx context.Context) (journal.Extent, error) {
		reached := s.highWater.reached.Load()
		info, err := s.stream.Info(ctx)
		if err != nil {
			return journal.Extent{}, err
		}
		if info.Config.Replicas == 1 { // with more, a deposed leader may have answered
			_ = s.highWater.compare(reached, info.State.LastSeq) // the calls that it concerns fail from now on
			s.highWater.raise(info.State.LastSeq)
		}
		return journal.Extent{Last: info.State.LastSeq, Entries: info.State.Msgs, Bytes: int64(info.State.Bytes)}, nil
	})
}
