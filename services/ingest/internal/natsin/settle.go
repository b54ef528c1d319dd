package natsin

import "context"

// Settle returns once each publish that the server has taken is stored or refused, whether or not it
// asked for a reply. Calls must take turns.
func (l *Listener) Settle(ctx context.Context) error {
	if err := l.conn.FlushWithContext(ctx); err != nil {
		return err
	}
	taken := make(chan struct{})
	if err := l.conn.Barrier(func() { close(taken) }); err != nil {
		return err
	}
	select {
	case <-taken:
	case <-ctx.Done():
		return ctx.Err()
	}
	if len(l.batchSlots) == 0 {
		return nil
	}
	// Every slot is free only once every batch is answered.
	for range maxBatches {
		select {
		case l.batchSlots <- struct{}{}:
			defer func() { <-l.batchSlots }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
