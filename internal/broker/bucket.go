package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/journal"
)

// bucket is a key-value bucket with a watch of our own. The client's always asks for a consumer with one
// replica, which an account whose only tier is R3 refuses, and it retries without a word.
type bucket struct {
	jetstream.KeyValue
	stream    *Stream
	prefix    string // of each key's subject
	following *health.Work
}

func (b *Broker) newBucket(ctx context.Context, kv jetstream.KeyValue, o Options) (*bucket, error) {
	s, err := b.JS.Stream(ctx, "KV_"+kv.Bucket())
	if err != nil {
		return nil, err
	}
	return &bucket{kv, b.newStream(s, o), "$KV." + kv.Bucket() + ".", b.Health.Watch(storePart, "following the bucket "+kv.Bucket())}, nil
}

// Get asks the leader for a while after a direct get has gone unanswered.
// The client's own call then tells an empty value from a deleted key.
func (k *bucket) Get(ctx context.Context, key string) (jetstream.KeyValueEntry, error) {
	if k.stream.leaderReads.required() {
		switch e, err := k.stream.lastFromLeader(ctx, k.prefix+key); {
		case errors.Is(err, journal.ErrNotFound):
			return nil, jetstream.ErrKeyNotFound
		case err != nil:
			return nil, err
		case len(e.Data) > 0:
			return entry{k, &nats.Msg{Subject: k.prefix + key, Data: e.Data}, &nats.MsgMetadata{Sequence: nats.SequencePair{Stream: e.Seq}, Timestamp: e.Time}}, nil
		}
	}
	found, err := k.KeyValue.Get(ctx, key)
	k.stream.leaderReads.note(err)
	return found, err
}

// WatchAll is Watch for every key.
func (k *bucket) WatchAll(ctx context.Context, opts ...jetstream.WatchOpt) (jetstream.KeyWatcher, error) {
	return k.Watch(ctx, jetstream.AllKeys, opts...)
}

// Watch gives the keys' entries, deletions included, then nil, and then each change. It takes no options.
func (k *bucket) Watch(ctx context.Context, keys string, opts ...jetstream.WatchOpt) (jetstream.KeyWatcher, error) {
	if len(opts) > 0 {
		return nil, errors.New("a watch on one of Sluice's buckets takes no options")
	}
	consumer, err := k.stream.newConsumer(ctx, 1, k.prefix+keys)
	if err != nil {
		k.following.Tried(explain(err))
		return nil, err
	}
	w := &watcher{bucket: k, next: 1, updates: make(chan jetstream.KeyValueEntry, 256)}
	ctx, w.stop = context.WithCancel(ctx)
	go w.run(ctx, consumer)
	return w, nil
}

// verify returns [journal.ErrGap] if the bucket has lost its tail, or lists a key that it cannot produce.
// No key may ever be removed from it.
func (k *bucket) verify(ctx context.Context) error {
	if err := k.stream.highWater.check(journal.Anywhere); err != nil {
		return err
	}
	info, err := k.stream.stream.Info(ctx, jetstream.WithSubjectFilter(k.prefix+jetstream.AllKeys))
	if err != nil || len(info.State.Subjects) == 0 {
		return err
	}
	// A consumer is the quick way to read most, but stops or skips at damage.
	unseen := maps.Clone(info.State.Subjects)
	consumer, err := k.stream.newConsumer(ctx, 1, "")
	if err != nil {
		return err
	}
	// However it ends, what it has missed is fetched below.
	_ = k.stream.consume(ctx, consumer, func() error { return errStopReading }, func(msg *nats.Msg, _ *nats.MsgMetadata) error {
		delete(unseen, msg.Subject)
		if len(unseen) == 0 {
			return errStopReading
		}
		return nil
	})
	for _, subject := range slices.Sorted(maps.Keys(unseen)) {
		_, err := k.stream.lastFromLeader(ctx, subject)
		if errors.Is(err, journal.ErrNotFound) {
			return fmt.Errorf("%w: the bucket %s cannot produce its key %s", journal.ErrGap, k.Bucket(), strings.TrimPrefix(subject, k.prefix))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// watcher implements [jetstream.KeyWatcher].
type watcher struct {
	*bucket
	updates chan jetstream.KeyValueEntry
	stop    context.CancelFunc
	next    uint64
	loaded  bool // nil has been given
}

func (w *watcher) Updates() <-chan jetstream.KeyValueEntry { return w.updates }

func (w *watcher) Stop() error {
	w.stop()
	return nil
}

func (w *watcher) run(ctx context.Context, consumer *jetstream.ConsumerInfo) {
	defer close(w.updates)
	filter := consumer.Config.FilterSubject
	idle := func() error {
		w.following.Moved()
		w.markLoaded(ctx)
		return nil
	}
	for err := error(nil); ; {
		if err == nil {
			if consumer.NumPending == 0 {
				w.markLoaded(ctx)
			}
			err = w.stream.consume(ctx, consumer, idle, func(msg *nats.Msg, meta *nats.MsgMetadata) error {
				w.following.Moved()
				w.next = meta.Sequence.Stream + 1
				w.stream.highWater.raise(meta.Sequence.Stream)
				w.give(ctx, entry{w.bucket, msg, meta})
				if meta.NumPending == 0 {
					w.markLoaded(ctx)
				}
				return nil
			})
		}
		if clock.Pause(ctx, retryPause) != nil || w.stream.js.Conn().IsClosed() {
			return
		}
		w.following.Tried(explain(err))
		consumer, err = w.stream.newConsumer(ctx, w.next, filter)
	}
}

func (w *watcher) markLoaded(ctx context.Context) {
	if !w.loaded {
		w.loaded = true
		w.give(ctx, nil)
	}
}

func (w *watcher) give(ctx context.Context, e jetstream.KeyValueEntry) {
	select {
	case w.updates <- e:
	case <-ctx.Done():
	}
}

// entry implements [jetstream.KeyValueEntry].
type entry struct {
	bucket *bucket
	msg    *nats.Msg
	meta   *nats.MsgMetadata
}

func (e entry) Bucket() string     { return e.bucket.Bucket() }
func (e entry) Key() string        { return strings.TrimPrefix(e.msg.Subject, e.bucket.prefix) }
func (e entry) Value() []byte      { return e.msg.Data }
func (e entry) Revision() uint64   { return e.meta.Sequence.Stream }
func (e entry) Created() time.Time { return e.meta.Timestamp }
func (e entry) Delta() uint64      { return e.meta.NumPending }

func (e entry) Operation() jetstream.KeyValueOp {
	switch e.msg.Header.Get("KV-Operation") {
	case "DEL":
		return jetstream.KeyValueDelete
	case "PURGE":
		return jetstream.KeyValuePurge
	}
	return jetstream.KeyValuePut
}
