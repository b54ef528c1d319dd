package lease

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// Keeper holds one replica's leases on the shards of one service.
type Keeper struct {
	// Conn and Bucket are on a connection that carries nothing else, so that load cannot delay a renewal.
	Conn      *nats.Conn
	Bucket    jetstream.KeyValue
	Namespace wire.Namespace
	Service   wire.Service
	Shards    int
	// Replica is unique among living processes. One that reuses a dead one's name takes its shards at once.
	Replica string
	Timing  Timing
	Log     *slog.Logger
	// FreshReads reports whether a read of the bucket sees every write before it, as it does on a server that is in no cluster.
	// A replica that is alone in its table then renews by reading it, so that an idle system writes nothing.
	FreshReads func() bool
	// Renewed is told how each renewal ended.
	Renewed func(error)

	leases   map[int]*Lease
	seen     map[string]lastBeat
	revision uint64 // of this replica's last write
	// staleSince is when reads began to find a revision older than that, or zero.
	staleSince time.Time
	// reading is set while the last renewal succeeded without a write, so that no beat shows this replica to be alive.
	reading atomic.Bool
	wake    chan struct{}
	holders sync.WaitGroup
}

// lastBeat is when a member's beat was first seen.
type lastBeat struct {
	beat uint64
	at   time.Time
}

// update returns when the member's present beat was first seen.
func (s lastBeat) update(m member) lastBeat {
	if s.at.IsZero() || s.beat != m.Beat {
		return lastBeat{m.Beat, time.Now()}
	}
	return s
}

// maxTrouble bounds the text of a holder's report.
const maxTrouble = 500

var errStale = errors.New("a replica of the bucket is behind")

// Run calls hold, on a goroutine of its own, for each shard that falls to this replica. hold returns soon
// after its lease's Yield closes, and at once when its context ends, which means that the shard is lost.
// When ctx ends, Run hands every shard over, and returns.
func (k *Keeper) Run(ctx context.Context, hold func(context.Context, *Lease)) error {
	k.leases, k.seen, k.wake = map[int]*Lease{}, map[string]lastBeat{}, make(chan struct{}, 1)
	sub, err := k.Conn.Subscribe(protocol.LeasesSubject(k.Namespace, k.Service), k.onMessage)
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }()
	defer k.holders.Wait()

	alive, stop, last := context.WithoutCancel(ctx), ctx.Done(), time.Now()
	for {
		leaving := ctx.Err() != nil
		idle := !k.holding()
		err := k.renew(alive, leaving, hold)
		// Conflicts that last a whole term are no race with other replicas, but a fault of the bucket.
		conflict := (errors.Is(err, jetstream.ErrKeyRevisionMismatch) || errors.Is(err, errStale)) && time.Since(last) < k.Timing.Term
		if leaving && idle && !conflict {
			return nil // if that failed, the leases run out by themselves
		}
		pause := k.untilNextRenewal()
		if conflict {
			pause = rand.N(k.Timing.Renew / 20)
		} else {
			last = k.finishRenewal(err, last)
		}
		if err != nil && !conflict {
			pause /= 4
		}
		select {
		case <-time.After(pause):
		case <-k.wake:
		case <-stop:
			stop = nil
			for _, l := range k.leases {
				l.askToYield()
			}
		}
	}
}

// onMessage takes a notice that the table has changed, or a [Watch]'s question whether the replica that it names is alive.
func (k *Keeper) onMessage(msg *nats.Msg) {
	if msg.Reply == "" {
		signal(k.wake)
	} else if string(msg.Data) == k.Replica && k.reading.Load() {
		_ = msg.Respond(nil) // the watch asks again
	}
}

// untilNextRenewal is the usual pause, or the time until a silent replica can be evicted if that is sooner.
func (k *Keeper) untilNextRenewal() time.Duration {
	pause := k.Timing.Renew
	for _, s := range k.seen {
		if left := k.Timing.evictAfter() - time.Since(s.at); left > 0 {
			pause = min(pause, left)
		}
	}
	return pause
}

func (k *Keeper) finishRenewal(err error, last time.Time) time.Time {
	k.Renewed(err)
	if err != nil {
		// The others may have been unable to renew too, so their time starts again.
		clear(k.seen)
	}
	now := time.Now()
	if clock.Stepped(last, now) {
		for _, l := range k.leases {
			signal(l.stepped)
		}
	}
	return now
}

func (k *Keeper) holding() bool {
	for _, l := range k.leases {
		if !l.ended.Load() {
			return true
		}
	}
	return false
}

func (k *Keeper) renew(alive context.Context, leaving bool, hold func(context.Context, *Lease)) error {
	ctx, cancel := context.WithTimeout(alive, k.Timing.Term/2)
	defer cancel()
	began, readOnly := time.Now(), false
	defer func() { k.reading.Store(readOnly) }()
	t, revision, err := load(ctx, k.Bucket, k.Service, k.Shards)
	if err != nil {
		return err
	}
	if k.isStale(revision, began) {
		return errStale
	}
	before := t.clone()
	ended := k.release(&t)
	k.evict(&t, began)
	surplus := k.plan(&t, revision, leaving, len(k.leases) > len(ended))
	// Another replica must write itself into the table before it starts to count this one's silence. So a read that finds
	// this replica's own last write, with no other member, holds off an eviction for as long as a write would.
	readOnly = revision == k.revision && len(t.Members) == 1 && t.equalButForBeats(before) && k.FreshReads()
	sent := began
	if !readOnly {
		sent = time.Now()
		if err := k.store(ctx, t, revision); err != nil {
			return err
		}
	}

	// Not sooner, or a release that lost a race would be forgotten, and the shard started again.
	for _, shard := range ended {
		delete(k.leases, shard)
	}
	for _, shard := range t.owned(k.Replica) {
		if l := k.leases[shard]; l != nil {
			l.renewed.Store(&sent)
		} else {
			k.start(alive, shard, sent, hold)
		}
	}
	for _, shard := range surplus {
		k.leases[shard].askToYield()
	}
	if len(before.Members) != len(t.Members) || !slices.Equal(before.Owners, t.Owners) {
		_ = k.Conn.Publish(protocol.LeasesSubject(k.Namespace, k.Service), nil) // only saves the others waiting for their next renewal
	}
	return nil
}

