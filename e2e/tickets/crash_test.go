//go:build chaos

package tickets

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// Each ticket is opened, paused, resumed, moved and resolved. Its commands arrive shuffled, while the escalators
// are killed or stopped in turn.
func TestThroughKilledEscalatorsEachChangeIsToldOnceAndTheReportIsWhole(t *testing.T) {
	const tickets, steps, rounds = 500, 5, 6
	m := serve(t, `policies:
  p2: {on_change: my-app, levels: [{after: 8h, name: breached, breach: true}]}
  p3: {on_change: my-app, levels: [{after: 12h, name: breached, breach: true}]}`, "ingest", "bundler", "dispatcher")
	escalators, r := []*harness.Sluice{m.join("escalator"), m.join("escalator")}, rand.New(rand.NewPCG(1, 1))
	var lines [][]byte
	for key := range tickets {
		ago := 100 * h
		for _, rest := range [steps]string{`"open"`, `"pause"`, `"resume"`, `"move","to_policy":"p3"`, `"resolve"`} {
			ago -= time.Duration(1+r.IntN(400)) * time.Minute
			lines = append(lines, fmt.Appendf(nil, `{"policy":"p2","key":"%d","at":%q,"action":%s}`+"\n", key, m.ago(ago), rest))
		}
	}
	file := filepath.Join(m.Dir, "commands.ndjson")
	harness.Must(t, os.WriteFile(file, bytes.Join(lines, nil), 0o600))
	r.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })

	round := 0
	for part := range slices.Chunk(lines, len(lines)/rounds+1) {
		m.post("%s", bytes.Join(part, nil))
		if round%3 == 2 {
			harness.Must(t, escalators[round%2].Stop())
		}
		harness.Must(t, escalators[round%2].Restart(t.Context()))
		m.post("%s", bytes.Join(part[:len(part)/2], nil))
		round++
	}

	want := m.cli("ticket", "report", file, "--config", m.ConfigFile, "--csv")
	m.await(want, func() string {
		report := m.CLI("ticket", "report", "--csv")
		harness.Must(t, report.Launch())
		_ = report.Wait() // it fails while a shard has no owner, which its log then says
		return report.Log()
	})
	last, seen := map[string]wire.ChangeEvent{}, 0
	_, err := m.receiver.Wait(harness.Patience(t), func(requests []harness.Request) (done bool) {
		for ; seen < len(requests); seen++ {
			var e wire.ChangeEvent
			if harness.Must(t, json.Unmarshal(requests[seen].Body, &e)); e.Seq != last[e.Key].Seq+1 {
				t.Fatalf("after %+v came %+v", last[e.Key], e)
			}
			last[e.Key] = e
		}
		for _, e := range last {
			if e.State != wire.TicketResolved || e.Policy != "p3" {
				return false
			}
		}
		return len(last) == tickets
	})
	harness.Must(t, err)
	if route, err := m.Route(t.Context(), "my-app"); err != nil || route.Repeats != 0 {
		t.Errorf("the route is %+v, %v", route, err)
	}
}
