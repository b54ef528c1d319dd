package bundler

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// BenchmarkStage takes one message with a 256-byte payload from a pack to a commit.
func BenchmarkStage(b *testing.B) {
	const perPack = 800
	for _, c := range []struct {
		name, route  string
		destinations int
	}{{"1", "r", 1}, {"100", "r", 100}, {"1M", "r", 1_000_000}, {"unbundled", "other", 100}} {
		b.Run(c.name, func(b *testing.B) {
			r, rng := newRig(b, config.Bundle{}), rand.New(rand.NewPCG(1, 0))
			// Enough packs that the averages cannot hold all of their destinations.
			packs := make([][]byte, (1<<17)/perPack)
			for i := range packs {
				var e record.Encoder
				for range perPack {
					record.EncodeMessage(&e, &wire.Message{Route: c.route, To: strconv.Itoa(rng.IntN(c.destinations)), ID: "id", Payload: make([]byte, 256)})
				}
				packs[i] = record.Pack{Records: e.Encoded()}.Encode()
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%perPack == 0 {
					_, err := r.machine.Consume(noon, journal.Entry{Seq: r.machine.NextInput(), Data: packs[i/perPack%len(packs)]})
					r.must(err)
					if _, ok := r.machine.TakeCommit(noon); ok {
						r.machine.Stored()
					}
				}
			}
		})
	}
}
