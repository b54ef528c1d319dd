package main

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	firstLevel = 8 * time.Hour
	policies   = `policies:
  support:
    levels:
      - {after: 8h, name: low, priority: 4}
      - {after: 12h, name: medium, priority: 3}
      - {after: 16h, name: high, priority: 2}
      - {after: 20h, name: urgent, priority: 1}
`
)

// appendOpen writes the command that opens ticket n, whose data is the work's payload.
func (w work) appendOpen(b []byte, n int) []byte {
	b = appendNumber(b, `{"action":"open","policy":"support","key":"T`, n)
	return append(w.appendPayload(append(b, `","data":`...), n), "}\n"...)
}

// openTickets opens those from first to end, and waits until the escalator counts all up to end.
func openTickets(s *harness.Sluice, open func([]byte, int) []byte, first, end int) submission {
	submit := overHTTP(open, 1000, bulkSenders, s.URL+"/v1/tickets")(first, end)
	return func(ctx context.Context) error {
		if err := submit(ctx); err != nil {
			return err
		}
		return awaitTickets(ctx, s, wire.TicketCounts{Open: end})
	}
}

func awaitTickets(ctx context.Context, s *harness.Sluice, want wire.TicketCounts) error {
	return s.Await(ctx, func() error {
		status, err := s.Status(ctx)
		if err == nil && (status.Tickets == nil || *status.Tickets != want) {
			err = fmt.Errorf("of %+v, the escalator has %+v", want, status.Tickets)
		}
		return err
	})
}

// opening times tickets from the first byte sent until the escalator has them all, after a warm-up like throughput's.
func opening(w work) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		if err := oneProcess(ctx, s, policies); err != nil {
			return nil, err
		}
		warm := w.warmUp()
		if err := openTickets(s.api(), w.appendOpen, 0, warm)(ctx); err != nil {
			return nil, err
		}
		open := openTickets(s.api(), w.appendOpen, warm, warm+w.messages)
		return timed(ctx, s, w.messages, func() (time.Time, error) {
			err := open(ctx)
			return time.Now(), err
		})
	}
}

const (
	ticketBytes unit = "B a ticket"
	idleCPU     unit = "% of a core when idle"
)

// escalation opens many tickets, watches the escalator idle, and then has more fall due at 1,000 a second.
// A ticket's memory is the growth of the escalator's own process, less the ticket's data.
func (b *bench) escalation(w work) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		if err := apart(wire.Escalator)(ctx, s, policies); err != nil {
			return nil, err
		}
		escalator := s.sluices[1]
		empty, err := escalator.Usage()
		if err != nil {
			return nil, err
		}
		if err := openTickets(s.api(), w.appendOpen, 0, w.messages)(ctx); err != nil {
			return nil, err
		}
		length := b.span(10*time.Second, 2*time.Second)
		idle, err := watchIdle(ctx, s, escalator, length, length)
		if err != nil {
			return nil, err
		}
		late, fired, err := lateness(ctx, s.api(), w, b.span(30*time.Second, 2*time.Second))
		if err != nil {
			return nil, err
		}
		full, err := escalator.Usage()
		return append(spread(late), figure{quantile(fired, 0.99), "ms at p99 by the events' own times"},
			figure{float64(full.RSS-empty.RSS)/float64(w.messages+len(late)) - float64(w.size), ticketBytes},
			figure{megabytes(full.PeakRSS), peakMB}, idle.of(idleCPU),
		), err
	}
}

// lateness opens more tickets, dated so that one falls due each millisecond for that long. It returns how
// many milliseconds after its due time a subscriber got each event, and how many after it the event says it fired.
func lateness(ctx context.Context, s *harness.Sluice, w work, length time.Duration) (late, fired []float64, err error) {
	const lead = 5 * time.Second
	due := int(length.Milliseconds())
	conn, err := nats.Connect(s.NATSURL)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	events, err := conn.SubscribeSync(wire.DefaultNamespace.Due("support"))
	if err != nil {
		return nil, nil, err
	}
	start := time.Now().Add(lead)
	err = openTickets(s, func(b []byte, n int) []byte {
		return w.appendDatedOpen(b, n, start.Add(time.Duration(n-w.messages)*time.Millisecond-firstLevel))
	}, w.messages, w.messages+due)(ctx)
	if err != nil {
		return nil, nil, err
	}
	if time.Now().After(start) {
		return nil, nil, fmt.Errorf("opening %d tickets took over %v, so some were overdue from the start", due, lead)
	}
	ctx, cancel := context.WithTimeout(ctx, lead+length+stallTimeout)
	defer cancel()
	for seen := map[string]bool{}; len(seen) < due; {
		event, err := events.NextMsgWithContext(ctx)
		if err != nil {
			return nil, nil, fmt.Errorf("after %d of %d due events: %w", len(seen), due, err)
		}
		key, dueAt := gjson.GetBytes(event.Data, "key").Str, gjson.GetBytes(event.Data, "due_at").Time()
		by := time.Since(dueAt)
		if by < 0 || seen[key] {
			return nil, nil, fmt.Errorf("a due event came early, or twice: %s", event.Data)
		}
		seen[key], late = true, append(late, milliseconds(by))
		fired = append(fired, milliseconds(gjson.GetBytes(event.Data, "at").Time().Sub(dueAt)))
	}
	return late, fired, nil
}
