package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	waveSeconds   unit = "s for the notices"
	worstPage     unit = "ms for the slowest page"
	dueSeconds    unit = "s for the due events"
	dueLag        unit = "s of lag in status"
	reportSeconds unit = "s for the report"

	pageEvery = 250 * time.Millisecond
	// askEvery keeps the questions about a wave from costing a tenth of a core.
	askEvery = pageEvery / 2
	// The wave's notices and the pages share a route, and so every queue on the way to it.
	waveConfig = `routes:
  sms: {connectors: [{name: c, rate: 100/s, http: {url: %q}}]}
policies:
  support: {levels: [{after: %s, name: low, priority: 4, notify: [{route: sms, to: "{{.key}}"}]}]}
  page: {levels: [{after: 0s, name: page, priority: 1, notify: [{route: sms, to: ann}]}]}
`
)

// withoutBatches is a layout whose stream of due events takes no atomic batches, like one that an older NATS made.
func withoutBatches(start layout) layout {
	return func(ctx context.Context, s *system, config string) error {
		if err := start(ctx, s, config); err != nil {
			return err
		}
		if err := withJetStream(s.api().NATSURL, func(js jetstream.JetStream) error {
			stream, err := js.Stream(ctx, wire.DefaultNamespace.DueStream())
			if err != nil {
				return err
			}
			config := stream.CachedInfo().Config
			config.AllowAtomicPublish = false
			_, err = js.UpdateStream(ctx, config)
			return err
		}); err != nil {
			return err
		}
		if err := s.api().Stop(); err != nil {
			return err
		}
		return s.api().Restart(ctx)
	}
}

// appendDatedOpen is [work.appendOpen] with a date.
func (w work) appendDatedOpen(b []byte, n int, at time.Time) []byte {
	b = w.appendOpen(b, n)
	return append(at.AppendFormat(append(b[:len(b)-len("}\n")], `,"at":"`...), time.RFC3339Nano), "\"}\n"...)
}

// wave has all the tickets fall due at one instant, and opens a page four times a second until the dispatcher
// has all of their notices.
func (b *bench) wave(w work, start layout) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		receiver, err := s.newReceiver(harness.Answer{})
		if err != nil {
			return nil, err
		}
		if err := start(ctx, s, fmt.Sprintf(waveConfig, receiver.URL, "1d")); err != nil {
			return nil, err
		}
		api, opened := s.api(), time.Now()
		if err := openTickets(api, func(b []byte, n int) []byte { return w.appendDatedOpen(b, n, opened) }, 0, w.messages)(ctx); err != nil {
			return nil, err
		}
		// Only now is it known how soon they can fall due. The edit is over well before.
		due := time.Now().Add(b.span(10*time.Second, 2*time.Second))
		if err := api.Call(ctx, http.MethodPut, "/v1/config", fmt.Appendf(nil, waveConfig, receiver.URL, due.Round(0).Sub(opened.Round(0))), nil); err != nil {
			return nil, err
		}
		if err := errors.Join(sleep(ctx, time.Until(due)), s.startProfile(ctx)); err != nil {
			return nil, err
		}
		before, err := s.usage()
		if err != nil {
			return nil, err
		}
		pages, err := pageUntilNotified(ctx, api, w.messages)
		if err != nil {
			return nil, err
		}
		notified := time.Since(due)
		between, err := s.usage()
		if err != nil {
			return nil, err
		}
		lag, err := awaitDueStream(ctx, api)
		if err != nil {
			return nil, err
		}
		stored := time.Since(due)
		delays, err := pageDelays(ctx, receiver, pages)
		if err != nil {
			return nil, err
		}
		after, err := s.usage()
		return figures{
			{notified.Seconds(), waveSeconds}, {(between.CPU - before.CPU).Seconds(), "s of CPU for them"}, {slices.Max(delays), worstPage},
			{stored.Seconds(), dueSeconds}, {(after.CPU - between.CPU).Seconds(), "s more of CPU"}, {lag, dueLag}, {megabytes(after.PeakRSS), peakMB},
		}, err
	}
}

