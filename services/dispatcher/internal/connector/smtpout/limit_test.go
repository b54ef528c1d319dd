package smtpout

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

// sendAll sends n mails at once, and returns how many were delivered.
func sendAll(t *testing.T, c connector.Connector, n int) (delivered int) {
	kinds := make(chan connector.Kind)
	for range n {
		go func() { kinds <- c.Send(t.Context(), ct.Hello(), &ct.Gate{}).Kind }()
	}
	for range n {
		if <-kinds == connector.Delivered {
			delivered++
		}
	}
	return delivered
}

func TestAMailTooManyIsThrottledAndFewerGoAfterwards(t *testing.T) {
	const allowed, first = 3, 10
	var under atomic.Int32
	refused := make(chan struct{})
	server := ct.StartMail(t, &ct.MailServer{
		Refuse: func(step, _ string) string {
			if step == "data" && under.Add(1) > allowed {
				under.Add(-1)
				return "432 4.3.2 Concurrent connections limit exceeded"
			}
			return ""
		},
		Arrive: func(string) {
			<-refused
			under.Add(-1)
		},
	})
	c := ct.Open(t, New, config.Route{}, config.Connector{SMTP: server.Config()}, connector.Options{Now: new(ct.Clock).Now})
	// Every session is open before any mail leaves, and the first to arrive stay until the others are refused.
	var connected, sent sync.WaitGroup
	connected.Add(first)
	var throttled atomic.Int32
	for range first {
		sent.Go(func() {
			gate := &ct.Gate{Decide: func() error { connected.Done(); connected.Wait(); return nil }}
			if c.Send(t.Context(), ct.Hello(), gate).Kind == connector.Throttled && throttled.Add(1) == first-allowed {
				close(refused)
			}
		})
	}
	sent.Wait()
	if n := sendAll(t, c, 40); n != 40 || server.Conns.Load() != first {
		t.Errorf("%d delivered, after %d connections", n, server.Conns.Load())
	}
}

func TestAMailWaitsWhenItsSessionIsOneTooMany(t *testing.T) {
	server := ct.StartMail(t, &ct.MailServer{MaxSessions: 1})
	if n := sendAll(t, openSMTP(t, server.Config()), 30); n != 30 {
		t.Errorf("%d delivered", n)
	}
	// That session is still open, and a connector that has none has nothing to wait for.
	ct.Expect(t, openSMTP(t, server.Config()), ct.Hello(), connector.Throttled)
}

func TestTheLimitRisesAgainAndAWaitCanBeInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newSessionLimit(time.Now)
		l.open.Add(1)
		l.lower()
		acquire := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return l.acquire(ctx)
		}
		for round := range 3 {
			if first, second := acquire(), acquire(); first != nil || second == nil {
				t.Fatalf("round %d: %v, then %v", round, first, second)
			}
			time.Sleep(raiseEvery)
		}
	})
}

func TestIdleSessionsAreClosedWhenThereAreTooMany(t *testing.T) {
	const opened = 5
	server := ct.StartMail(t, &ct.MailServer{Refuse: func(step, address string) string {
		return map[string]string{"rcpt busy@example.org": "432 4.3.2 Concurrent connections limit exceeded"}[step+" "+address]
	}})
	c := ct.Open(t, New, config.Route{}, config.Connector{SMTP: server.Config()}, connector.Options{})
	var connected, sent sync.WaitGroup
	connected.Add(opened)
	for range opened {
		sent.Go(func() {
			c.Send(t.Context(), ct.Hello(), &ct.Gate{Decide: func() error { connected.Done(); connected.Wait(); return nil }})
		})
	}
	sent.Wait()
	ct.Expect(t, c, ct.Request("busy@example.org", ct.Text("hi")), connector.Throttled)
	if open := ct.Must(c.(*smtpConnector).relay.Get(time.Now())).limit.open.Load(); open != 0 {
		t.Errorf("%d sessions are still open", open)
	}
}
