package format1

import (
	"cmp"
	"time"
	"unique"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
)

// The kinds in the dispatcher's journal.
const (
	kindState = record.KindPrivate + iota
	kindBound
	kindEnded
	kindRoute
	kindHistory
	kindSpend
)

// IsEvent reports whether rec is one of format 1's records of the dispatcher's journal. Their limits go by the wall clock.
func IsEvent(rec record.Record) bool { return rec.Kind() >= kindState && rec.Kind() <= kindSpend }

// Event is [event.Decode] for a record of either format. The route is "" where format 1 did not store it: for an
// [event.Bound], whose messages say whose it is, and for remembered ids that the cleaner had moved.
func Event(rec record.Record, d *record.Decoder) (route string, e event.Event, err error) {
	if !IsEvent(rec) {
		return event.Decode(rec, d)
	}
	switch d.Reset(rec.Body()); rec.Kind() {
	case kindState:
		route, e = decodeState(d)
	case kindBound:
		e = &event.Bound{Bundle: d.Uint(), Keys: keys(d)}
	case kindEnded:
		route = d.Text()
		ended := &event.Ended{State: event.State(d.Uint()), At: instant(d), Attempts: int(d.Uint()), Failure: failure(d), Keys: keys(d), Restated: route == ""}
		record.Reading(d).Check(ended.State >= event.Delivered && ended.State <= event.Dropped, "the state is out of range")
		e = ended
	case kindRoute:
		// It ends with when every connector went down. That counted pauses too, so giving up starts its count afresh.
		route = d.Text()
		e = &event.Totals{Removed: d.Bool(), Delivered: d.Int(), Expired: d.Int(), Cancelled: d.Int(), Dropped: d.Int(), Repeats: d.Int(), Paused: d.Bool()}
	case kindHistory:
		route = d.Text()
		h := &event.Spending{Limit: limit(d), Until: instant(d)}
		for n := d.Count(); n > 0 && d.Err() == nil; n-- {
			h.Spent = append(h.Spent, event.Spent{At: instant(d), Amount: d.Int()})
		}
		h.Until = max(h.Until, 1) // a new one had 0, which would now remove it before its first Spend
		e = h
	case kindSpend:
		route = d.Text()
		e = &event.Spend{Limit: limit(d), From: instant(d), To: instant(d), Amount: d.Int(), Keep: time.Duration(d.Int())}
	}
	return route, e, d.Err()
}

// Recovery reads a whole journal, in order. The zero value is ready.
type Recovery struct {
	routes map[event.Key]string // of format 1's waiting and dead messages
}

// Event is like the function, but also finds the route of an [event.Bound]. It is "" if none of its messages is known.
func (r *Recovery) Event(rec record.Record, d *record.Decoder) (route string, e event.Event, err error) {
	route, e, err = Event(rec, d)
	if err != nil || !IsEvent(rec) {
		return route, e, err
	}
	switch e := e.(type) {
	case *event.Updated:
		if r.routes == nil {
			r.routes = map[event.Key]string{}
		}
		r.routes[e.Key] = unique.Make(route).Value()
	case *event.Ended:
		for _, key := range e.Keys {
			if !e.Restated {
				delete(r.routes, key)
			}
		}
	case *event.Bound:
		for _, key := range e.Keys {
			route = cmp.Or(route, r.routes[key])
		}
	}
	return route, e, nil
}

// decodeState reads
//
//	key | route | to | serial | accepted | priority | state | bundle | side | seq | offset | size [| details]
func decodeState(d *record.Decoder) (route string, u *event.Updated) {
	u = new(event.Updated)
	record.Reading(d).Array(u.Key[:])
	route, u.To, u.Serial, u.Accepted, u.Priority = d.Text(), d.Text(), d.Uint(), instant(d), uint8(d.Uint())
	d.Uint() // the state, which DiedAt tells too
	u.Bundle, u.Side = d.Uint(), uint8(d.Uint())
	u.Body = record.Location{Seq: d.Uint(), Offset: int(d.Uint()), Size: int(d.Uint())}
	if len(d.Rest()) > 0 {
		u.Options = event.Options{Tag: d.Text(), Cost: d.Int(), SendAt: instant(d), ExpiresAt: instant(d)}
		u.Progress = event.Progress{
			Joined: d.Bool(), Attempts: int(d.Uint()), RetryAt: instant(d), Failure: failure(d), Cancelling: d.Bool(), Reason: d.Text(), DiedAt: instant(d),
		}
		if u.Attempts > 0 && u.Failure != nil {
			u.FailedBy = u.Failure.Connector
		}
	}
	record.Reading(d).Check(u.Valid(), "a message's field is out of range")
	return route, u
}

func instant(d *record.Decoder) delayq.Instant { return delayq.Instant(d.Int()) }

func keys(d *record.Decoder) (all []event.Key) {
	record.List(record.Reading(d), &all, func(k *event.Key, c record.Codec) { c.Array(k[:]) })
	return all
}

func failure(d *record.Decoder) *event.Failure {
	if !d.Bool() {
		return nil
	}
	return &event.Failure{At: instant(d), Connector: d.Text(), Status: int(d.Int()), Answer: d.Text()}
}

func limit(d *record.Decoder) event.Limit {
	return event.Limit{Scope: event.Scope(d.Uint()), Name: d.Text(), Per: time.Duration(d.Int())}
}