// pageUntilNotified returns when it began to send each page, by its key.
func pageUntilNotified(ctx context.Context, api *harness.Sluice, notices int) (pages map[string]time.Time, _ error) {
	pages = map[string]time.Time{}
	var last time.Time
	return pages, api.Await(ctx, func() error {
		if key := fmt.Sprint("P", len(pages)); time.Since(last) >= pageEvery {
			last = time.Now()
			if err := api.Command(ctx, wire.Command{Action: wire.ActionOpen, Policy: "page", Key: key}); err != nil {
				return err
			}
			pages[key] = last
		}
		if err := sleep(ctx, askEvery); err != nil {
			return err
		}
		route, err := api.Route(ctx, "sms")
		// The last page may still be on its way.
		if known := int(route.Waiting + route.Delivered); err == nil && known < notices+len(pages)-1 {
			err = fmt.Errorf("the dispatcher has %d of %d notices", known, notices)
		}
		return err
	})
}

// awaitDueStream returns once no due event waits for its stream, with the most seconds of lag that status showed.
func awaitDueStream(ctx context.Context, api *harness.Sluice) (lag float64, err error) {
	err = api.Await(ctx, func() error {
		status, err := api.Status(ctx)
		if status.Due != nil {
			lag = max(lag, status.Due.LagSeconds)
		}
		if err == nil && (len(status.Problems) > 0 || status.Due != nil && status.Due.Waiting > 0) {
			err = cmp.Or(sleep(ctx, askEvery), fmt.Errorf("the due events stand at %+v, with the problems %q", status.Due, status.Problems))
		}
		return err
	})
	return lag, err
}

func pageDelays(ctx context.Context, receiver *harness.Receiver, pages map[string]time.Time) (delays []float64, err error) {
	seen := 0
	_, err = receiver.Wait(ctx, func(requests []harness.Request) bool {
		for ; seen < len(requests); seen++ {
			if sent, isPage := pages[gjson.GetBytes(requests[seen].Body, "key").Str]; isPage {
				delays = append(delays, milliseconds(requests[seen].At.Sub(sent)))
			}
		}
		return len(delays) >= len(pages)
	})
	return delays, err
}

// report resolves tickets that took from no time to ten hours, and times a report on them by a field of their data.
func report(w work) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		if err := oneProcess(ctx, s, "policies: {support: {levels: [{after: 30d, name: late, breach: true}]}}"); err != nil {
			return nil, err
		}
		api, now := s.api(), time.Now()
		err := overHTTP(func(b []byte, n int) []byte {
			b = appendNumber(b, `{"action":"open","policy":"support","key":"T`, n)
			b = now.Add(-time.Duration(n*7919%36_000_000)*time.Millisecond).AppendFormat(append(b, `","at":"`...), time.RFC3339Nano)
			b = appendNumber(w.appendPayload(append(b, `","data":{"body":`...), n), `,"tier":"t`, n%5)
			return append(appendNumber(b, `"}}`+"\n"+`{"action":"resolve","policy":"support","key":"T`, n), "\"}\n"...)
		}, 500, bulkSenders, api.URL+"/v1/tickets")(0, w.messages)(ctx)
		if err == nil {
			err = errors.Join(awaitTickets(ctx, api, wire.TicketCounts{Resolved: w.messages}), s.startProfile(ctx))
		}
		if err != nil {
			return nil, err
		}
		before, err := s.usage()
		if err != nil {
			return nil, err
		}
		var report wire.SLAReport
		began := time.Now()
		if err := api.Call(ctx, http.MethodGet, "/v1/reports/sla?by=data.tier", nil, &report); err != nil {
			return nil, err
		}
		took, resolved := time.Since(began), 0
		for _, row := range report.Rows {
			resolved += row.Resolved
		}
		if resolved != w.messages {
			return nil, fmt.Errorf("the report has %d of %d tickets", resolved, w.messages)
		}
		after, err := s.usage()
		return figures{{took.Seconds(), reportSeconds}, {(after.CPU - before.CPU).Seconds(), "s of CPU"}}, err
	}
}
