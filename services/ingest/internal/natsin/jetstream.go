package natsin

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/pkg/wire"
)

const (
	jetStreamPrefix = "Nats-"
	noSchedules     = "Sluice keeps no schedules; for a later time, use " + wire.HeaderSendAt
	noSequences     = "Sluice cannot check what was stored last, as many messages share a sequence; to drop repeats, use " + nats.MsgIdHdr
	noBatches       = "Sluice takes no JetStream batches; to have all or none accepted, use one HTTP request"
)

// unsupported has, in lower case, the headers that ask a stream for something that Sluice does not do, and why not.
// Those that a server adds to what it republishes or produces ask for nothing.
var unsupported = map[string]string{
	"nats-schedule": noSchedules, "nats-schedule-target": noSchedules, "nats-schedule-source": noSchedules,
	"nats-schedule-ttl": noSchedules, "nats-schedule-time-zone": noSchedules, "nats-schedule-rollup": noSchedules,
	"nats-expected-last-sequence": noSequences, "nats-expected-last-msg-id": noSequences,
	"nats-expected-last-subject-sequence": noSequences, "nats-expected-last-subject-sequence-subject": noSequences,
	"nats-batch-id": noBatches, "nats-batch-sequence": noBatches, "nats-batch-commit": noBatches,
	"nats-rollup": "Sluice replaces no messages; cancel those that wait instead",
	"nats-incr":   "Sluice keeps no counters",
}

// applyJetStreamHeaders honours or refuses each header by which a publisher instructs a stream.
// m is nil for a ticket command. An error is a [*wire.FieldError].
func (l *Listener) applyJetStreamHeaders(h nats.Header, m *wire.Message, now time.Time) error {
	for name, values := range h {
		if name == nats.MsgIdHdr || len(name) < len(jetStreamPrefix) || !strings.EqualFold(name[:len(jetStreamPrefix)], jetStreamPrefix) {
			continue
		}
		for _, value := range values {
			if err := l.applyJetStreamHeader(strings.ToLower(name), strings.TrimSpace(value), m, now); err != nil {
				return &wire.FieldError{Field: name, Reason: err.Error()}
			}
		}
	}
	return nil
}

func (l *Listener) applyJetStreamHeader(name, value string, m *wire.Message, now time.Time) error {
	switch {
	case value == "":
	case unsupported[name] != "":
		return errors.New(unsupported[name])
	case name == "nats-expected-stream" && !slices.Contains(l.streams, value):
		return fmt.Errorf("this subject is Sluice's, and not of the stream %q", wire.Clip(value, 64))
	case name == "nats-ttl" && m == nil:
		return errors.New("a ticket command cannot expire")
	case name == "nats-ttl":
		return expire(m, value, now)
	}
	return nil
}

// expire reads a time to live as the NATS server does. The earlier of it and the message's own expiry counts.
func expire(m *wire.Message, ttl string, now time.Time) error {
	if ttl == "0" || strings.EqualFold(ttl, "never") {
		return nil
	}
	if _, err := strconv.ParseUint(ttl, 10, 64); err == nil {
		ttl += "s"
	}
	d, err := time.ParseDuration(ttl)
	at := now.Add(d).UTC()
	switch {
	case err != nil || d < time.Second || wire.CheckTime("", at) != nil:
		return errors.New(`must be a number of seconds, a duration of a second or more such as 5m, or "never"`)
	case !at.After(m.SendAt):
		return errors.New("would end before " + wire.HeaderSendAt)
	case m.ExpiresAt.IsZero() || at.Before(m.ExpiresAt):
		m.ExpiresAt = at
	}
	return nil
}
