package source

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/pkg/wire"
)

// These keep what a shard reports small, as it is written with every renewal of the lease.
const (
	maxReported   = 64
	maxErrorBytes = 240
)

// readErrors is why each of a shard's sources is not being read. It is published with the shard's lease, so every
// replica sees it, and it is cleared when the shard changes hands.
type readErrors struct {
	lease *lease.Lease

	mu     sync.Mutex
	byName map[string]string
}

func (t *readErrors) set(name string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.byName[name]; err == nil && !known {
		return
	}
	delete(t.byName, name)
	if err != nil {
		t.byName[name] = wire.Clip(err.Error(), maxErrorBytes)
	}
	if len(t.byName) == 0 {
		t.lease.Report("")
		return
	}
	reported := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(t.byName))[:min(len(t.byName), maxReported)] {
		reported[name] = t.byName[name]
	}
	text, _ := json.Marshal(reported) // strings always encode
	t.lease.Report(string(text))
}

// Troubles says, by route and for a person, why a source is not being read on any replica. It is about a second behind.
// The deployment's status does not need it, as it lists a source that stays so among the work that is stuck.
func (s *Sources) Troubles(ctx context.Context) (map[string]string, error) {
	if !s.configured.Load() {
		return nil, nil
	}
	b, cfg := s.env.Broker, s.env.Config.Current()
	_, reports, err := lease.Owners(ctx, b.State, wire.Ingest, b.Shards)
	troubles := map[string]string{}
	for _, report := range reports {
		var byName map[string]string
		_ = json.Unmarshal([]byte(report), &byName) // a shard with no trouble reports ""
		for name, cause := range byName {
			if route := cfg.Route(name); route != nil && route.Source != nil {
				troubles[name] = fmt.Sprintf("its source, the stream %s, is not being read: %s", route.Source.Stream, cause)
			}
		}
	}
	return troubles, err
}
