package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config"
)

// settlePause is between looks at a consumer, which announces nothing when it has caught up.
const settlePause = 2 * time.Millisecond

// Settle returns once all that the sources hold is stored. A stream that does not exist holds nothing.
func (s *Sources) Settle(ctx context.Context) error {
	for name, source := range changedSources(nil, s.env.Config.Current()) {
		for {
			read, err := s.caughtUp(ctx, name, source)
			if read {
				break
			}
			if err == nil {
				err = clock.Pause(ctx, settlePause)
			}
			if err != nil {
				return fmt.Errorf("waiting for the source of %s: %w", name, err)
			}
		}
	}
	return nil
}

// caughtUp asks the stream what follows the consumer's place, as the consumer's own count of that lags.
func (s *Sources) caughtUp(ctx context.Context, route string, source *config.Source) (bool, error) {
	b := s.env.Broker
	stream, err := b.JS.Stream(ctx, source.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	consumer, err := stream.Consumer(ctx, consumerName(b.Namespace, route))
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	info := consumer.CachedInfo()
	_, err = stream.GetMsg(ctx, info.Delivered.Stream+1, jetstream.WithGetMsgSubject(cmp.Or(source.Subject, ">")))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return info.NumAckPending <= s.oversized.count(route), nil
	}
	return false, err
}
