// Package natsin takes messages, events and ticket commands that are published to Sluice's subjects, and answers
// as a JetStream stream would.
package natsin

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// Publishes that have arrived together are stored as one batch, up to these bounds.
	batchMessages = 2048
	batchBytes    = record.PackTarget
	// maxBatches bounds the batches that await their commit or replies. Past it, the subscription waits.
	maxBatches = 4096
	// publishOverhead is about the memory of a publish beside its data.
	publishOverhead = 256
	flushTimeout    = 2 * time.Second
)

// Listener serves one kind of subject.
type Listener struct {
	ctx     context.Context
	conn    *nats.Conn
	log     *slog.Logger
	in      *intake.Intake
	batches *intake.BatchPool
	prefix  string
	own     string // the prefix of all of the namespace's subjects
	inbox   string
	add     func(l *Listener, b *intake.Batch, name string, msg *nats.Msg)
	streams []string // by shard

	sub    *nats.Subscription
	closed chan struct{} // once no handler call is left
	// These belong to the subscription's goroutine.
	gathered []*nats.Msg
	bytes    int
	dropped  int
	message  wire.Message // the one being read, kept here to spare an allocation

	batchSlots chan struct{}
	committed  chan published // has room for every slot, so a commit never blocks on it
	replying   sync.WaitGroup
	logging    rate.Sometimes
}

// published is a batch with the publishes that it was made of, item for item.
type published struct {
	batch *intake.Batch
	msgs  []*nats.Msg
}

// Subjects is a kind of subject.
type Subjects string

// The kinds, by the word that follows the namespace.
const (
	Send   Subjects = "send"
	Topic  Subjects = "topic"
	Ticket Subjects = "ticket"
)

// AllSubjects lists the kinds.
var AllSubjects = [...]Subjects{Send, Topic, Ticket}

// Listen subscribes, in the queue group of all ingest replicas, to one kind of subject.
// ctx bounds the waits of what is being taken, so it should outlast Close.
func Listen(ctx context.Context, env *service.Env, in *intake.Intake, subjects Subjects) (*Listener, error) {
	ns := env.Broker.Namespace
	kind, prefix, add := intake.Messages, ns.Send(""), (*Listener).addMessage
	switch subjects {
	case Topic:
		prefix, add = ns.Topic(""), (*Listener).addEvent
	case Ticket:
		kind, prefix, add = intake.Commands, ns.Ticket(""), (*Listener).addCommand
	}
	l := &Listener{
		ctx: ctx, conn: env.Broker.Conn, log: env.Log, in: in, batches: in.BatchPool(kind, intake.ViaNATS),
		prefix: prefix, own: string(ns) + ".", inbox: protocol.InboxPrefix(ns) + ".",
		add: add, closed: make(chan struct{}), logging: rate.Sometimes{First: 10, Interval: time.Second},
		batchSlots: make(chan struct{}, maxBatches), committed: make(chan published, maxBatches),
	}
	for shard := range env.Broker.Shards {
		l.streams = append(l.streams, protocol.LogStream(ns, kind.Log(), shard))
	}
	// With ">", a name that has a dot is told what is wrong with it.
	sub, err := l.conn.QueueSubscribe(l.prefix+">", string(wire.Ingest), l.take)
	if err != nil {
		return nil, err
	}
	l.sub = sub
	sub.SetClosedHandler(func(string) { close(l.closed) })
	l.replying.Go(l.reply)
	// Each subscription holds its part of the share in what it has not looked at. NATS cannot slow a publisher,
	// so past that the client drops publishes: they get no reply, and are counted.
	pending := int(env.Memory.Published) / len(AllSubjects)
	if err := sub.SetPendingLimits(pending/publishOverhead, pending); err != nil {
		l.Close(ctx)
		return nil, err
	}
	return l, nil
}

func (l *Listener) addMessage(b *intake.Batch, route string, msg *nats.Msg) {
	l.addPublish(b, intake.Publish{Route: route, Header: msg.Header, Data: msg.Data})
}

func (l *Listener) addEvent(b *intake.Batch, topic string, msg *nats.Msg) {
	l.addPublish(b, intake.Publish{Topic: topic, Header: msg.Header, Data: msg.Data})
}

func (l *Listener) addPublish(b *intake.Batch, p intake.Publish) {
	err := p.Parse(&l.message, b.Route(l.ctx, p.Route))
	if err == nil {
		err = l.applyJetStreamHeaders(p.Header, &l.message, b.Now())
	}
	if err != nil {
		_ = b.Refuse(err)
		return
	}
	_ = b.Message(l.ctx, &l.message) // its item has the error
}

