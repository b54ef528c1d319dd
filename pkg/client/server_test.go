package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/app"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

// The examples, and the tests in this file, share one real server.
var serverURL string

const (
	token     = "the-operators-token"
	sendToken = "a-token-for-two-routes"
	config    = `
routes:
  sms:     { connectors: &print [{ name: a, stdout: {} }] }
  hook:    { connectors: *print }
  held:    { connectors: *print }
  private: { connectors: *print }
  billing: { connectors: *print, subscribe: { topics: [invoice.*] } }
  ledger:  { connectors: *print, subscribe: { topics: [invoice.paid] } }
  stuck:   { connectors: *print, subscribe: { topics: [order.*] } }
policies:
  support: { levels: [{ after: 8h, name: late }] }
tokens:
  sender: { secret: ` + sendToken + `, may: [send], routes: [hook, stuck], topics: [invoice.*, order.*] }`
)

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "sluice-client-")
	check(err)
	defer os.RemoveAll(folder)
	o := app.Defaults()
	o.Config, err = configfile.Parse("config", []byte(config))
	check(err)
	o.HTTP, o.NATSListen, o.Data, o.Token, o.MaxStore = "127.0.0.1:0", "", folder, token, 128<<20
	o.Log, o.Stdout = slog.New(slog.DiscardHandler), io.Discard
	ctx, stop := context.WithCancel(context.Background())
	server, err := app.Start(ctx, o)
	check(err)
	serverURL = server.URL()
	m.Run()
	stop()
	check(server.Wait())
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func connect(t testing.TB, o client.Options) *client.Client {
	c, err := client.New(serverURL, o)
	check(err)
	t.Cleanup(c.Close)
	return c
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func codeOf(err error) wire.ProblemCode {
	if p, ok := errors.AsType[*wire.Problem](err); ok {
		return p.Code
	}
	return ""
}

var large = json.RawMessage(`"` + strings.Repeat("x", 300<<10) + `"`)

// untilFull returns a context that ends once onRetry has been told so many times of a full route.
func untilFull(t *testing.T, times int64) (ctx context.Context, onRetry func(error)) {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	var told atomic.Int64
	return ctx, func(cause error) {
		if codeOf(cause) == wire.CodeRouteFull && told.Add(1) == times {
			cancel()
		}
	}
}

// fill pauses a route, and sends to it until it is refused.
func fill(t *testing.T, route string) {
	ctx, onRetry := untilFull(t, 1)
	c := connect(t, client.Options{Token: token, OnRetry: onRetry})
	_, err := c.Routes.Pause(t.Context(), route)
	for err == nil {
		_, err = c.Send(ctx, wire.Message{Route: route, Payload: large})
	}
	if codeOf(err) != wire.CodeRouteFull {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_, err := c.Messages.CancelSelected(context.Background(), route, wire.Selection{All: true})
		check(err)
	})
}

func TestEachCallerOfASharedRequestGetsItsOwnAnswer(t *testing.T) {
	const each = 8
	fill(t, "stuck")
	giveUp, onRetry := untilFull(t, each)
	var requests atomic.Int64
	c := connect(t, client.Options{Token: sendToken, OnRetry: onRetry, Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		requests.Add(1)
		return http.DefaultTransport.RoundTrip(r)
	})})
	one := json.RawMessage("1")
	cases := []struct {
		m       wire.Message
		code    wire.ProblemCode
		copies  int
		skipped []string
	}{
		{m: wire.Message{Route: "hook", Payload: one}, copies: 1},
		{m: wire.Message{Route: "hook", Payload: json.RawMessage("{\n\"a\": {\"b\": 1}\n}\n")}, copies: 1},
		{m: wire.Message{Route: "hook", Payload: []byte{0, '\n', 0xff}, ContentType: wire.BytesType}, copies: 1},
		{m: wire.Message{Route: "hook", Payload: json.RawMessage(strings.Repeat("[\n", wire.MaxNesting) + strings.Repeat("]", wire.MaxNesting))}, code: wire.CodeInvalid},
		{m: wire.Message{Route: "hook", Topic: "invoice.paid", Payload: one}, code: wire.CodeInvalid},
		{m: wire.Message{Route: "nowhere", Payload: one}, code: wire.CodeUnknownRoute},
		{m: wire.Message{Route: "private", Payload: one}, code: wire.CodeUnknownRoute},
		{m: wire.Message{Topic: "payroll.run", Payload: one}, code: wire.CodeForbidden},
		{m: wire.Message{Topic: "invoice.paid", Payload: one}, copies: 2},
		{m: wire.Message{Topic: "invoice.sent", Payload: one}, copies: 1},
		{m: wire.Message{Route: "stuck", Payload: large}, code: wire.CodeRouteFull},
		{m: wire.Message{Topic: "order.placed", Payload: large}, skipped: []string{"stuck"}},
	}
	var callers sync.WaitGroup
	for i := range each * len(cases) {
		callers.Go(func() {
			want, ctx := cases[i%len(cases)], t.Context()
			if want.code == wire.CodeRouteFull {
				ctx = giveUp
			}
			sent, err := c.Send(ctx, want.m)
			if codeOf(err) != want.code || (err == nil) != (want.code == "") || sent.Copies != want.copies || !slices.Equal(sent.Skipped, want.skipped) {
				t.Errorf("case %d: got %+v, %v", i%len(cases), sent, err)
			}
		})
	}
	callers.Wait()
	if n := int(requests.Load()); n >= each*len(cases) {
		t.Errorf("%d requests, so none was shared", n)
	}
}

