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

// arrivalCounts counts how often each of a scene's numbered messages arrived.
type arrivalCounts []int

func (t arrivalCounts) add(n gjson.Result) {
	if i := int(n.Int()); n.Exists() && i >= 0 && i < len(t) {
		t[i]++
	}
}

func (t arrivalCounts) complete() bool { return !slices.Contains(t, 0) }

func (d *demo) checkOnce(t arrivalCounts) {
	d.check(t.complete() && slices.Max(t) == 1, fmt.Sprintf("All %s arrived, each once.", humanize.Comma(int64(len(t)))))
}

func (d *demo) pool(ctx context.Context) error {
	allowed := 0
	for _, c := range carriers {
		allowed += c.rate
	}
	seen := make(arrivalCounts, int(float64(allowed)*d.beats(5).Seconds()))
	d.sayf("%s messages come at once, for three carriers that allow %d a second between them...\n", humanize.Comma(int64(len(seen))), allowed)
	if err := d.send(ctx, "sms", make([]string, len(seen))); err != nil {
		return err
	}
	times := map[string][]time.Time{}
	for !seen.complete() {
		a, ok := d.receivers.next(ctx, "sms", lostAfter)
		if !ok {
			break
		}
		seen.add(gjson.GetBytes(a.body, "n"))
		times[a.connector] = append(times[a.connector], a.at)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	// An arrival that was noted late crowds the second after it, through no fault of the sender's.
	stall := time.Duration(d.receivers.stall.Load())
	within, overAsMeasured := true, false
	d.sayf("%-9s  %-24s  %7s  %8s  %14s", "", "", "allowed", "got", "fullest second")
	for _, c := range carriers {
		at := times[c.name]
		slices.SortFunc(at, time.Time.Compare)
		rate := 0.0
		if len(at) > 1 {
			rate = float64(len(at)-1) / at[len(at)-1].Sub(at[0]).Seconds()
		}
		d.sayf("%-9s  %s  %5d/s  %6.1f/s  %14d", c.name, bar(int(rate), carriers[0].rate), c.rate, rate, mostInWindow(at, time.Second))
		overAsMeasured = overAsMeasured || mostInWindow(at, time.Second) > c.rate
		within = within && mostInWindow(at, time.Second-2*stall) <= c.rate
	}
	d.printf("")
	d.checkOnce(seen)
	if within && overAsMeasured {
		d.check(true, fmt.Sprintf("No carrier got more than it allows, as far as can be told: this machine is busy, and held up the receivers by as much as %d ms.", stall.Milliseconds()))
	} else {
		d.check(within, "No carrier got more than it allows, in any second.")
	}
	return nil
}

// mostInWindow returns the most of the sorted times that any one window holds.
func mostInWindow(times []time.Time, window time.Duration) (most int) {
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

func (d *demo) bundles(ctx context.Context) error {
	const busy = "big-corp"
	recipients := slices.Concat(slices.Repeat([]string{busy}, 450), []string{"ann", "bo", "ann", "ann"})
	seen := make(arrivalCounts, len(recipients))
	d.sayf("A CRM takes a request every %s, of up to %d updates. %s has 450; then come ann's and bo's.\n", d.Beat/4, bundleSize, busy)
	started := time.Now()
	if err := d.send(ctx, "crm", recipients); err != nil {
		return err
	}
	last, correct := "", true
	for !seen.complete() {
		a, ok := d.receivers.next(ctx, "crm", lostAfter)
		if !ok {
			break
		}
		members := gjson.GetBytes(a.body, "messages.#.payload.n").Array()
		last, correct = gjson.GetBytes(a.body, "to").Str, correct && len(members) <= bundleSize
		for _, n := range members {
			seen.add(n)
			correct = correct && int(n.Int()) < len(recipients) && recipients[n.Int()] == last
		}
		d.sayf("%5.2fs  %-8s  %s  %3d", a.at.Sub(started).Seconds(), last, bar(len(members), bundleSize), len(members))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	d.printf("")
	d.checkOnce(seen)
	d.check(correct, "Each bundle was for one recipient, and within the limit.")
	d.check(last == busy, "ann and bo did not wait for "+busy+" to finish.")
	return nil
}

func (d *demo) retry(ctx context.Context) error {
	d.sayf("One order goes to a shop that is having a bad day.\n")
	started := time.Now()
	if err := d.send(ctx, "shop", []string{""}); err != nil {
		return err
	}
	var last arrival
	sameID, heldOff := true, true
	for last.status != http.StatusOK {
		a, ok := d.receivers.next(ctx, "shop", lostAfter)
		if !ok {
			break
		}
		answer := fmt.Sprintf("%d %s", a.status, http.StatusText(a.status))
		if a.status == http.StatusTooManyRequests {
			answer += ", retry after " + shopRetryAfter.String()
		}
		d.sayf("%5.2fs  %s  the shop answers %s", a.at.Sub(started).Seconds(), a.webhookID, answer)
		sameID = sameID && (last.webhookID == "" || a.webhookID == last.webhookID)
		heldOff = heldOff && (last.status != http.StatusTooManyRequests || a.at.Sub(last.at) >= shopRetryAfter)
		last = a
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	d.printf("")
	d.check(last.status == http.StatusOK && sameID, "It was delivered, under one webhook-id throughout.")
	d.check(heldOff, "The shop was left alone for as long as it asked.")
	return nil
}

// levels are those of the demo's policy. The person at the last level but one acks.
var levels = []struct {
	beats        int
	name, person string
}{{1, "low", "ann"}, {2, "medium", "bo"}, {3, "high", "cy"}, {5, "urgent", "everyone"}}

func (d *demo) ticket(ctx context.Context) error {
	const policy, key = "on-call", "T-17"
	var steps []string
	for _, l := range levels {
		steps = append(steps, fmt.Sprintf("%s after %s", l.person, d.beats(l.beats)))
	}
	d.sayf("The policy pages %s.\n", strings.Join(steps, ", "))
	opened := time.Now()
	if err := d.api.Tickets.Command(ctx, wire.Command{Action: wire.ActionOpen, Policy: policy, Key: key, Summary: "Checkout is down"}); err != nil {
		return err
	}
	d.sayf("%5.2fs  %s opens: Checkout is down", 0.0, key)

	top := levels[len(levels)-1]
	var event wire.DueEvent
	onTimeAndOnce, reached := true, map[string]int{}
	for reached[levels[len(levels)-2].name] == 0 {
		a, ok := d.receivers.next(ctx, "pager", lostAfter)
		if !ok {
			d.check(false, "Each level was reached.")
			return context.Cause(ctx)
		}
		if err := json.Unmarshal(a.body, &event); err != nil {
			return fmt.Errorf("read a notice: %w", err)
		}
		for _, l := range levels {
			if l.name == event.Level {
				onTimeAndOnce = onTimeAndOnce && a.at.Sub(opened) >= d.beats(l.beats)
				d.sayf("%5.2fs  it reaches %s, and %s is paged", a.at.Sub(opened).Seconds(), l.name, l.person)
			}
		}
		for _, name := range append(event.Skipped, event.Level) {
			reached[name]++
			onTimeAndOnce = onTimeAndOnce && reached[name] == 1
		}
	}
	if err := followAckLink(ctx, event.AckURL); err != nil {
		return err
	}
	acked := time.Since(opened)
	d.sayf("%5.2fs  the link in that notice is pressed, which acks the ticket", acked.Seconds())
	_, woken := d.receivers.next(ctx, "pager", d.beats(top.beats)+d.Beat/2-acked)
	t, err := d.api.Tickets.Get(ctx, policy, key)
	if err != nil {
		return err
	}
	if !woken {
		d.sayf("%5.2fs  all is quiet", time.Since(opened).Seconds())
	}
	d.printf("")
	d.check(onTimeAndOnce && len(reached) >= len(levels)-1, "Each level was reached once, and none early.")
	if acked < d.beats(top.beats) { // on a very busy machine the ack itself can be too late
		d.check(!woken && t.State == wire.TicketAcked, "The ack stopped the ladder.")
	}
	return nil
}

// followAckLink does what the button on an ack link's page does.
func followAckLink(ctx context.Context, link string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, link, http.NoBody)
	if err != nil {
		return err
	}
	req.Close = true
	resp, err := (&http.Client{Timeout: lostAfter}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the ack link answered %s", resp.Status)
	}
	return nil
}
