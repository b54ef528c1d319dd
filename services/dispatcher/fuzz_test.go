package dispatcher

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// Whatever a commit holds, recovery refuses it or carries on, and never panics.
func FuzzRecovery(f *testing.F) {
	const config = "bundle: { max_messages: 2 }, destination_rate: 100/m"
	seed := newRig(f, routeWith(config, "a, quota: [1000/h]"))
	seed.answer = func(q *request) reply {
		return []reply{delivered, failing, refused, ofRecipient(throttled(time.Hour))}[len(seed.seen)%4]
	}
	seed.send(12, wire.Message{Route: "r", To: "ann", Tag: "t"})
	seed.run(time.Minute)
	var whole record.Records
	for _, data := range seed.sim.Journal.History() {
		pack, _ := record.DecodePack(data)
		whole = append(whole, pack.Records...)
	}
	f.Add([]byte(whole))
	f.Fuzz(func(t *testing.T, records []byte) {
		r := newRig(t, routeWith(config, "a, quota: [1000/h]"))
		r.sim.Tick()
		r.newOwner(r.shard.journal)
		if r.shard.Restore(1, r.sim.Now, records) == nil && r.shard.Start(r.sim.Now) == nil {
			if _, err := r.shard.Step(r.sim.Now); err != nil {
				t.Error(err)
			}
		}
	})
}
