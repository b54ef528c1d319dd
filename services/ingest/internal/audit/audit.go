// Package audit keeps the log of calls that changed or operated something: a stream with one [wire.AuditEntry], as JSON,
// in each message. Any number of replicas may write to it. It touches nothing but that stream.
package audit

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// The log is measured each time that 1/trimShare of its limit has been added, and is cut to twice that much below the limit.
	trimShare = 32
	// entryOverhead is about what the store adds to an entry.
	entryOverhead = 64
	// maxScanned bounds the entries that one search reads.
	maxScanned = 5000
)

// Log is safe for concurrent use.
type Log struct {
	log   journal.Log
	limit int64
	// untilTrim is the bytes that may be added before the log is measured. The first entry has it measured.
	untilTrim atomic.Int64
}

// New returns the audit log that lies in log, whose oldest entries go when it passes limit bytes.
func New(log journal.Log, limit int64) *Log { return &Log{log: log, limit: limit} }

// Add returns once the entry is on disk.
func (l *Log) Add(ctx context.Context, e wire.AuditEntry) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if _, err := journal.Publish(ctx, l.log, data); err != nil || l.untilTrim.Add(-int64(len(data)+entryOverhead)) > 0 {
		return err
	}
	l.untilTrim.Store(l.limit / trimShare)
	x, err := journal.Measure(ctx, l.log)
	if wanted := l.limit - 2*l.limit/trimShare; err == nil && x.Bytes > wanted {
		kept := max(uint64(float64(x.Entries)*float64(wanted)/float64(x.Bytes)), 1)
		err = journal.Cut(ctx, l.log, x.Last+1-kept)
	}
	return err
}

// Search returns up to limit entries that match, newest first, from the sequence before that one, or with 0 from the last.
// next is where to go on, or 0 if nothing is left.
func (l *Log) Search(ctx context.Context, before uint64, limit int, match func(*wire.AuditEntry) bool) (found []wire.AuditEntry, next uint64, err error) {
	x, err := journal.Measure(ctx, l.log)
	if err != nil {
		return nil, 0, err
	}
	if before == 0 || before > x.Last {
		before = x.Last + 1
	}
	found = []wire.AuditEntry{}
	for scanned := 0; before > max(x.First(), 1); scanned++ {
		if len(found) == limit || scanned == maxScanned {
			return found, before, nil
		}
		before--
		stored, err := journal.Fetch(ctx, l.log, before)
		if err != nil && !errors.Is(err, journal.ErrNotFound) {
			return nil, 0, err
		}
		var e wire.AuditEntry
		if json.Unmarshal(stored.Data, &e) == nil && match(&e) {
			found = append(found, e)
		}
	}
	return found, 0, nil
}
