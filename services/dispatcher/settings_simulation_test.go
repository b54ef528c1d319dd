package dispatcher

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// someOf returns first and about a third of the options, with commas.
func someOf(r *rig, first string, options ...string) string {
	for _, option := range options {
		if r.sim.Rand.IntN(3) == 0 {
			first += ", " + option
		}
	}
	return first
}

// randomSettings mixes every setting on which a message may have to wait.
func randomSettings(r *rig) string {
	options := []string{"rate: 5/s", "quota: 20/m, reserve: 4", "counts: cost", "max_in_flight: 2", "limit: l"}
	connectors := []string{someOf(r, "a", options...), someOf(r, "b", append(options, "standby: true")...)}[:oneOf(r, 1, 2)]
	for i, c := range connectors {
		if strings.Contains(c, "counts") && !strings.Contains(c, "rate") && !strings.Contains(c, "quota") {
			connectors[i] += ", rate: 9/s"
		}
	}
	settings := someOf(r, "retry: { delays: [1s, 20s] }", "ordered: true", "bundle: { wait: 1s }", "ttl: 40s", "destination_rate: 2/s", "rate: 8/s")
	return "limits: { l: { rate: 7/s, quota: 40/m, max_in_flight: 3 } }\n" + routeWith(settings, connectors...)
}

func TestSimulationNoMixOfSettingsLeavesAMessageWaiting(t *testing.T) {
	journaltest.Seeds(t, 20, func(t *testing.T, seed uint64) {
		r := newSeededRig(t, seed, routeWith("", "a"))
		rand := r.sim.Rand
		r.configure(randomSettings(r))
		r.strict, r.answer = true, func(*request) reply {
			a := oneOf(r, delivered, delivered, delivered, failing, refused, unreachable, hanging, throttled(2*time.Second), throttled(0), outcome(connector.Fault, 401))
			a.Recipient = oneOf(r, false, true)
			return a.taking(a.after + time.Duration(1+rand.IntN(300))*time.Millisecond)
		}
		for range 60 {
			switch rand.IntN(14) {
			case 0:
				r.configure(randomSettings(r))
				r.send(1, plain)
			case 1:
				r.sim.Crash()
			case 2:
				r.order(record.Control{Action: oneOf(r, record.ControlCancel, record.ControlReplay, record.ControlRetry, record.ControlDrop), Route: "r", Tag: "t"})
			default:
				m := wire.Message{Route: "r", To: oneOf(r, "", "x", "y", "z"), Priority: 1 + rand.IntN(3), Cost: int64(rand.IntN(4)), Tag: oneOf(r, "", "t")}
				if rand.IntN(5) == 0 {
					m.SendAt = r.sim.Now.Add(3 * time.Second)
				}
				r.send(1+rand.IntN(3), m)
			}
			r.run(time.Duration(rand.IntN(1500)) * time.Millisecond)
		}
		r.answer = func(*request) reply { return delivered }
		r.run(2 * time.Hour)
		equal(t, "waiting", r.route("r").Waiting, 0)
	})
}
