package client

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"testing"

	"github.com/sluice/sluice/pkg/wire"
)

func TestAResendIsNeverRepeated(t *testing.T) {
	for name, test := range map[string]struct {
		answer  http.HandlerFunc
		refused bool
	}{
		"a broken connection": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, false},
		"a proxy's time-out":  {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) }, false},
		"unconfirmed":         {refuse(http.StatusServiceUnavailable, wire.CodeUnconfirmed), false},
		"a full route":        {refuse(http.StatusServiceUnavailable, wire.CodeRouteFull), true},
	} {
		c, requests := serve(t, test.answer)
		if _, err := c.Messages.Resend(t.Context(), "sms", wire.Ref{ID: "m"}); err == nil || errors.Is(err, ErrUnconfirmed) == test.refused || requests.Load() != 1 {
			t.Errorf("%s: got %v after %d requests, and refused should be %t", name, err, requests.Load(), test.refused)
		}
	}
}

func TestFollowGivesEachEntryOnceOldestFirst(t *testing.T) {
	page := func(newerThan, after string, answer wire.History, recipients ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if query := r.URL.Query(); query.Get("newer_than") != newerThan || query.Get("after") != after || query.Get("route") != "sms" {
				t.Errorf("got %s, want newer_than=%s and after=%s", r.URL, newerThan, after)
			}
			for _, to := range recipients {
				answer.Entries = append(answer.Entries, wire.HistoryEntry{To: to})
			}
			_ = json.NewEncoder(w).Encode(answer)
		}
	}
	c, _ := serve(t,
		page("", "", wire.History{Latest: "L1", Next: "older"}, "b", "a"),
		page("L1", "", wire.History{Latest: "L2", Next: "N1"}, "e"),
		refuse(http.StatusServiceUnavailable, wire.CodeUnavailable),
		page("L1", "N1", wire.History{Next: "N2"}),
		page("L1", "N2", wire.History{}, "d", "c"),
		page("L2", "", wire.History{Latest: "L3"}, "f"))
	var got []string
	for batch, err := range c.History.Follow(t.Context(), wire.HistoryFilter{Route: "sms"}, 2) {
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range batch {
			got = append(got, e.To)
		}
		if len(got) >= 6 {
			break
		}
	}
	if want := []string{"a", "b", "c", "d", "e", "f"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
