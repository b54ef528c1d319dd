package journal

import (
	"bytes"
	"context"
	"errors"

	"github.com/sluice/sluice/internal/record"
)

// Store appends a commit, and returns once it is certain to be there, or [ErrFenced] or [ErrGap].
//
// A publish that failed may still land, even after a resend was refused. So only an acknowledgement, or
// an entry found at that sequence, decides the outcome: until then Store sends the same bytes again, and reads.
func Store(ctx context.Context, log Log, c Commit) error {
	for {
		_, err := log.Append(ctx, c.Data, c.Seq-1)
		if err == nil || errors.Is(err, ErrGap) {
			return err
		}
		switch last, lastErr := log.Last(ctx); {
		case lastErr == nil && last.Seq == c.Seq && bytes.Equal(last.Data, c.Data):
			return nil
		case lastErr == nil && last.Seq >= c.Seq:
			return ErrFenced
		case ctx.Err() != nil:
			return errors.Join(ctx.Err(), err)
		}
	}
}

// Publish appends a pack to a log that has many writers, trying until it is acknowledged, the log is found
// to be damaged, or ctx ends.
// It may be stored more than once: the reader drops records whose numbers it has passed, so a writer
// must have only one pack in flight, and number its records from 1.
func Publish(ctx context.Context, log Log, data []byte) (uint64, error) {
	return persist(ctx, func() (uint64, error) { return log.Append(ctx, data, Anywhere) })
}

// PublishMarker appends a marker to a log that has many writers.
func PublishMarker(ctx context.Context, log Log) (uint64, error) {
	return Publish(ctx, log, record.Pack{Records: record.Marker()}.Encode())
}
