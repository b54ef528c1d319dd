package api

import (
	"slices"
	"strconv"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// mergePages makes one page of the shards' sorted pages. It stops at the end of the first page that has more
// behind it, as what that shard holds next is unknown.
func mergePages[Page, T any](pages []Page, limit int, open func(Page) (items []T, more bool), compare func(a, b T) int) (merged []T, more bool) {
	merged = []T{}
	var ends []T
	for _, page := range pages {
		items, more := open(page)
		merged = append(merged, items...)
		if more && len(items) > 0 {
			ends = append(ends, items[len(items)-1])
		}
	}
	slices.SortFunc(merged, compare)
	if len(ends) > 0 {
		last, _ := slices.BinarySearchFunc(merged, slices.MinFunc(ends, compare), compare)
		limit = min(limit, last+1)
	}
	return merged[:min(limit, len(merged))], len(ends) > 0 || len(merged) > limit
}

var errCursor = problem.Field(wire.CodeInvalid, "after", `must be the "next" of the page before`)

func (c *call) limit() (int, error) {
	if c.query.Get("limit") == "" {
		return wire.DefaultPage, nil
	}
	n, err := strconv.Atoi(c.query.Get("limit"))
	if err != nil || n < 1 || n > wire.MaxPage {
		return 0, problem.Field(wire.CodeInvalid, "limit", "must be a whole number from 1 to %d", wire.MaxPage)
	}
	return n, nil
}
