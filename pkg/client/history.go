package client

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

const (
	historyPath = "/v1/history"
	// followPause is how long Follow waits before it asks for more.
	followPause = 500 * time.Millisecond
	// maxFollowed bounds the entries that Follow holds in order to give the oldest first.
	maxFollowed = 50_000
)

// History has the calls that find out what was sent, and what came back.
type History struct{ api *api }

func historyParams(f wire.HistoryFilter) []string {
	return []string{
		"route", f.Route, "tenant", f.Tenant, "to", f.To, "id", f.ID, "webhook_id", f.WebhookID, "tag", f.Tag, "outcome", string(f.Outcome),
		"since", timeParam(f.Since), "until", timeParam(f.Until),
	}
}

// Search yields the entries that match, newest first: at most limit, unless that is 0.
func (h History) Search(ctx context.Context, f wire.HistoryFilter, limit int) iter.Seq2[wire.HistoryEntry, error] {
	return list(ctx, h.api, historyPath, historyParams(f), limit, func(p wire.History) ([]wire.HistoryEntry, string) { return p.Entries, p.Next })
}

// Follow yields the latest entries that match (at most limit, unless that is 0), and then those that are added, each once, until an error.
// Each batch is oldest first, and so are the batches unless more than 50,000 entries come at once.
func (h History) Follow(ctx context.Context, f wire.HistoryFilter, limit int) iter.Seq2[[]wire.HistoryEntry, error] {
	return func(yield func([]wire.HistoryEntry, error) bool) {
		var batch []wire.HistoryEntry
		flush := func() bool {
			full := batch
			batch = nil
			slices.Reverse(full)
			return len(full) == 0 || yield(full, nil)
		}
		var latest string
		open := func(p wire.History) ([]wire.HistoryEntry, string) {
			if p.Latest != "" { // only a first page has it
				latest = p.Latest
			}
			return p.Entries, p.Next
		}
		for most := limit; ; most = 0 {
			for entry, err := range list(ctx, h.api, historyPath, append(historyParams(f), "newer_than", latest), most, open) {
				if err != nil {
					yield(nil, err)
					return
				}
				if batch = append(batch, entry); len(batch) == maxFollowed && !flush() {
					return
				}
			}
			if !flush() {
				return
			}
			sleep(ctx, followPause)
		}
	}
}
