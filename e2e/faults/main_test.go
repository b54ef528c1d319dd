//go:build chaos

// Package faults runs the real binary against receivers that fail in part: by message, by recipient or for a time.
// Each test is a timeline in real time, and logs what it measured beside the right outcome.
//
// Tests named TestHeavy... need the CPU, and run one at a time. The rest mostly wait, and then run together.
// $SLUICE_BIN names another binary to test.
package faults

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

var scale = flag.Float64("scale", 1, "multiply the sizes of the heavy tests by this `factor`")

func scaled(n int) int { return max(1, int(float64(n)**scale)) }

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // the command line is parsed later, and wins
	harness.Main(m)
}

// outcome logs a measurement beside the right outcome, and fails the test unless they agree.
func outcome(t *testing.T, agree bool, right, format string, args ...any) {
	t.Helper()
	measured := fmt.Sprintf(format, args...)
	if agree {
		t.Logf("%s (right: %s)", measured, right)
	} else {
		t.Errorf("WRONG: %s (right: %s)", measured, right)
	}
}

// serve runs a Sluice whose config is the format, filled in.
func serve(t *testing.T, format string, args ...any) *harness.Sluice {
	t.Helper()
	return harness.Serve(t, harness.Options{Config: fmt.Sprintf(format, args...)})
}

// receive starts a receiver that answers by a script.
func receive(t *testing.T, script func(harness.Request) harness.Answer) *harness.Receiver {
	r := harness.Receive(t)
	r.Script(script)
	return r
}

func always(answer harness.Answer) func(harness.Request) harness.Answer {
	return func(harness.Request) harness.Answer { return answer }
}

// answerIf is a script that gives the answer where the id of a request's first message matches, and otherwise 200.
func answerIf(matches func(id string) bool, answer harness.Answer) func(harness.Request) harness.Answer {
	return func(r harness.Request) harness.Answer {
		if matches(r.IDs[0]) {
			return answer
		}
		return harness.Answer{}
	}
}

var (
	serverError = harness.Answer{Status: http.StatusInternalServerError}
	hang        = harness.Answer{Hold: make(chan struct{})}
)

func throttle(hold time.Duration) harness.Answer {
	return harness.Answer{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {fmt.Sprint(hold.Seconds())}}}
}

// campaign is the tag of every row.
const campaign = "spring"

// row is message n of a campaign that goes round so many recipients. Its id is its number.
func row(route string, n, recipients int) harness.Message {
	return harness.Message{Route: route, ID: strconv.Itoa(n), To: fmt.Sprint("user-", n%recipients), Tag: campaign}
}

// rowNumber undoes row.
func rowNumber(id string) int {
	n, _ := strconv.Atoi(id)
	return n
}

// sendRows sends the first n rows of a campaign, and returns their ids.
func sendRows(t *testing.T, s *harness.Sluice, route string, n, recipients int) (ids []string) {
	t.Helper()
	const batchSize = 10_000
	for first := 0; first < n; first += batchSize {
		batch := make([]harness.Message, min(batchSize, n-first))
		for i := range batch {
			batch[i] = row(route, first+i, recipients)
		}
		ids = append(ids, harness.Accept(t, s.API, batch...)...)
	}
	return ids
}

// post makes a call with no body, such as a pause.
func post(t *testing.T, s *harness.Sluice, path string) {
	t.Helper()
	harness.Must(t, s.Call(t.Context(), http.MethodPost, path, nil, nil))
}

func apply(t *testing.T, s *harness.Sluice, query, config string) (applied wire.Applied) {
	t.Helper()
	harness.Must(t, s.Call(t.Context(), http.MethodPut, "/v1/config"+query, []byte(config), &applied))
	return applied
}

func status(t *testing.T, s *harness.Sluice, route string) wire.RouteStatus {
	t.Helper()
	return waitRoute(t, s, route, func(wire.RouteStatus) bool { return true })
}

func waitRoute(t *testing.T, s *harness.Sluice, route string, ok func(wire.RouteStatus) bool) wire.RouteStatus {
	t.Helper()
	got, err := s.WaitRoute(harness.Patience(t), route, ok)
	harness.Must(t, err)
	return got
}

func waitRequests(t *testing.T, r *harness.Receiver, n int) []harness.Request {
	t.Helper()
	requests, err := r.WaitRequests(harness.Patience(t), n)
	harness.Must(t, err)
	return requests
}

// firstRequest waits for it, and returns when it arrived.
func firstRequest(t *testing.T, r *harness.Receiver) time.Time {
	t.Helper()
	return waitRequests(t, r, 1)[0].At
}

func sleepUntil(at time.Time) { time.Sleep(time.Until(at)) }

// where returns the items that keep accepts.
func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
