package bundler

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/bundleq"
	"github.com/sluice/sluice/pkg/wire"
)

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// rig steps a stage by hand, over logs that never fail.
type rig struct {
	t       testing.TB
	routes  map[string]*config.Route
	closed  [len(reasons)]int
	bundles *journaltest.Log
	machine *journal.Machine
	main    []journal.Entry
	owners  int
	sent    int // messages so far; each has its position as its id
}

func bundling(b config.Bundle) *config.Route { return &config.Route{Bundle: &b} }

// newRig returns a rig whose route "r" has these settings.
func newRig(t testing.TB, b config.Bundle) *rig {
	r := &rig{t: t, routes: map[string]*config.Route{"r": bundling(b)}, bundles: &journaltest.Log{}}
	r.restart()
	return r
}

func (r *rig) newStage(j *journal.Journal) journal.Stage {
	return newStage(j, func(name string) *config.Route { return r.routes[name] }, func(why bundleq.Reason, n int) { r.closed[why] += n })
}

func (r *rig) must(err error) {
	if err != nil {
		r.t.Helper()
		r.t.Fatal(err)
	}
}

// restart replaces the owner, which has read nothing yet.
func (r *rig) restart() {
	r.owners++
	shard := journal.Shard{Input: &journaltest.Log{}, Journal: r.bundles, Stateless: true, Owner: strconv.Itoa(r.owners), Leased: func() bool { return true }}
	var err error
	r.machine, err = journal.Recover(r.t.Context(), shard, func() time.Time { return noon }, r.newStage)
	r.must(err)
}

// readNext has the stage consume its next entry.
func (r *rig) readNext() (aside error) {
	aside, err := r.machine.Consume(noon, r.main[r.machine.NextInput()-1])
	r.must(err)
	return aside
}

func (r *rig) feedRecords(records record.Records, dry bool) (aside error) {
	r.main = append(r.main, journal.Entry{Seq: uint64(len(r.main) + 1), Data: record.Pack{Records: records}.Encode(), Dry: dry})
	return r.readNext()
}

// feed has the stage consume one pack of words. A last word "dry" says that nothing follows it.
func (r *rig) feed(words string) {
	words, dry := strings.CutSuffix(words, "dry")
	r.must(r.feedRecords(r.encode(words), dry))
}

// encode makes a record of each word: "control", "marker", or the `to` of a message on route "r".
func (r *rig) encode(words string) record.Records {
	var e record.Encoder
	for word := range strings.FieldsSeq(words) {
		switch word {
		case "control":
			(&record.Control{Action: record.ControlPause, Route: "r"}).Encode(&e)
		case "marker":
			e.Raw(record.Marker())
		default:
			r.sent++
			record.EncodeMessage(&e, &wire.Message{Route: "r", To: word, ID: strconv.Itoa(r.sent), Payload: []byte("1")})
		}
	}
	return e.Encoded()
}

// commit stores all that the stage will give, and returns it.
func (r *rig) commit() []item {
	before := r.bundles.Len()
	for c, ok := r.machine.TakeCommit(noon); ok; c, ok = r.machine.TakeCommit(noon) {
		r.must(journal.Store(r.t.Context(), r.bundles, c))
		r.machine.Stored()
	}
	var main [][]byte
	for _, e := range r.main {
		main = append(main, e.Data)
	}
	return readItems(r.t, main, r.bundles.History()[before:])
}

func (r *rig) wantCommit(want string) {
	r.t.Helper()
	if got := fmt.Sprint(r.commit()); got != want {
		r.t.Errorf("committed %s, want %s", got, want)
	}
}

// item is a bundle on the log, or a control.
type item struct {
	messages []wire.Message
	records  []record.Record
}

func (it item) String() string {
	if len(it.messages) == 0 {
		return "control"
	}
	var ids []string
	for _, m := range it.messages {
		ids = append(ids, m.ID)
	}
	return fmt.Sprint(it.messages[0].To, ids)
}