func TestEachCallersSendsAreStoredOnceAndInOrderThoughAnswersAreLost(t *testing.T) {
	var requests atomic.Int64
	c := connect(t, client.Options{Token: token, Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		resp, err := http.DefaultTransport.RoundTrip(r)
		if n := requests.Add(1); err == nil && n%7 == 0 && n < 30 {
			return nil, errors.Join(io.ErrUnexpectedEOF, resp.Body.Close())
		}
		return resp, err
	})})
	_, err := c.Routes.Pause(t.Context(), "held")
	check(err)
	const callers, each = 20, 15
	var sending sync.WaitGroup
	for caller := range callers {
		sending.Go(func() {
			for n := range each {
				if _, err := c.Send(t.Context(), wire.Message{Route: "held", To: fmt.Sprint(caller), Payload: fmt.Append(nil, n)}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	sending.Wait()
	last, err := c.Send(t.Context(), wire.Message{Route: "held", To: "last", Payload: []byte("0")})
	check(err)
	_, err = c.Messages.Status(t.Context(), "held", last.Ref) // after which the list has all
	check(err)

	next, total := map[string]int{}, 0
	for m, err := range c.Messages.Waiting(t.Context(), "held", client.MessageFilter{}, 0) {
		check(err)
		if !bytes.Equal(m.Payload, fmt.Append(nil, next[m.To])) {
			t.Fatalf("caller %s has %s in place %d", m.To, m.Payload, next[m.To])
		}
		next[m.To]++
		total++
	}
	done, err := c.Messages.CancelSelected(t.Context(), "held", wire.Selection{All: true})
	if want := callers*each + 1; err != nil || total != want || done.Affected != want {
		t.Errorf("%d were listed and %d cancelled, want %d: %v", total, done.Affected, want, err)
	}
}

func TestOnceAMessageHasEndedHistoryHasIt(t *testing.T) {
	c := connect(t, client.Options{Token: token})
	var callers sync.WaitGroup
	for range 8 { // enough for the dispatcher to rest between its commits
		callers.Go(func() {
			for range 10 {
				batch := slices.Repeat([]wire.Message{{Route: "hook", Payload: []byte("1")}}, 20)
				_, err := c.SendBatch(t.Context(), batch)
				check(err)
				ref := wire.Ref{ID: batch[0].ID}
				_, err = c.Wait(t.Context(), "hook", ref)
				check(err)
				entries := 0
				for _, err := range c.History.Search(t.Context(), wire.HistoryFilter{Route: "hook", ID: ref.ID}, 0) {
					check(err)
					entries++
				}
				if entries != 1 {
					t.Errorf("history has %d entries", entries)
				}
			}
		})
	}
	callers.Wait()
}

// BenchmarkSend has callers that each send one message and wait. Their server is in the same process. The messages
// have expired, so that delivering them takes little of its time.
func BenchmarkSend(b *testing.B) {
	m := wire.Message{Route: "hook", Payload: json.RawMessage(`"` + strings.Repeat("x", 254) + `"`), ExpiresAt: time.Now()}
	for _, callers := range []int64{1, 64, 1024} {
		b.Run(fmt.Sprint(callers), func(b *testing.B) {
			c := connect(b, client.Options{Token: token})
			var sent atomic.Int64
			var sending sync.WaitGroup
			for range callers {
				sending.Go(func() {
					for sent.Add(1) <= int64(b.N) {
						_, err := c.Send(b.Context(), m)
						check(err)
					}
				})
			}
			sending.Wait()
		})
	}
}

func TestATicketsDataIsSentAsItIs(t *testing.T) {
	c := connect(t, client.Options{Token: token})
	data := json.RawMessage(`{"html":"` + strings.Repeat("<br>", wire.MaxData/5) + `"}`)
	if err := c.Tickets.Command(t.Context(), wire.Command{Action: wire.ActionOpen, Policy: "support", Key: "markup", Data: data}); err != nil {
		t.Fatal(err)
	}
	check(c.Tickets.Command(t.Context(), wire.Command{Action: wire.ActionResolve, Policy: "support", Key: "markup"}))
}
