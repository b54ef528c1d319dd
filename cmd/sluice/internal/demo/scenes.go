package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pkg/wire"
)

var carriers = []struct {
	name string
	rate int // a second
}{{"carrier-a", 200}, {"carrier-b", 73}, {"carrier-c", 7}}

// tally counts how often each of a scene's numbered messages arrived.
type tally []int

func (t tally) note(n gjson.Result) {
	if i := int(n.Int()); n.Exists() && i >= 0 && i < len(t) {
		t[i]++
	}
}

func (t tally) complete() bool { return !slices.Contains(t, 0) }

func (s *show) checkOnce(t tally) {
	s.check(t.complete() && slices.Max(t) == 1, fmt.Sprintf("All %s arrived, each once.", humanize.Comma(int64(len(t)))))
}

func (s *show) pool(ctx context.Context) error {
	allowed := 0
	for _, c := range carriers {
		allowed += c.rate
	}
	seen := make(tally, int(float64(allowed)*s.beats(5).Seconds()))
	s.sayf("%s messages come at once, for three carriers that allow %d a second between them...\n", humanize.Comma(int64(len(seen))), allowed)
	if err := s.send(ctx, "sms", make([]string, len(seen))); err != nil {
		return err
	}
	times := map[string][]time.Time{}
	for !seen.complete() {
		a, ok := s.receivers.next(ctx, "sms", patience)
		if !ok {
			break
		}
		seen.note(gjson.GetBytes(a.body, "n"))
		times[a.connector] = append(times[a.connector], a.at)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	// An arrival that was noted late crowds the second after it, through no fault of the sender's.
	stall := time.Duration(s.receivers.stall.Load())
	within, blurred := true, false
	s.sayf("%-9s  %-24s  %7s  %8s  %14s", "", "", "allowed", "got", "fullest second")
	for _, c := range carriers {
		at := times[c.name]
		slices.SortFunc(at, time.Time.Compare)
		rate := 0.0
		if len(at) > 1 {
			rate = float64(len(at)-1) / at[len(at)-1].Sub(at[0]).Seconds()
		}
		s.sayf("%-9s  %s  %5d/s  %6.1f/s  %14d", c.name, bar(int(rate), carriers[0].rate), c.rate, rate, fullest(at, time.Second))
		blurred = blurred || fullest(at, time.Second) > c.rate
		within = within && fullest(at, time.Second-2*stall) <= c.rate
	}
	s.printf("")
	s.checkOnce(seen)
	if within && blurred {
		s.check(true, fmt.Sprintf("No carrier got more than it allows, as far as can be told: this machine is busy, and held up the receivers by as much as %d ms.", stall.Milliseconds()))
	} else {
		s.check(within, "No carrier got more than it allows, in any second.")
	}
	return nil
}

// fullest returns the most of the sorted times that any one window holds.
func fullest(times []time.Time, window time.Duration) (most int) {
	first := 0
	for i, t := range times {
		for first <= i && t.Sub(times[first]) >= window {
			first++
		}
		most = max(most, i+1-first)
	}
	return most
}

const bundleSize = 100

func (s *show) bundles(ctx context.Context) error {
	const busy = "big-corp"
	recipients := slices.Concat(slices.Repeat([]string{busy}, 450), []string{"ann", "bo", "ann", "ann"})
	seen := make(tally, len(recipients))
	s.sayf("A CRM takes a request every %s, of up to %d updates. %s has 450; then come ann's and bo's.\n", s.Beat/4, bundleSize, busy)
	started := time.Now()
	if err := s.send(ctx, "crm", recipients); err != nil {
		return err
	}
	last, proper := "", true
	for !seen.complete() {
		a, ok := s.receivers.next(ctx, "crm", patience)
		if !ok {
			break
		}
		members := gjson.GetBytes(a.body, "messages.#.payload.n").Array()
		last, proper = gjson.GetBytes(a.body, "to").Str, proper && len(members) <= bundleSize
		for _, n := range members {
			seen.note(n)
			proper = proper && int(n.Int()) < len(recipients) && recipients[n.Int()] == last
		}
		s.sayf("%5.2fs  %-8s  %s  %3d", a.at.Sub(started).Seconds(), last, bar(len(members), bundleSize), len(members))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.printf("")
	s.checkOnce(seen)
	s.check(proper, "Each bundle was for one recipient, and within the limit.")
	s.check(last == busy, "ann and bo did not wait for "+busy+" to finish.")
	return nil
}

func (s *show) retry(ctx context.Context) error {
	s.sayf("One order goes to a shop that is having a bad day.\n")
	started := time.Now()
	if err := s.send(ctx, "shop", []string{""}); err != nil {
		return err
	}
	var last arrival
	sameID, heldOff := true, true
	for last.status != http.StatusOK {
		a, ok := s.receivers.next(ctx, "shop", patience)
		if !ok {
			break
		}
		answer := fmt.Sprintf("%d %s", a.status, http.StatusText(a.status))
		if a.status == http.StatusTooManyRequests {
			answer += ", retry after " + shopHoldOff.String()
		}
		s.sayf("%5.2fs  %s  the shop answers %s", a.at.Sub(started).Seconds(), a.webhookID, answer)
		sameID = sameID && (last.webhookID == "" || a.webhookID == last.webhookID)
		heldOff = heldOff && (last.status != http.StatusTooManyRequests || a.at.Sub(last.at) >= shopHoldOff)
		last = a
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.printf("")
	s.check(last.status == http.StatusOK && sameID, "It was delivered, under one webhook-id throughout.")
	s.check(heldOff, "The shop was left alone for as long as it asked.")
	return nil
}

// ladder is the demo's policy. The person at the last level but one acks.
var ladder = []struct {
	beats        int
	name, person string
}{{1, "low", "ann"}, {2, "medium", "bo"}, {3, "high", "cy"}, {5, "urgent", "everyone"}}

func (s *show) ticket(ctx context.Context) error {
	const policy, key = "on-call", "T-17"
	var steps []string
	for _, l := range ladder {
		steps = append(steps, fmt.Sprintf("%s after %s", l.person, s.beats(l.beats)))
	}
	s.sayf("The policy pages %s.\n", strings.Join(steps, ", "))
	opened := time.Now()
	if err := s.api.Tickets.Command(ctx, wire.Command{Action: wire.ActionOpen, Policy: policy, Key: key, Summary: "Checkout is down"}); err != nil {
		return err
	}
	s.sayf("%5.2fs  %s opens: Checkout is down", 0.0, key)

	top := ladder[len(ladder)-1]
	var event wire.DueEvent
	punctual, reached := true, map[string]int{}
	for reached[ladder[len(ladder)-2].name] == 0 {
		a, ok := s.receivers.next(ctx, "pager", patience)
		if !ok {
			s.check(false, "Each level was reached.")
			return context.Cause(ctx)
		}
		if err := json.Unmarshal(a.body, &event); err != nil {
			return fmt.Errorf("read a notice: %w", err)
		}
		for _, l := range ladder {
			if l.name == event.Level {
				punctual = punctual && a.at.Sub(opened) >= s.beats(l.beats)
				s.sayf("%5.2fs  it reaches %s, and %s is paged", a.at.Sub(opened).Seconds(), l.name, l.person)
			}
		}
		for _, name := range append(event.Skipped, event.Level) {
			reached[name]++
			punctual = punctual && reached[name] == 1
		}
	}
	if err := press(ctx, event.AckURL); err != nil {
		return err
	}
	acked := time.Since(opened)
	s.sayf("%5.2fs  the link in that notice is pressed, which acks the ticket", acked.Seconds())
	_, woken := s.receivers.next(ctx, "pager", s.beats(top.beats)+s.Beat/2-acked)
	t, err := s.api.Tickets.Get(ctx, policy, key)
	if err != nil {
		return err
	}
	if !woken {
		s.sayf("%5.2fs  all is quiet", time.Since(opened).Seconds())
	}
	s.printf("")
	s.check(punctual && len(reached) >= len(ladder)-1, "Each level was reached once, and none early.")
	if acked < s.beats(top.beats) { // on a very busy machine the ack itself can be too late
		s.check(!woken && t.State == wire.TicketAcked, "The ack stopped the ladder.")
	}
	return nil
}

// press does what the button on an ack link's page does.
func press(ctx context.Context, link string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, link, http.NoBody)
	if err != nil {
		return err
	}
	req.Close = true
	resp, err := (&http.Client{Timeout: patience}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the ack link answered %s", resp.Status)
	}
	return nil
}
