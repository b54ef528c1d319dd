package ladder

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

const h = time.Hour

// monday is where every test starts.
var monday = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)

const usualLevels = `levels: [{after: 8h, name: low, priority: 4}, {after: 12h, name: medium, priority: 3},
  {after: 16h, name: high, priority: 2}, {after: 20h, name: urgent, priority: 1}]`

// desk runs a book on a virtual clock. Every change also goes, through its records, to a second book, which
// must agree with the first, and what is sent is read back from its record: so each step checks a restart.
type desk struct {
	testing.TB
	book, restored *Book
	now            time.Time
	sent           []*Outgoing
}

// newDesk takes the settings of the policy p, and optionally of the calendar c.
func newDesk(t testing.TB, policy string, calendar ...string) *desk {
	link := func(c acklink.Claim) string { return fmt.Sprintf("https://s.test/ack/%d", c.Opening) }
	d := &desk{TB: t, book: New(link), restored: New(link), now: monday}
	d.configure(policy, calendar...)
	return d
}

func (d *desk) configure(policy string, calendar ...string) {
	d.Helper()
	const out = `{connectors: [{name: c, stdout: {}}]}`
	text := fmt.Sprintf("routes: {mail: %s, chat: %[1]s, crm: %[1]s}\n", out)
	if policy != "" {
		text += "policies: {p: {" + strings.ReplaceAll(policy, "\n", " ") + "}}\n"
	}
	for _, c := range calendar {
		text += "calendars: {c: {" + c + "}}\n"
	}
	cfg, err := config.Parse("test.yaml", []byte(text))
	d.must(err)
	snapshot, err := config.NewSnapshot(cfg)
	d.must(err)
	d.must(d.book.Configure(snapshot))
	d.must(d.restored.Configure(snapshot))
}

func (d *desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *desk) same(what string, got, want any) {
	d.Helper()
	if !reflect.DeepEqual(got, want) { // far quicker than a diff, on large payloads
		d.Fatalf("%s (-want +got):\n%s", what, cmp.Diff(want, got))
	}
}

func (d *desk) record(c Change) {
	d.Helper()
	if c.Ticket == nil || c.Forgotten {
		return
	}
	var e record.Encoder
	c.Ticket.Encode(&e)
	twin, err := d.restored.Restore(record.NewDecoder(e.Encoded()))
	d.must(err)
	d.same("the restored ticket", twin.view(), c.Ticket.view())
	d.same("its timer", d.restored.timers.At(twin.timer), d.book.timers.At(c.Ticket.timer))
	if c.Outgoing != nil {
		start := e.Len()
		c.Outgoing.Encode(&e)
		decoder := record.NewDecoder(e.Encoded()[start:])
		out := DecodeOutgoing(decoder)
		d.must(decoder.Err())
		d.sent = append(d.sent, out)
	}
	if e.Len() > record.MaxRecords-32<<10 {
		d.Fatalf("one change takes %d bytes", e.Len())
	}
}

// do applies a command now, by default to the ticket k.
func (d *desk) do(c wire.Command) {
	d.Helper()
	if c.Policy = "p"; c.Key == "" {
		c.Key = "k"
	}
	d.must(c.Validate())
	d.must(c.Accept(d.now))
	d.record(d.book.Apply(&c))
}

// at runs the clock to a time after monday, and then applies a command dated then.
func (d *desk) at(offset time.Duration, action wire.Action) {
	d.Helper()
	d.runTo(offset)
	d.do(wire.Command{Action: action, At: d.now})
}

// runTo serves each timer at its own time.
func (d *desk) runTo(offset time.Duration) {
	d.Helper()
	for d.book.Next() <= instant(monday.Add(offset)) {
		d.wakeAt(max(timeOf(d.book.Next()).Sub(monday), d.now.Sub(monday)))
	}
	d.now = monday.Add(offset)
}

// wakeAt serves all that is due at once, as after an outage.
func (d *desk) wakeAt(offset time.Duration) {
	d.Helper()
	d.now = monday.Add(offset)
	for c, ok := d.book.Step(instant(d.now), instant(d.now)); ok; c, ok = d.book.Step(instant(d.now), instant(d.now)) {
		d.record(c)
	}
}

func (d *desk) ticket() *wire.Ticket { return d.book.Ticket("p", "k") }

// fired checks the due events so far, each as "level@due", then any that it skipped.
func (d *desk) fired(want ...string) {
	d.Helper()
	var got []string
	for _, o := range d.sent {
		if e := o.Event; o.IsDue() {
			due := e.DueAt.Sub(monday).String()
			due = strings.Replace(strings.Replace(due, "m0s", "m", 1), "h0m", "h", 1)
			got = append(got, strings.Join(append([]string{e.Level + "@" + due}, e.Skipped...), " "))
		}
	}
	d.same("due events", got, want)
}

func (d *desk) history(want ...string) {
	d.Helper()
	var got []string
	for _, e := range d.ticket().History {
		got = append(got, e.Event)
	}
	d.same("history", got, want)
}

// record is a message or a withdrawal, as the bundler would read it.
type rec struct {
	wire.Message
	Cancel record.Control
}

func records(d *desk, o *Outgoing) (all []rec) {
	d.Helper()
	for i, route := range o.Routes() {
		var e record.Encoder
		o.EncodeRecord(&e, i)
		var r rec
		if raw := record.Record(e.Encoded()); raw.Kind() == record.KindControl {
			d.must(r.Cancel.Decode(record.NewDecoder(raw.Body())))
		} else {
			d.must(record.DecodeMessage(record.NewDecoder(raw.Body()), &r.Message))
			d.must(r.Validate())
			d.must(wire.CheckJSON(r.Payload))
		}
		d.same("a record's route", r.Route+r.Cancel.Route, route)
		all = append(all, r)
	}
	return all
}

func (d *desk) lastRecords() []rec { return records(d, d.sent[len(d.sent)-1]) }
