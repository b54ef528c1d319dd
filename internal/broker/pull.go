package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// pullBytes and pullBatch bound one pull. A reader has at most two pulls' worth that it has not handed over:
	// much more could get the connection dropped as a slow consumer.
	pullBytes = 2 << 20
	pullBatch = 1024
	// pullExpiry is how long the server keeps a pull that it cannot fill.
	pullExpiry = 20 * time.Second
	// pullHeartbeat is how often an idle consumer says that it is there. After two missed, another is made.
	pullHeartbeat = time.Second
)

var (
	errSilent      = errors.New("the consumer has missed its heartbeats")
	errReconnected = errors.New("the connection was lost")
)

// puller takes a consumer's messages, with one pull open at a time. It stands in for the client's Consume, which
// can skip a pull and then wait for missed heartbeats. After any error the consumer is to be given up.
type puller struct {
	conn        *nats.Conn
	subject     string // of pulls
	inbox       string // each pull's reply subject is this and its number, which tells a late status from a current one
	sub         *nats.Subscription
	arrivals    chan *nats.Msg
	reconnected chan nats.Status
	silence     *time.Timer
	// idle, if set, is called on a heartbeat that no message follows.
	idle func() error

	batch    int
	oversize bool // the next message is larger than pullBytes

	pulls       int
	open        pullRequest // what is left of the open pull; Batch is 0 if there is none
	openGot     int         // how many messages it has brought
	received    uint64
	queue       []*nats.Msg
	queuedBytes int
}

type pullRequest struct {
	Batch     int           `json:"batch"`
	MaxBytes  int           `json:"max_bytes,omitempty"`
	Expires   time.Duration `json:"expires"`
	Heartbeat time.Duration `json:"idle_heartbeat"`
}

func newPuller(conn *nats.Conn, api string, consumer *jetstream.ConsumerInfo) (*puller, error) {
	p := &puller{
		conn: conn, subject: api + "CONSUMER.MSG.NEXT." + consumer.Stream + "." + consumer.Name, inbox: conn.NewInbox() + ".",
		batch: pullBatch,
	}
	// A server's max_request_batch shows in the config of the consumers that it makes.
	if most := consumer.Config.MaxRequestBatch; most > 0 {
		p.batch = min(p.batch, most)
	}
	p.arrivals = make(chan *nats.Msg, p.batch+2*int(pullExpiry/pullHeartbeat)) // a pull's messages, heartbeats and statuses
	var err error
	if p.sub, err = conn.ChanSubscribe(p.inbox+"*", p.arrivals); err != nil {
		return nil, err
	}
	p.reconnected, p.silence = conn.StatusChanged(nats.CONNECTED), time.NewTimer(0)
	return p, nil
}

func (p *puller) close() {
	p.silence.Stop()
	p.conn.RemoveStatusListener(p.reconnected)
	_ = p.sub.Unsubscribe() // it fails only once the connection is closed
}

// next returns the next message. The following pull is under way while the caller works on it.
func (p *puller) next(ctx context.Context) (*nats.Msg, error) {
	for {
		for len(p.arrivals) > 0 {
			if err := p.receive(<-p.arrivals); err != nil {
				return nil, err
			}
		}
		if p.open.Batch == 0 && p.queuedBytes <= pullBytes && len(p.queue) <= p.batch {
			if err := p.pull(); err != nil {
				return nil, err
			}
		}
		if len(p.queue) > 0 {
			msg := p.queue[0]
			p.queue[0], p.queue = nil, p.queue[1:]
			p.queuedBytes -= len(msg.Data)
			return msg, ctx.Err()
		}
		if err := p.await(ctx); err != nil {
			return nil, err
		}
	}
}

func (p *puller) await(ctx context.Context) error {
	p.silence.Reset(2*pullHeartbeat + pullHeartbeat/4)
	select {
	case msg := <-p.arrivals:
		return p.receive(msg)
	case <-p.silence.C:
		return errSilent
	case <-p.reconnected:
		return errReconnected
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *puller) pull() error {
	p.open = pullRequest{Batch: p.batch, MaxBytes: pullBytes, Expires: pullExpiry, Heartbeat: pullHeartbeat}
	if p.oversize {
		p.open.Batch, p.open.MaxBytes = 1, 0
	}
	p.pulls++
	p.openGot, p.oversize = 0, false
	request, err := json.Marshal(p.open)
	if err != nil {
		return err
	}
	return p.conn.PublishRequest(p.subject, p.replySubject(), request)
}

func (p *puller) replySubject() string { return p.inbox + strconv.Itoa(p.pulls) }

func (p *puller) receive(msg *nats.Msg) error {
	if msg.Reply == "" { // a stored message has one, whatever its headers
		return p.status(msg)
	}
	p.queue = append(p.queue, msg)
	p.queuedBytes += len(msg.Data)
	p.received++
	p.openGot++
	// The server ends a pull without a word when its bytes come out at exactly none.
	p.open.Batch = max(p.open.Batch-1, 0)
	p.open.MaxBytes -= msg.Size()
	if p.open.MaxBytes == 0 {
		p.open.Batch = 0
	}
	return nil
}

func (p *puller) status(msg *nats.Msg) error {
	code, description := msg.Header.Get("Status"), msg.Header.Get("Description")
	switch {
	case msg.Subject != p.replySubject() || p.open.Batch == 0: // of a pull that is known to have ended
	case code == "100":
		if sent, err := strconv.ParseUint(msg.Header.Get("Nats-Last-Consumer"), 10, 64); err == nil && sent > p.received {
			return errInterrupted
		}
		if p.idle != nil && len(p.queue)+len(p.arrivals) == 0 {
			return p.idle()
		}
	case code == "408":
		p.open.Batch = 0
	case code == "409" && strings.Contains(description, "Exceeds MaxBytes"):
		p.open.Batch, p.oversize = 0, p.openGot == 0
	default:
		return fmt.Errorf("a pull was answered with %s %s", code, description)
	}
	return nil
}

// nth returns the next delivery, or errInterrupted if that is not the consumer's nth.
func (p *puller) nth(ctx context.Context, n uint64) (*nats.Msg, *nats.MsgMetadata, error) {
	msg, err := p.next(ctx)
	if err != nil {
		return nil, nil, err
	}
	meta, err := msg.Metadata()
	if err == nil && meta.Sequence.Consumer != n {
		err = errInterrupted
	}
	return msg, meta, err
}