// readItems decodes commits, and checks that each member of a bundle is the message to which it points in main.
func readItems(t testing.TB, main, commits [][]byte) (items []item) {
	t.Helper()
	for _, data := range commits {
		p, err := record.DecodePack(data)
		if err != nil {
			t.Fatal(err)
		}
		for _, rec := range p.Records.From(0) {
			if rec.Kind() == record.KindControl {
				items = append(items, item{records: []record.Record{rec}})
				continue
			}
			var b record.Bundle
			if err := b.Decode(record.NewDecoder(rec.Body())); err != nil || rec.Kind() != record.KindBundle {
				t.Fatalf("a record of kind %d: %v", rec.Kind(), err)
			}
			var it item
			for _, member := range b.Members {
				var m wire.Message
				source, _ := record.DecodePack(main[member.Body.Seq-1])
				body, _ := source.Records.At(member.Body.Offset)
				_, err := format1.Message(body, new(record.Decoder), &m)
				size, want := len(body), record.MemberOf(&m, member.Body)
				if ev := new(record.TopicEvent); body.Kind() == record.KindTopicEvent && ev.Decode(body, new(record.Decoder)) == nil {
					c := ev.Copies[slices.IndexFunc(ev.Copies, func(c record.Copy) bool { return c.Route == b.Route })]
					m, want, body = ev.MessageOf(c), ev.MemberOf(c, member.Body), recordOfCopy(ev, c)
				}
				if err != nil || size != member.Body.Size || m.Route != b.Route || m.To != b.To || want != member {
					t.Fatalf("%+v of %s points to %+v: %v", member, b.To, m, err)
				}
				it.messages, it.records = append(it.messages, m), append(it.records, body)
			}
			items = append(items, it)
		}
	}
	return items
}

// recordOfCopy returns the record that a copy of an event would have as a message of its own.
func recordOfCopy(ev *record.TopicEvent, c record.Copy) record.Record {
	var e record.Encoder
	m := ev.MessageOf(c)
	record.EncodeMessage(&e, &m)
	return e.Encoded()
}

func TestWorkedExampleReachesTheLog(t *testing.T) {
	r := newRig(t, config.Bundle{Flips: 2})
	r.feed("A A B A C")
	r.wantCommit("[]") // the end of a pack is not the queue running dry
	r.feed("C")
	r.wantCommit("[A[1 2 4] B[3]]")
	r.feed("dry")
	r.wantCommit("[C[5 6]]")
	if want := [len(reasons)]int{bundleq.Flipped: 2, bundleq.Dry: 1}; r.closed != want {
		t.Errorf("counted %v, want %v", r.closed, want)
	}
}

func TestWithFixedFlipsAClosedBundleTakesNoMore(t *testing.T) {
	r := newRig(t, config.Bundle{Flips: 2})
	r.feed("A B C D E A A dry")
	r.wantCommit("[A[1] B[2] C[3] D[4] E[5] A[6 7]]")
}

func TestWithAdaptiveFlipsAClosedBundleFillsUntilItsCommitIsTaken(t *testing.T) {
	r := newRig(t, config.Bundle{MaxMessages: 3})
	r.feed("A B dry")
	r.feed("A B A A")
	r.wantCommit("[A[1 3 5] B[2 4]]")
	r.feed("B dry")
	r.wantCommit("[A[6] B[7]]")
}

func TestAPayloadIsNotWrittenAgain(t *testing.T) {
	r := newRig(t, config.Bundle{})
	var e record.Encoder
	record.EncodeMessage(&e, &wire.Message{
		Route: "r", To: "A", ID: "1", Payload: make([]byte, wire.MaxPayload), AcceptedAt: noon,
		Priority: 1, Tag: "t", Cost: 2, SendAt: noon.Add(time.Hour), ExpiresAt: noon.Add(2 * time.Hour), Fault: "why",
	})
	r.must(r.feedRecords(e.Encoded(), true))
	r.wantCommit("[A[1]]")
	if x, _ := r.bundles.Extent(t.Context()); x.Bytes > 200 || r.machine.Cuts() != (journal.Cuts{}) {
		t.Errorf("the bundles log holds %d bytes, and the bundler would cut %+v", x.Bytes, r.machine.Cuts())
	}
}

func TestNothingOvertakesAControl(t *testing.T) {
	r := newRig(t, config.Bundle{})
	r.feed("A B control A control control B dry")
	r.wantCommit("[A[1] B[2] control A[3] control control B[4]]")
}

