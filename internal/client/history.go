package client

import (
	"context"
	"errors"
	"iter"
	"net/http"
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

func historyParams(f wire.HistoryFilter) []string {
	return []string{
		"route", f.Route, "tenant", f.Tenant, "to", f.To, "id", f.ID, "webhook_id", f.WebhookID, "tag", f.Tag, "outcome", string(f.Outcome),
		"since", timeParam(f.Since), "until", timeParam(f.Until),
	}
}

// History yields the entries that match, newest first: at most limit, unless that is 0.
func (c *Client) History(ctx context.Context, f wire.HistoryFilter, limit int) iter.Seq2[wire.HistoryEntry, error] {
	return list(ctx, c, historyPath, historyParams(f), limit, func(p wire.History) ([]wire.HistoryEntry, string) { return p.Entries, p.Next })
}

// Follow yields the latest entries that match (at most limit, unless that is 0), and then those that are added, each once, until an error.
// Each batch is oldest first, and so are the batches unless more than 50,000 entries come at once.
func (c *Client) Follow(ctx context.Context, f wire.HistoryFilter, limit int) iter.Seq2[[]wire.HistoryEntry, error] {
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
			for entry, err := range list(ctx, c, historyPath, append(historyParams(f), "newer_than", latest), most, open) {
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
			select {
			case <-time.After(followPause):
			case <-ctx.Done(): // the next call fails with its cause
			}
		}
	}
}

// MessageFilter narrows a list of messages. An empty field matches all.
type MessageFilter struct{ To, Tag, ID string }

// Waiting yields a route's waiting messages, oldest first: at most limit, unless that is 0.
func (c *Client) Waiting(ctx context.Context, route string, f MessageFilter, limit int) iter.Seq2[wire.MessageStatus, error] {
	filter := []string{"to", f.To, "tag", f.Tag, "id", f.ID}
	return list(ctx, c, routePath(route)+"/messages", filter, limit, func(p wire.MessageList) ([]wire.MessageStatus, string) { return p.Messages, p.Next })
}

// Resend sends a message that has ended once more, under a new webhook id. Each request that arrives may deliver
// a copy, so it makes only one. After an error, [Refused] says whether it is safe to call again.
func (c *Client) Resend(ctx context.Context, route string, ref wire.Ref) (wire.Accepted, error) {
	r := messageRequest(http.MethodPost, route, ref)
	r.path, r.once = r.path+"/resend", true
	return call[wire.Accepted](ctx, c, r)
}

// Refused reports whether a call that failed with err is known to have had no effect.
func Refused(err error) bool {
	if lost, ok := errors.AsType[*UnreachableError](err); ok {
		return !lost.Sent
	}
	problem, ok := errors.AsType[*wire.Problem](err)
	return ok && problem.Code != wire.CodeUnconfirmed && problem.Code != wire.CodeUnavailable
}
