package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/journal"
)

// scanAttempts is how many consumers in a row may bring nothing before a scan gives up.
const scanAttempts = 20

// Scanned is a message that a scan has come to.
type Scanned struct {
	journal.Entry
	Subject string
}

// ScanDue is [Stream.Scan] for the due events. It also counts those that the server has, or had, and cannot read.
func (b *Broker) ScanDue(ctx context.Context, yield func(Scanned) error) (unreadable int, _ error) {
	return b.scanNamed(ctx, b.Namespace.DueStream(), yield)
}

// ScanConfig is like ScanDue, for each key of the config bucket. The value of a deleted key is empty.
func (b *Broker) ScanConfig(ctx context.Context, yield func(key string, value []byte)) (unreadable int, _ error) {
	bucket := b.Config.Bucket()
	return b.scanNamed(ctx, "KV_"+bucket, func(m Scanned) error {
		yield(strings.TrimPrefix(m.Subject, "$KV."+bucket+"."), m.Data)
		return nil
	})
}

// scanNamed is for a stream in which a gap is no sign of damage, so it goes by the server's counts.
func (b *Broker) scanNamed(ctx context.Context, name string, yield func(Scanned) error) (unreadable int, _ error) {
	s := *b.Aside // for its connection
	s.name, s.log = name, b.log.With("stream", name)
	err := b.Await(ctx, func() (err error) {
		s.stream, err = b.JS.Stream(ctx, name)
		return err
	})
	if err != nil {
		return 0, err
	}
	read := 0
	if err := s.Scan(ctx, 1, func(m Scanned) error { read++; return yield(m) }); err != nil {
		return 0, err
	}
	var info struct {
		State struct {
			Messages int
			Lost     struct{ Msgs []uint64 }
		}
	}
	err = b.Await(ctx, func() error { return s.ask(ctx, "STREAM.INFO.", nil, &info) })
	return max(info.State.Messages-read, 0) + len(info.State.Lost.Msgs), err
}

// Scan hands over what a stream holds from that sequence on, in order. Unlike Read it passes over gaps, and
// ends at the last message. It returns yield's first error.
func (s *Stream) Scan(ctx context.Context, from uint64, yield func(Scanned) error) error {
	for failures := 0; ; failures++ {
		var stopped error
		err := s.scan(ctx, from, func(m Scanned) bool {
			from, failures, stopped = m.Seq+1, 0, yield(m)
			return stopped == nil
		})
		if stopped != nil {
			return stopped
		}
		// The consumer may have been on a replica that lags, or have waited for a message that proved damaged.
		next := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":">"}`, from)
		if errors.Is(s.ask(ctx, "STREAM.MSG.GET.", next, &struct{}{}), jetstream.ErrMsgNotFound) {
			return nil
		}
		if stop := clock.Pause(ctx, retryPause); stop != nil {
			return stop
		}
		if failures == scanAttempts {
			return fmt.Errorf("reading %s from %d on: %w", s.name, from, cmp.Or(err, errInterrupted))
		}
	}
}

// ask makes a request of the stream's leader by hand, for what the client does not offer. answer takes the JSON.
func (s *Stream) ask(ctx context.Context, api string, request []byte, answer any) error {
	reply, err := call(ctx, s, func(ctx context.Context) (*nats.Msg, error) {
		return s.js.Conn().RequestWithContext(ctx, s.api+api+s.name, request)
	})
	if err != nil {
		return err
	}
	var refused struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(reply.Data, &refused); err != nil {
		return err
	}
	if refused.Error != nil {
		return refused.Error
	}
	return json.Unmarshal(reply.Data, answer)
}

// scan reads through one consumer.
func (s *Stream) scan(ctx context.Context, from uint64, yield func(Scanned) bool) error {
	info, err := s.newConsumer(ctx, from, "")
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		_ = s.stream.DeleteConsumer(ctx, info.Name) // or else it expires
	}()
	pulls, err := newPuller(s.js.Conn(), s.api, info)
	if err != nil {
		return err
	}
	defer pulls.close()
	for n, pending := uint64(1), info.NumPending; pending > 0; n++ {
		// A server that finds a file damaged as it reads has fewer messages than it said.
		waiting, cancel := context.WithTimeout(ctx, 2*callTimeout)
		msg, err := pulls.next(waiting)
		cancel()
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if meta.Sequence.Consumer != n {
			return errInterrupted
		}
		if !yield(Scanned{journal.Entry{Seq: meta.Sequence.Stream, Data: msg.Data, Time: meta.Timestamp}, msg.Subject}) {
			break
		}
		pending = meta.NumPending
	}
	return nil
}
