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
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/pkg/wire"
)

// serve returns a client of a server whose handlers answer one request each, and the last all further ones.
func serve(t *testing.T, handlers ...http.HandlerFunc) (*Client, *atomic.Int64) {
	t.Helper()
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(requests.Add(1)), len(handlers))-1](w, r)
	}))
	t.Cleanup(server.Close)
	c, err := New(strings.TrimPrefix(server.URL, "http://")+"/", Options{Token: "secret\n"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c, &requests
}

func refuse(status int, code wire.ProblemCode) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(wire.Problem{Status: status, Code: code, Detail: "no"})
	}
}

func TestACallRepeatsTheSameBodyUntilItIsAccepted(t *testing.T) {
	c, requests := serve(t,
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		refuse(http.StatusServiceUnavailable, wire.CodeUnconfirmed),
		func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.WriteHeader(http.StatusAccepted)
			fmt.Fprintf(w, `{"ids":[%q,%q]}`, body, r.Header.Get("Authorization"))
		})
	accepted, err := c.Messages.SendLines(t.Context(), []byte("lines"))
	if err != nil || !slices.Equal(accepted.IDs, []string{"lines", "Bearer secret"}) || requests.Load() != 3 {
		t.Errorf("got %q, %v after %d requests", accepted.IDs, err, requests.Load())
	}
}

func TestFinalAnswersAreNotRepeated(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"no":                  refuse(http.StatusBadRequest, wire.CodeInvalid),
		"gave 302 Found":      func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
		"that is not Sluice":  func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"answer that is not":  func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") },
		"gave 404 Not Found;": http.NotFound,
	} {
		c, requests := serve(t, handler)
		if _, err := c.Messages.SendLines(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) || requests.Load() != 1 {
			t.Errorf("got %v after %d requests, want %q after one", err, requests.Load(), want)
		}
	}
}

func TestAServerThatWasNeverThere(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	for _, failFast := range []bool{true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		c, err := New(strings.Replace(gone.URL, "//", "//user:hunter2@", 1), Options{FailFast: failFast, OnRetry: func(error) { cancel() }})
		if err != nil {
			t.Fatal(err)
		}
		_, err = c.Send(ctx, message("m"))
		if _, ok := errors.AsType[*UnreachableError](err); !ok || errors.Is(err, ErrUnconfirmed) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
		if retried := errors.Is(err, context.Canceled); retried == failFast {
			t.Errorf("with FailFast %t: %v", failFast, err)
		}
	}
}

func TestItLinksNoNATS(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").CombinedOutput()
	if err != nil || !bytes.Contains(deps, []byte("sluice/pkg/wire")) {
		t.Fatalf("%v: %s", err, deps)
	}
	for dep := range strings.Lines(string(deps)) {
		if strings.Contains(dep, "nats-io") || strings.Contains(dep, "sluice/internal") {
			t.Errorf("it links %s", dep)
		}
	}
}

func TestListsFollowTheCursorPastAShortPage(t *testing.T) {
	c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{
			"":  `{"tickets":[{"key":"a"}],"next":"1"}`,
			"1": `{"tickets":[],"next":"2"}`,
			"2": `{"tickets":[{"key":"b"}]}`,
		}[r.FormValue("after")])
	})
	for limit, want := range []string{"ab", "a", "ab"} {
		got := ""
		for ticket, err := range c.Tickets.List(t.Context(), TicketFilter{}, limit) {
			if err != nil {
				t.Fatal(err)
			}
			got += ticket.Key
		}
		if got != want {
			t.Errorf("with limit %d: got %q, want %q", limit, got, want)
		}
	}
}

func TestATestsPayloadIsNotEscaped(t *testing.T) {
	const payload = `{"text":"<b>Q&A</b>"}`
	c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !bytes.Contains(body, []byte(payload)) {
			t.Errorf("sent %s", body)
		}
		_, _ = io.WriteString(w, "{}")
	})
	if _, err := c.Routes.Test(t.Context(), "r", wire.TestRequest{Payload: json.RawMessage(payload)}); err != nil {
		t.Fatal(err)
	}
}
