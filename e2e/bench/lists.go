package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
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
			first, err := medianTime(21, func() error { return s.api().Call(ctx, http.MethodGet, l.path, nil, nil) })
			if err != nil {
				return nil, err
			}
			start := time.Now()
			if err := l.walk(ctx, s.api().API, sizes[l]); err != nil {
				return nil, err
			}
			got = append(got, figure{first, l.firstPage()}, figure{time.Since(start).Seconds() * 1e6 / float64(sizes[l]), l.eachItem()})
		}
		return got, nil
	}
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