// isStale reports whether a read, begun at that time, has found a table older than this replica's last write. That is
// mostly a lagging replica of the bucket. But the bucket may have lost the write, as when NATS is restored from a backup.
// So the older table is accepted once every lease that a lost write could have given has run out.
func (k *Keeper) isStale(revision uint64, began time.Time) bool {
	switch {
	case revision >= k.revision:
		k.staleSince = time.Time{}
		return false
	case k.staleSince.IsZero():
		k.staleSince = time.Now()
	}
	return began.Sub(k.staleSince) < k.Timing.evictAfter()
}

// store writes the table over that revision, and only then notes the others' beats.
func (k *Keeper) store(ctx context.Context, t table, revision uint64) error {
	data, err := json.Marshal(t)
	if err != nil {
		return err
	}
	if revision, err = k.Bucket.Update(ctx, string(k.Service), data, revision); err != nil {
		return err
	}
	seen := map[string]lastBeat{}
	for name, m := range t.Members {
		if name != k.Replica {
			seen[name] = k.seen[name].update(m)
		}
	}
	k.revision, k.seen, k.staleSince = revision, seen, time.Time{}
	return nil
}

// release ends the leases that the table no longer gives this replica, and frees the shards whose holders have returned.
func (k *Keeper) release(t *table) (ended []int) {
	for shard, l := range k.leases {
		if t.Owners[shard] != k.Replica {
			l.lose()
		}
		if l.ended.Load() {
			l.lose()
			ended = append(ended, shard)
			if t.Owners[shard] == k.Replica {
				t.Owners[shard] = ""
			}
		}
	}
	return ended
}

// evict removes the members that have stopped renewing from a table that was read no earlier than began.
func (k *Keeper) evict(t *table, began time.Time) {
	for name, s := range k.seen {
		if m, present := t.Members[name]; present && m.Beat == s.beat && began.Sub(s.at) >= k.Timing.evictAfter() {
			k.Log.Warn("a replica has stopped renewing its leases", "replica", name)
			t.remove(name)
		}
	}
}

// plan renews this replica's place in the table and takes its share, or takes it out once it has left.
func (k *Keeper) plan(t *table, revision uint64, leaving, holding bool) (surplus []int) {
	if leaving && !holding {
		t.remove(k.Replica)
		return nil
	}
	troubles := map[int]string{}
	for shard, l := range k.leases {
		if trouble := l.trouble.Load(); trouble != nil && *trouble != "" {
			troubles[shard] = wire.Clip(*trouble, maxTrouble)
		}
	}
	t.Members[k.Replica] = member{Beat: revision + 1, Leaving: leaving, Troubles: troubles}
	surplus = t.fill(k.Replica)
	for shard, l := range k.leases {
		if l.renewed.Load() == nil && t.Owners[shard] == k.Replica {
			t.Owners[shard] = "" // not before the holder of the lost lease has returned, and that is stored
		}
	}
	return slices.DeleteFunc(surplus, func(shard int) bool { return t.Owners[shard] != k.Replica })
}

func (k *Keeper) start(alive context.Context, shard int, sent time.Time, hold func(context.Context, *Lease)) {
	ctx, cancel := context.WithCancel(alive)
	l := &Lease{Shard: shard, term: k.Timing.Term, yield: make(chan struct{}), stepped: make(chan struct{}, 1), cancel: cancel}
	l.renewed.Store(&sent)
	k.leases[shard] = l
	k.holders.Go(func() {
		hold(ctx, l)
		l.ended.Store(true)
		signal(k.wake)
	})
}

func load(ctx context.Context, bucket jetstream.KeyValue, service wire.Service, shards int) (table, uint64, error) {
	t := table{Members: map[string]member{}, Owners: make([]string, shards)}
	e, err := bucket.Get(ctx, string(service))
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return t, 0, nil
	}
	if err != nil {
		return t, 0, err
	}
	if err := json.Unmarshal(e.Value(), &t); err != nil || len(t.Owners) != shards || t.Members == nil {
		return t, 0, fmt.Errorf("the %s's leases are not a table of %d shards: %.100q", service, shards, e.Value())
	}
	return t, e.Revision(), nil
}

// Owners returns the replica that owns each of a service's shards, or "" where none does, and what is wrong with each, or "".
func Owners(ctx context.Context, bucket jetstream.KeyValue, service wire.Service, shards int) (owners, troubles []string, err error) {
	t, _, err := load(ctx, bucket, service, shards)
	for shard, owner := range t.Owners {
		troubles = append(troubles, t.Members[owner].Troubles[shard])
	}
	return t.Owners, troubles, err
}
