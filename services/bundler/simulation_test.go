package bundler

import (
	"bytes"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// TestSimulation runs the stage through crashes, lost and late writes, stale owners and edits of
// the config. Each record, and each copy of an event, must reach the log once, unchanged and in order.
func TestSimulation(t *testing.T) {
	journaltest.Seeds(t, 150, func(t *testing.T, seed uint64) {
		r := &rig{routes: map[string]*config.Route{}}
		sim := journaltest.New(t, seed, r.newStage)
		sim.Shard.Stateless = true
		rng := sim.Rand
		// Some seeds send messages that fill a commit, or the memory allowed; some build a backlog, so that main is seldom dry.
		payload, eager := []int{20, 20, 20, 20, 20, 20, 20, 20, 20, 150_000}[seed%10], 15+int(seed%3)*15

		var accepted []record.Record
		for range 250 {
			switch op := rng.IntN(100); {
			case op < eager && len(accepted)*payload < 12<<20:
				var e record.Encoder
				for range 1 + rng.IntN(5) {
					start, id := e.Len(), strconv.Itoa(len(accepted))
					switch kind := rng.IntN(60); {
					case kind == 0:
						e.Raw(record.Marker())
						continue
					case kind == 1:
						(&record.Control{Action: record.ControlCancel, Route: "0", Tag: id}).Encode(&e)
					case kind < 20:
						ev := record.TopicEvent{Message: wire.Message{Topic: "t", To: strconv.Itoa(rng.IntN(3)), ID: id, Payload: make([]byte, rng.IntN(payload))}}
						for _, route := range rng.Perm(4)[:1+rng.IntN(4)] {
							c := record.Copy{Route: strconv.Itoa(route), Fault: strings.Repeat("x", rng.IntN(payload/3)*int(seed/10%2))}
							ev.Copies, accepted = append(ev.Copies, c), append(accepted, recordOfCopy(&ev, c))
						}
						ev.Encode(&e)
						continue
					default:
						record.EncodeMessage(&e, &wire.Message{Route: strconv.Itoa(rng.IntN(2)), To: strconv.Itoa(rng.IntN(3)), ID: id, Payload: make([]byte, rng.IntN(payload)), Fault: strings.Repeat("x", rng.IntN(payload)*int(seed/10%2))})
					}
					accepted = append(accepted, bytes.Clone(e.Encoded()[start:]))
				}
				sim.Accept(e.Encoded())
			case op > 95:
				sim.Crash()
			case op > 93:
				sim.Now = sim.Now.Add(time.Duration(rng.IntN(8)) * time.Millisecond)
			case op > 91:
				delete(r.routes, strconv.Itoa(rng.IntN(2)))
			case op > 84:
				r.routes[strconv.Itoa(rng.IntN(3))] = bundling(config.Bundle{MaxMessages: rng.IntN(12), MaxBytes: config.MaxBundleBytes, Flips: rng.IntN(12)})
			default:
				sim.Step()
			}
		}
		sim.Settle()
		if x, _ := sim.Input.Extent(t.Context()); x.Entries != x.Last {
			t.Error("the bundler has cut the main log, where its bundles' payloads lie")
		}
		if sim.Quarantined > 0 {
			t.Errorf("%d packs were set aside", sim.Quarantined)
		}
		checkLog(t, accepted, readItems(t, sim.Input.History(), sim.Journal.History()))
	})
}

func checkLog(t *testing.T, accepted []record.Record, log []item) {
	t.Helper()
	indexOf := map[string]int{}
	for i, rec := range accepted {
		indexOf[string(rec)] = i
	}
	written, afterControl := 0, 0
	next := map[destination]int{}
	for _, it := range log {
		for i, rec := range it.records {
			index, ok := indexOf[string(rec)]
			delete(indexOf, string(rec))
			if !ok {
				t.Fatalf("%v has a record that was changed or repeated", it)
			}
			if rec.Kind() == record.KindControl {
				afterControl = index + 1
				if index != written {
					t.Fatalf("the control accepted after %d records follows %d", index, written)
				}
			} else {
				d := destination{it.messages[i].Route, it.messages[i].To}
				if index < next[d] || index < afterControl {
					t.Fatalf("message %d was overtaken", index)
				}
				next[d] = index
			}
			written++
		}
	}
	if len(indexOf) > 0 {
		t.Fatalf("%d of %d records were lost", len(indexOf), len(accepted))
	}
}
