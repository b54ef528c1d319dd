package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// A list is a paged call of the API, and the field of its answer that has the items.
type list struct{ field, path string }

var (
	ticketList = list{"tickets", "/v1/tickets"}
	deadList   = list{"dead", "/v1/routes/r0/dead"}
	routeList  = list{"routes", "/v1/routes"}

	historyList = list{"entries", "/v1/history"}
	waitingList = list{"messages", "/v1/routes/r0/messages"}
)

func (l list) firstPage() unit { return unit("ms for a page of " + l.field) }
func (l list) eachItem() unit  { return unit("µs each for all " + l.field) }

// lists times reading so many tickets and dead letters, and a tenth as many routes.
func lists(size int) measurement {
	return func(ctx context.Context, s *system) (got figures, err error) {
		// A template that names a field which no payload has makes dead letters with no request. A receiver that
		// refused them all would open the circuit breaker.
		unfit := shape{http: `json: {text: "{{.payload.absent}}"},`}
		to := s.newSink(size)
		w, routes := usual(size), size/10+1
		if err := oneProcess(ctx, s, policies+"routes:\n"+w.withRoutes(routes).config(unfit, to.url)); err != nil {
			return nil, err
		}
		if err := openTickets(s.api(), w.appendOpen, 0, size)(ctx); err != nil {
			return nil, err
		}
		if err := fill(ctx, s.api(), w, 0); err != nil {
			return nil, err
		}
		if _, err := s.api().WaitRoute(ctx, w.route(0), func(r wire.RouteStatus) bool { return r.Dead == int64(size) }); err != nil {
			return nil, err
		}
		if err := s.startProfile(ctx); err != nil {
			return nil, err
		}
		sizes := map[list]int{ticketList: size, deadList: size, routeList: routes}
		for _, l := range []list{ticketList, deadList, routeList} {
			times, err := l.measure(ctx, s.api().API, sizes[l])
			if err != nil {
				return nil, err
			}
			got = append(got, times...)
		}
		return got, nil
	}
}

const logEach unit = "µs each for sluice log"

// messageLists times reading the history of so many messages, and the list of as many that wait.
func messageLists(size int) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		w, to := usual(2*size), s.newSink(size)
		if err := sluice(oneProcess, bulk, single)(ctx, s, w, to.url); err != nil {
			return nil, err
		}
		api := s.api()
		if _, err := deliver(ctx, s.send(0, size), to, size); err != nil {
			return nil, err
		}
		if err := fillPaused(ctx, api, w, size); err != nil {
			return nil, err
		}
		if err := errors.Join(api.Await(ctx, func() error { return historyList.walk(ctx, api.API, size) }), s.startProfile(ctx)); err != nil {
			return nil, err
		}
		history, err := historyList.measure(ctx, api.API, size)
		if err != nil {
			return nil, err
		}
		waiting, err := waitingList.measure(ctx, api.API, size)
		if err != nil {
			return nil, err
		}
		start := time.Now()
		_, err = runToEnd(ctx, api.CLI("log", "--json", "--limit", strconv.Itoa(size)))
		return slices.Concat(history, waiting, figures{{time.Since(start).Seconds() * 1e6 / float64(size), logEach}}), err
	}
}

// measure times the first page of a list of that size, and all of it.
func (l list) measure(ctx context.Context, api harness.API, size int) (figures, error) {
	first, err := medianTime(21, func() error { return api.Call(ctx, http.MethodGet, l.path, nil, nil) })
	if err != nil {
		return nil, err
	}
	start := time.Now()
	err = l.walk(ctx, api, size)
	return figures{{first, l.firstPage()}, {time.Since(start).Seconds() * 1e6 / float64(size), l.eachItem()}}, err
}

// walk reads every page, and checks that they add up.
func (l list) walk(ctx context.Context, api harness.API, want int) error {
	items, after := 0, ""
	for {
		var page json.RawMessage
		if err := api.Call(ctx, http.MethodGet, fmt.Sprintf("%s?limit=%d%s", l.path, wire.MaxPage, after), nil, &page); err != nil {
			return err
		}
		items += int(gjson.GetBytes(page, l.field+".#").Int())
		next := gjson.GetBytes(page, "next").Str
		if next == "" {
			break
		}
		after = "&after=" + url.QueryEscape(next)
	}
	if items != want {
		return fmt.Errorf("%s listed %d of %d", l.path, items, want)
	}
	return nil
}
