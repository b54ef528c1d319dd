package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// These tests run on synctest's clock, which also fails one that leaves a goroutine behind.

func message(id string) wire.Message { return wire.Message{Route: "r", ID: id, Payload: []byte("1")} }

// desk is a transport whose requests wait for the test to answer them.
type desk struct {
	t        *testing.T
	client   *Client
	requests chan *heldRequest
}

type heldRequest struct {
	ctx    context.Context
	ids    []string
	size   int
	answer chan *http.Response
}

func newDesk(t *testing.T) *desk {
	d := &desk{t: t, requests: make(chan *heldRequest, 100)}
	d.client, _ = New("sluice.test", Options{Transport: d})
	return d
}

func (d *desk) RoundTrip(req *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(req.Body)
	r := &heldRequest{ctx: req.Context(), size: len(body), answer: make(chan *http.Response, 1)}
	for line := range bytes.Lines(body) {
		m, err := wire.ParseMessage(line)
		if r.ids = append(r.ids, m.ID); err != nil {
			d.t.Errorf("%s: %v", line, err)
		}
	}
	d.requests <- r
	select {
	case resp := <-r.answer:
		if resp == nil {
			return nil, io.ErrUnexpectedEOF
		}
		return resp, nil
	case <-r.ctx.Done():
		return nil, r.ctx.Err()
	}
}

// next returns the next request, which must have those ids if any are given.
func (d *desk) next(ids ...string) *heldRequest {
	d.t.Helper()
	r := <-d.requests
	if len(ids) > 0 && !slices.Equal(r.ids, ids) {
		d.t.Fatalf("a request has %q, want %q", r.ids, ids)
	}
	return r
}

// send starts a caller, and returns once that waits.
func (d *desk) send(ctx context.Context, m wire.Message) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := d.client.Send(ctx, m)
		done <- err
	}()
	synctest.Wait()
	return done
}

// gather has all that start sends wait for one free request, with the others hanging until the test ends.
func (d *desk) gather(start func()) {
	var last *heldRequest
	for range maxRequests {
		d.send(d.t.Context(), message("ahead"))
		last = d.next("ahead")
	}
	start()
	last.accept()
}

func (r *heldRequest) reply(status int, retryAfter string, body []byte) {
	w := httptest.NewRecorder()
	w.Header().Set("Retry-After", retryAfter)
	w.WriteHeader(status)
	_, _ = w.Write(body)
	r.answer <- w.Result()
}

func (r *heldRequest) results(retryAfter string, results ...wire.Result) {
	body, _ := json.Marshal(wire.Results{Results: results})
	r.reply(http.StatusAccepted, retryAfter, body)
}

func (r *heldRequest) accept() {
	var results []wire.Result
	for _, id := range r.ids {
		results = append(results, wire.Result{ID: id})
	}
	r.results("", results...)
}

func refused(status int, code wire.ProblemCode) wire.Result {
	return wire.Result{Error: "no", Status: status, Code: code}
}

func codeOf(err error) wire.ProblemCode {
	if p, ok := errors.AsType[*wire.Problem](err); ok {
		return p.Code
	}
	return ""
}

func succeed(t *testing.T, callers ...<-chan error) {
	t.Helper()
	for i, done := range callers {
		if err := <-done; err != nil {
			t.Errorf("caller %d: %v", i, err)
		}
	}
}

func TestSendsThatOverlapShareARequestAndNoneWaitsForCompany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, began := newDesk(t), time.Now()
		var a, b <-chan error
		d.gather(func() { a, b = d.send(t.Context(), message("a")), d.send(t.Context(), message("b")) })
		d.next("a", "b").accept()
		succeed(t, a, b)
		if waited := time.Since(began); waited != 0 {
			t.Errorf("they waited %s", waited)
		}
	})
}

func TestABatchIsBoundedInLinesAndBytes(t *testing.T) {
	for _, test := range []struct{ callers, payload, requests int }{{maxBatchLines + 1, 1, 2}, {7, 300 << 10, 3}} {
		synctest.Test(t, func(t *testing.T) {
			d := newDesk(t)
			var callers []<-chan error
			d.gather(func() {
				for i := range test.callers {
					callers = append(callers, d.send(t.Context(), wire.Message{Route: "r", ID: fmt.Sprint(i), Payload: bytes.Repeat([]byte("1"), test.payload)}))
				}
			})
			for range test.requests {
				r := d.next()
				if r.accept(); len(r.ids) > maxBatchLines || r.size > maxBatchBytes {
					t.Errorf("a request of %d lines and %d bytes", len(r.ids), r.size)
				}
			}
			succeed(t, callers...)
		})
	}
}

func TestACancelledCallerFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDesk(t)
		early, cancelEarly := context.WithCancel(t.Context())
		late, cancelLate := context.WithCancel(t.Context())
		var first, second, third <-chan error
		d.gather(func() {
			first, second, third = d.send(early, message("early")), d.send(late, message("late")), d.send(t.Context(), message("stays"))
			cancelEarly()
			if err := <-first; !errors.Is(err, context.Canceled) || errors.Is(err, ErrUnconfirmed) {
				t.Errorf("before its request: %v", err)
			}
		})
		r := d.next("late", "stays")
		cancelLate()
		if err := <-second; !errors.Is(err, context.Canceled) || !errors.Is(err, ErrUnconfirmed) || r.ctx.Err() != nil {
			t.Errorf("during its request: %v; and the request: %v", err, r.ctx.Err())
		}
		r.accept()
		succeed(t, third)
	})
}

func TestARequestThatNobodyWaitsForIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, began := newDesk(t), time.Now()
		err := <-d.send(t.Context(), message("m"))
		if _, ok := errors.AsType[*UnreachableError](err); !ok || !errors.Is(err, ErrUnconfirmed) || time.Since(began) != DefaultTimeout {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
		if d.next("m").ctx.Err() == nil {
			t.Error("the request goes on")
		}
	})
}

func TestOnlyWhatMayPassIsSentAgainAndNoSoonerThanAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, began := newDesk(t), time.Now()
		var good, unknown, full <-chan error
		d.gather(func() {
			good, unknown, full = d.send(t.Context(), message("good")), d.send(t.Context(), message("unknown")), d.send(t.Context(), message("full"))
		})
		d.next().results("5", wire.Result{ID: "good"}, refused(400, wire.CodeUnknownRoute), refused(503, wire.CodeRouteFull))
		succeed(t, good)
		if err := <-unknown; codeOf(err) != wire.CodeUnknownRoute || errors.Is(err, ErrUnconfirmed) || time.Since(began) != 0 {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
		d.next("full").accept()
		if succeed(t, full); time.Since(began) < 5*time.Second {
			t.Errorf("it was sent again after %s", time.Since(began))
		}
	})
}

func TestRetriesKeepTheIDAndEndWithTheServersReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, began := newDesk(t), time.Now()
		var ids []string
		go func() {
			for r := range d.requests {
				if ids = append(ids, r.ids...); len(ids) == 1 {
					r.answer <- nil // the connection breaks, so it may have been stored
				} else {
					r.results("", refused(503, wire.CodeStoreFull))
				}
			}
		}()
		sent, err := d.client.Send(t.Context(), message(""))
		close(d.requests)
		if codeOf(err) != wire.CodeStoreFull || !errors.Is(err, ErrUnconfirmed) || time.Since(began) > DefaultTimeout {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
		if attempts := len(ids); attempts < 9 || attempts > 11 || sent.ID == "" || !slices.Equal(slices.Compact(ids), []string{sent.ID}) {
			t.Errorf("%d attempts with %q, and the receipt has %q", attempts, ids, sent.ID)
		}
	})
}

func TestARefusalThatMayBeForTheCompanyIsTriedAlone(t *testing.T) {
	tooLarge := refused(413, wire.CodeTooLarge)
	for name, refuse := range map[string]func(*heldRequest){
		"by a proxy": func(r *heldRequest) { r.reply(http.StatusForbidden, "", []byte("<html>")) },
		"too large":  func(r *heldRequest) { r.results("", slices.Repeat([]wire.Result{tooLarge}, len(r.ids))...) },
	} {
		synctest.Test(t, func(t *testing.T) {
			d := newDesk(t)
			var good, bad <-chan error
			d.gather(func() { good, bad = d.send(t.Context(), message("good")), d.send(t.Context(), message("bad")) })
			for range 3 {
				if r := d.next(); slices.Contains(r.ids, "bad") {
					refuse(r)
				} else {
					r.accept()
				}
			}
			if succeed(t, good); <-bad == nil || len(d.requests) > 0 {
				t.Errorf("%s: the bad one passed, or was tried once more", name)
			}
		})
	}
}

func TestAnInvalidMessageIsNeverSent(t *testing.T) {
	d := newDesk(t)
	for field, m := range map[string]wire.Message{
		"payload":  {Route: "r", Payload: []byte("1}\n" + `{"route":"other","payload":1`)},
		"priority": {Route: "r", Payload: []byte("1"), Priority: 9},
	} {
		_, err := d.client.Send(t.Context(), m)
		if p, ok := errors.AsType[*wire.Problem](err); !ok || p.Code != wire.CodeInvalid || p.Field != field {
			t.Errorf("got %v, want a problem with %s", err, field)
		}
		if _, err = d.client.SendBatch(t.Context(), []wire.Message{message("m"), m}); err == nil || !strings.HasPrefix(err.Error(), "item 2: "+field) {
			t.Errorf("in a batch: %v", err)
		}
	}
	if len(d.requests) > 0 {
		t.Error("a request was made")
	}
}

func TestAWrongTokenIsNotTriedAgainForEachMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDesk(t)
		var a, b <-chan error
		d.gather(func() { a, b = d.send(t.Context(), message("a")), d.send(t.Context(), message("b")) })
		d.next("a", "b").reply(http.StatusUnauthorized, "", []byte(`{"status":401,"code":"unauthorized","detail":"no"}`))
		if codeOf(<-a) != wire.CodeUnauthorized || codeOf(<-b) != wire.CodeUnauthorized || len(d.requests) > 0 {
			t.Errorf("a caller was not refused, or %d more requests were made", len(d.requests))
		}
	})
}

func TestATicketsKeyIsNeverAltered(t *testing.T) {
	c, requests := serve(t, refuse(http.StatusForbidden, wire.CodeForbidden))
	err := c.Tickets.Command(t.Context(), wire.Command{Action: wire.ActionResolve, Policy: "p", Key: "caf\xe9"})
	if codeOf(err) != wire.CodeInvalid || requests.Load() != 0 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
}
