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
	return b.scanCounting(ctx, b.due, yield)
}

// ScanConfig is like ScanDue, for each key of the config bucket. The value of a deleted key is empty.
func (b *Broker) ScanConfig(ctx context.Context, yield func(key string, value []byte)) (unreadable int, _ error) {
	return b.scanCounting(ctx, b.config.stream, func(m Scanned) error {
		yield(strings.TrimPrefix(m.Subject, b.config.prefix), m.Data)
		return nil
	})
}

// scanCounting is for a stream in which a gap is no sign of damage, so it goes by the server's counts.
func (b *Broker) scanCounting(ctx context.Context, s *Stream, yield func(Scanned) error) (unreadable int, _ error) {
	read := 0
	if err := s.Scan(ctx, 1, func(m Scanned) error { read++; return yield(m) }); err != nil {
		return 0, err
	}
	// The client leaves out what the server has lost.
	var info struct {
		Error *jetstream.APIError
		State struct {
			Messages int
			Lost     struct{ Msgs []uint64 }
		}
	}
	err := b.Await(ctx, func() error {
		reply, err := call(ctx, s, func(ctx context.Context) (*nats.Msg, error) {
			return s.js.Conn().RequestWithContext(ctx, s.api+"STREAM.INFO."+s.name, nil)
		})
		if err != nil {
			return err
		}
		info.Error = nil
		if err := json.Unmarshal(reply.Data, &info); err != nil || info.Error == nil {
			return err
		}
		return info.Error
	})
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
		if _, err := s.askLeader(ctx, fmt.Appendf(nil, `{"seq":%d,"next_by_subj":">"}`, from)); errors.Is(err, journal.ErrNotFound) {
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
		msg, meta, err := pulls.nth(waiting, n)
		cancel()
		if err != nil {
			return err
		}
		if !yield(Scanned{journal.Entry{Seq: meta.Sequence.Stream, Data: msg.Data, Time: meta.Timestamp}, msg.Subject}) {
			break
		}
		pending = meta.NumPending
	}
	return nil
}
