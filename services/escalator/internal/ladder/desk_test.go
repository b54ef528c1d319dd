package ladder

import (
	stdcmp "cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/sla"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

const h = time.Hour

// monday is where every test starts.
var monday = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)

const usualLevels = `levels: [{after: 8h, name: low, priority: 4}, {after: 12h, name: medium, priority: 3},
  {after: 16h, name: high, priority: 2}, {after: 20h, name: urgent, priority: 1}]`

// desk runs a set on a virtual clock. Every change also goes, through its records, to a second set, which
// must agree with the first, and what is sent is read back from its record: so each step checks a restart.
type desk struct {
	testing.TB
	set, restored *Set
	now           time.Time
	sent          []*Outgoing
}

// newDesk takes the settings of the policy p, and optionally of the calendar c.
func newDesk(t testing.TB, policy string, calendar ...string) *desk {
	d := emptyDesk(t)
	d.configure(policy, calendar...)
	return d
}

// deskWith takes all of a config but its routes.
func deskWith(t testing.TB, text string) *desk {
	d := emptyDesk(t)
	d.apply(text)
	return d
}

var testOptions = Options{MaxUnopenedBytes: 1 << 20, MaxArchiveBytes: 1 << 20,
	AckURL: func(c acklink.Claim) string { return fmt.Sprintf("https://s.test/ack/%d/%d", c.Ticket, c.Person) }}

func emptyDesk(t testing.TB) *desk {
	return &desk{TB: t, set: New(testOptions), restored: New(testOptions), now: monday}
}

func (d *desk) configure(policy string, calendar ...string) {
	d.Helper()
	text := ""
	if policy != "" {
		text += "policies: {p: {" + strings.ReplaceAll(policy, "\n", " ") + "}}\n"
	}
	for _, c := range calendar {
		text += "calendars: {c: {" + c + "}}\n"
	}
	d.apply(text)
}

func (d *desk) apply(text string) {
	d.Helper()
	const out = `{connectors: [{name: c, stdout: {}}]}`
	cfg, err := configfile.Parse("test.yaml", fmt.Appendf(nil, "routes: {mail: %s, chat: %[1]s, crm: %[1]s}\n%s", out, text))
	d.must(err)
	snapshot, err := config.NewSnapshot(cfg)
	d.must(err)
	d.use(snapshot)
}

func (d *desk) use(snapshot *config.Snapshot) {
	d.must(d.set.Configure(snapshot, record.Instant(d.now)))
	d.must(d.restored.Configure(snapshot, record.Instant(d.now)))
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
	var e record.Encoder
	for _, r := range c.Written {
		start := e.Begin(r.Kind)
		e.Raw(r.Bytes())
		e.End(start)
		_, err := d.restored.Restore(e.Encoded()[start:])
		d.must(err)
		if r.Kind == kindTicket {
			fields := record.NewDecoder(r.Bytes())
			name := protocol.TicketRequest{Policy: fields.Text(), Key: fields.Text()}
			d.same("the restored ticket", d.restored.Ticket(name, record.Instant(d.now)), d.set.Ticket(name, record.Instant(d.now)))
			d.same("its timer", timerOf(d.restored.directory.lookUp(name)), timerOf(d.set.directory.lookUp(name)))
		}
	}
	for _, out := range c.Outgoing {
		start := e.Len()
		out.Encode(&e)
		decoder := record.NewDecoder(e.Encoded()[start:])
		d.sent = append(d.sent, DecodeOutgoing(decoder))
		d.must(decoder.Err())
	}
	if e.Len() > record.MaxRecords-16<<10 {
		d.Fatalf("one change takes %d bytes", e.Len())
	}
}

func timerOf(t *ticket) delayq.Instant { return t.group.queues[t.urgency].tickets.At(t.timer) }

// do applies a command now, by default to the ticket k.
func (d *desk) do(c wire.Command) {
	d.Helper()
	if c.Link == 0 {
		c.Policy, c.Key = stdcmp.Or(c.Policy, "p"), stdcmp.Or(c.Key, "k")
	}
	d.must(c.Validate())
	d.must(c.Accept(d.now))
	d.record(d.set.Apply(&c))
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
	for d.set.Next(false) <= record.Instant(monday.Add(offset)) {
		d.wakeAt(max(record.TimeOf(d.set.Next(false)).Sub(monday), d.now.Sub(monday)))
	}
	d.now = monday.Add(offset)
}

// wakeAt serves all that is due at once, as after an outage.
func (d *desk) wakeAt(offset time.Duration) {
	d.Helper()
	d.now = monday.Add(offset)
	for c, ok := d.set.Step(record.Instant(d.now), record.Instant(d.now), false); ok; c, ok = d.set.Step(record.Instant(d.now), record.Instant(d.now), false) {
		d.record(c)
	}
}

func (d *desk) ticket() *wire.Ticket {
	return d.set.Ticket(protocol.TicketRequest{Policy: "p", Key: "k"}, record.Instant(d.now))
}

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

// followUps returns the last follow-up's notices, had all been told.
func (d *desk) followUps() []rec {
	last := d.sent[len(d.sent)-1]
	return records(d, last.FollowUp(slices.Repeat([]bool{true}, len(last.FollowUps))))
}

// report returns each row as "group resolved breached p50".
func (d *desk) report(by string) (rows []string) {
	d.Helper()
	tally, err := sla.NewTally(wire.SLARequest{By: by})
	d.must(err)
	for o := range d.set.Outcomes(record.Instant(d.now)).All {
		tally.Add(o)
	}
	report, err := sla.Merge(tally.Result())
	d.must(err)
	for _, r := range report.Rows {
		rows = append(rows, fmt.Sprint(r.Group, " ", r.Resolved, " ", r.Breached, " ", time.Duration(r.P50Seconds*float64(time.Second))))
	}
	return rows
}

// link is what the ticket's ack links carry.
func (d *desk) link() wire.TicketLink { return d.set.load(d.set.directory.find("p", "k")).link }
