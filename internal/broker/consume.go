package broker

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Deliveries are the messages of a consumer on a user's stream, of any size and within the server's limits on a pull.
// They belong to one goroutine. After any error but a context's they are to be closed.
type Deliveries struct{ pulls *puller }

// Consume starts to take a consumer's messages. Its info must be fresh.
func (b *Broker) Consume(consumer *jetstream.ConsumerInfo) (Deliveries, error) {
	api := Target{Domain: b.JS.Options().Domain}.api()
	pulls, err := newPuller(b.Conn, api, consumer)
	if err == nil {
		pulls.received = consumer.Delivered.Consumer
	}
	return Deliveries{pulls}, err
}

// Ready reports whether Next has a message at hand.
func (d Deliveries) Ready() bool { return len(d.pulls.queue) > 0 }

// Next returns the next message, or an error.
func (d Deliveries) Next(ctx context.Context) (*nats.Msg, error) {
	msg, err := d.pulls.next(ctx)
	if msg != nil {
		return msg, nil
	}
	return nil, err
}

// Drain asks for no more, and returns the messages that the server has sent already, as far as ctx lets them arrive.
func (d Deliveries) Drain(ctx context.Context) []*nats.Msg {
	p := d.pulls
	if p.sub.Drain() == nil {
		_ = p.conn.FlushWithContext(ctx) // what does not arrive is delivered again
	}
	for len(p.arrivals) > 0 {
		_ = p.receive(<-p.arrivals) // only a status can fail
	}
	return p.queue
}

// Close ends the deliveries.
func (d Deliveries) Close() { d.pulls.close() }