func (l *Listener) addCommand(b *intake.Batch, policy string, msg *nats.Msg) {
	c, err := intake.ParseCommandPublish(policy, msg.Header, msg.Data)
	if err == nil {
		err = l.applyJetStreamHeaders(msg.Header, nil, b.Now())
	}
	if err != nil {
		_ = b.Refuse(err)
		return
	}
	_ = b.Command(l.ctx, &c) // its item has the error
}

// take is called for one publish at a time, in order of arrival, which is thus their order in the logs.
func (l *Listener) take(msg *nats.Msg) {
	l.gathered, l.bytes = append(l.gathered, msg), l.bytes+len(msg.Data)
	// The count includes the publish in hand.
	if pending, _, _ := msg.Sub.Pending(); pending > 1 && len(l.gathered) < batchMessages && l.bytes < batchBytes {
		return
	}
	l.commit()
	if dropped, _ := msg.Sub.Dropped(); dropped > l.dropped {
		l.in.Refused(wire.CodeBusy, dropped-l.dropped)
		l.dropped = dropped
	}
}

// mayReply rules out the subjects of NATS's and Sluice's own machinery. A reply is published with Sluice's rights,
// to a subject of the sender's choice, who could otherwise have it written into a log or a bucket.
func (l *Listener) mayReply(subject string) bool {
	return subject != "" && !strings.HasPrefix(subject, "$") && (!strings.HasPrefix(subject, l.own) || strings.HasPrefix(subject, l.inbox))
}

func (l *Listener) commit() {
	for rest := l.gathered; len(rest) > 0; {
		rest = l.commitSome(rest)
	}
	l.gathered, l.bytes = make([]*nats.Msg, 0, len(l.gathered)), 0
}

// commitSome makes a batch of as many publishes as one takes, and returns the rest.
func (l *Listener) commitSome(msgs []*nats.Msg) (rest []*nats.Msg) {
	l.batchSlots <- struct{}{}
	p := published{l.batches.Batch(), msgs}
	p.batch.Expect(l.bytes)
	for i, msg := range msgs {
		if p.batch.Full() {
			p.msgs, rest = msgs[:i], msgs[i:]
			break
		}
		if intake.LostHeaders(msg) {
			_ = p.batch.Refuse(intake.ErrLostHeaders)
		} else {
			l.add(l, p.batch, strings.TrimPrefix(msg.Subject, l.prefix), msg)
		}
	}
	p.batch.CommitThen(l.ctx, true, func() { l.committed <- p })
	return rest
}

func (l *Listener) reply() {
	var out []byte
	for p := range l.committed {
		for i, msg := range p.msgs {
			if item := p.batch.Items[i]; item.Err == nil {
				shard, seq := p.batch.Stored(item)
				out = appendAck(out[:0], l.streams[shard], seq, item)
			} else {
				out = appendError(out[:0], l.refuse(msg, item.Err))
			}
			if l.mayReply(msg.Reply) {
				_ = l.conn.Publish(msg.Reply, out) // without a reply the publisher tries again
			}
		}
		p.batch.Release()
		<-l.batchSlots
	}
}

func (l *Listener) refuse(msg *nats.Msg, err error) *wire.Problem {
	p := problem.Of(err)
	l.in.Refused(p.Code, 1)
	if !l.mayReply(msg.Reply) {
		l.logging.Do(func() {
			l.log.Warn("refused a publish that asked for no reply", "subject", wire.Clip(msg.Subject, 200), "reason", p.Detail)
		})
	}
	return p
}

// Close leaves the queue group, and answers what had arrived. Once ctx ends it gives up what it has not looked at.
func (l *Listener) Close(ctx context.Context) {
	err := l.sub.Drain()
	if err == nil {
		select {
		case <-l.closed:
		case <-ctx.Done():
		}
	}
	_ = l.sub.Unsubscribe() // fails if the drain has finished
	<-l.closed
	if len(l.gathered) > 0 {
		l.commit()
	}
	for range maxBatches {
		l.batchSlots <- struct{}{}
	}
	close(l.committed)
	l.replying.Wait()
	if err := l.conn.FlushTimeout(flushTimeout); err != nil && !errors.Is(err, nats.ErrConnectionClosed) {
		l.log.Debug("the last replies may not have left", "error", err)
	}
}