func TestMarkerMovesTheCursorPastItsPack(t *testing.T) {
	r := newRig(t, config.Bundle{Flips: 64})
	r.feed("A")
	r.feed("marker B")
	r.feed("C")
	r.wantCommit("[A[1] B[2]]")
	r.feed("dry")
	r.commit()
	r.feed("marker") // with nothing to bundle
	r.commit()
	r.restart()
	if r.machine.NextInput() != 6 {
		t.Errorf("the stored cursor is at pack %d, want 6", r.machine.NextInput())
	}
}

func TestNoBundleStaysOpenPastItsAge(t *testing.T) {
	r := newRig(t, config.Bundle{})
	r.feed("A")
	if wake, _ := r.machine.Step(noon.Add(maxAge - 1)); !wake.Equal(noon.Add(maxAge)) {
		t.Errorf("wakes at %v", wake)
	}
	r.wantCommit("[]")
	if wake, _ := r.machine.Step(noon.Add(maxAge)); !wake.IsZero() {
		t.Errorf("wakes at %v with nothing open", wake)
	}
	r.wantCommit("[A[1]]")
	if r.closed[bundleq.Old] != 1 {
		t.Errorf("counted %v", r.closed)
	}
}

func TestDrainWritesWhatIsOpen(t *testing.T) {
	r := newRig(t, config.Bundle{})
	r.feed("A")
	r.machine.Yield(noon)
	if r.machine.Drained(noon) {
		t.Error("drained before the commit")
	}
	r.wantCommit("[A[1]]")
	if !r.machine.Drained(noon) {
		t.Error("not drained after the commit")
	}
}

func TestOrderSurvivesARouteThatStopsBundling(t *testing.T) {
	r := newRig(t, config.Bundle{})
	r.feed("A A")
	delete(r.routes, "r")
	r.feed("A A")
	r.wantCommit("[A[1 2] A[3] A[4]]")
}

func TestRecoveryReopensOnlyWhatWasOpen(t *testing.T) {
	r := newRig(t, config.Bundle{Flips: 64, MaxMessages: 3})
	r.feed("B A B")
	r.feed("B A B C C C")
	r.wantCommit("[B[1 3 4] C[7 8 9]]")

	delete(r.routes, "r") // the successor bundles differently
	r.restart()
	r.must(r.readNext())
	r.wantCommit("[]")
	r.must(r.readNext())
	r.wantCommit("[A[2] A[5] B[6]]")
}

func TestBadRecordIsSetAsideAndHarmsNoOther(t *testing.T) {
	rec := func(kind record.Kind, body []byte) []byte {
		var e record.Encoder
		start := e.Begin(kind)
		e.Raw(body)
		e.End(start)
		return e.Encoded()
	}
	for cause, bad := range map[string][]byte{
		"corrupt":         rec(record.KindMessage, []byte{0xc1}),
		"does not belong": rec(record.KindBundle, []byte{1}),
		"no commit holds": rec(record.KindControl, bytes.Repeat([]byte{0}, record.MaxRecords)),
	} {
		r := newRig(t, config.Bundle{})
		r.feed("A")
		if aside := r.feedRecords(bad, false); aside == nil || !strings.Contains(aside.Error(), cause) {
			t.Errorf("set aside for %v, want %q", aside, cause)
		}
		r.feed("A dry")
		r.wantCommit("[A[1 2]]")
	}
}

// The pack and the commit are as format 1 wrote them: "A B B" has been read, B's bundle written, and A's left open.
func TestAFormat1BundlersOpenBundlesAreTakenUp(t *testing.T) {
	message := func(to, id string) string {
		return "\xc9\x00\x00\x00\x0a\x01" + "\xa1r\xa1" + to + "\xa1" + id + "\x00\xc4\x011"
	}
	const cursor, cuts, state = "\x01\x00\x00", "\x01\x01", "\xc4\x05\x02\x00\x01\x01\x00"
	commit := "\x01\xa1o\x00\xc4\x0c" + cursor + cuts + state + "\xc9\x00\x00\x00\x01\x04\x02" + message("B", "2") + message("B", "3")

	r := newRig(t, config.Bundle{})
	_, err := r.bundles.Append(t.Context(), []byte(commit), journal.Anywhere)
	r.must(err)
	r.main, r.sent = []journal.Entry{{Seq: 1, Data: []byte("\x01\xa0\x00\xc4\x00" + message("A", "1") + message("B", "2") + message("B", "3"))}}, 3
	r.restart()
	r.must(r.readNext())
	r.feed("A B dry")
	r.wantCommit("[A[1 4] B[5]]")
}
