package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/protocol"
)

// JetStream's error codes that the client has no names for.
const (
	codeAccountFull          jetstream.ErrorCode = 10002
	codeNoPeers              jetstream.ErrorCode = 10005
	codeServerFull           jetstream.ErrorCode = 10023
	codeTooManyStreams       jetstream.ErrorCode = 10027
	codeCannotReserve        jetstream.ErrorCode = 10047
	codeReplicasNotSupported jetstream.ErrorCode = 10074
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}

func isFull(err error) bool { return hasCode(err, codeAccountFull, codeServerFull) }

// tier is the part of the account that applies to streams with some number of replicas.
type tier struct {
	jetstream.Tier
	// limit, or 0 for none, and used count each message once, however many replicas it has.
	limit, used int64
	// consumerReplicas is the fewest that the account lets a consumer have.
	consumerReplicas int
}

func tierName(replicas int) string { return fmt.Sprint("R", replicas) }

func tierOf(account *jetstream.AccountInfo, replicas int) (tier, error) {
	if len(account.Tiers) == 0 {
		return tier{account.Tier, max(account.Limits.MaxStore, 0) / int64(replicas), int64(account.Store) / int64(replicas), 1}, nil
	}
	named, ok := account.Tiers[tierName(replicas)]
	if !ok {
		return tier{}, refusal{fmt.Errorf("the NATS account has no tier %s, only %s: give --replicas to match",
			tierName(replicas), strings.Join(slices.Sorted(maps.Keys(account.Tiers)), " and "))}
	}
	// A tier's limit is on one copy, though its usage counts them all.
	t := tier{named, max(named.Limits.MaxStore, 0), int64(named.Store) / int64(replicas), 1}
	if _, ok := account.Tiers[tierName(1)]; !ok {
		t.consumerReplicas = replicas
	}
	return t, nil
}

func (b *Broker) tier(ctx context.Context) (tier, error) {
	account, err := b.JS.AccountInfo(ctx)
	if err != nil {
		return tier{}, err
	}
	return tierOf(account, b.replicas)
}

// defaultReplicas lists the numbers of replicas to try for a new deployment, best first.
func defaultReplicas(account *jetstream.AccountInfo, clustered bool) []int {
	if !clustered {
		return []int{1}
	}
	// A leaf node has a cluster's name even if it, or the JetStream that it leads to, stands alone.
	allowed := slices.DeleteFunc([]int{3, 5, 4, 2, 1}, func(replicas int) bool { return account.Tiers[tierName(replicas)].Limits.MaxStore == 0 })
	if len(allowed) == 0 {
		return []int{3, 1}
	}
	return allowed
}

// ConsumerReplicas is the number of replicas for a consumer that keeps no state worth having.
func (b *Broker) ConsumerReplicas() int { return b.limits.consumerReplicas }

// ErrNoAudit says why a deployment has no stream for its audit log.
var ErrNoAudit = errors.New("the NATS account has no room for the audit log's stream: raise its max_streams by one, and restart Sluice")

// otherStreams is how many streams a deployment needs beside its logs and its state bucket.
const otherStreams = 3

// checkStreamCount refuses a new deployment whose streams the account could not hold. The state bucket exists already.
func (b *Broker) checkStreamCount(ctx context.Context, shards int) error {
	t, err := b.tier(ctx)
	if err != nil {
		return err
	}
	most, perShard := t.Limits.MaxStreams, len(protocol.Logs())
	fit := (most - t.Streams - otherStreams) / perShard
	if most <= 0 || shards <= fit {
		return nil
	}
	cure := fmt.Sprintf("start with --shards %d, or raise its max_streams", fit)
	if fit < 1 {
		cure = fmt.Sprintf("even --shards 1 needs %d, so raise its max_streams", perShard+otherStreams+1)
	}
	return refusal{fmt.Errorf("the NATS account has room for %d streams, and --shards %d needs %d: %s",
		most-t.Streams+1, shards, shards*perShard+otherStreams+1, cure)}
}

// Bounds on what reservable looks for, in MiB.
const (
	leastReservable = 16
	mostReservable  = 1 << 20
)

// reservable returns the bytes that a server which stands alone could still reserve, or 0 if no limit shows. Only
// its operator can read max_file_store. But it checks a new stream's size against that before it checks the name, so
// asking for a stream that exists, at one size and another, finds the limit and changes nothing.
func (b *Broker) reservable(ctx context.Context, existing jetstream.StreamConfig) int64 {
	refused := func(mib int) bool {
		existing.MaxBytes = int64(mib) << 20
		_, err := b.JS.CreateStream(ctx, existing)
		return hasCode(err, codeCannotReserve)
	}
	if !refused(mostReservable) || refused(leastReservable) {
		return 0
	}
	return int64(sort.Search(mostReservable, refused)-1) << 20
}

// least returns the least of some limits, of which 0 is none.
func least(limits ...int64) (limit int64) {
	for _, l := range limits {
		if l > 0 {
			limit = min(cmp.Or(limit, l), l)
		}
	}
	return limit
}

// Account returns the bytes that the account's streams hold, and the most that they may, or 0 for no
// limit. Both count each message once, however many replicas it has. Where logs have limits of their own
// the most is the least of those, since all work may lie in one, and a full log cannot record that it has drained.
func (b *Broker) Account(ctx context.Context) (used, limit int64, err error) {
	err = b.Await(ctx, func() error {
		tier, err := b.tier(ctx)
		used, limit = tier.used, tier.limit
		return err
	})
	for kind, shards := range b.logs {
		for _, s := range shards {
			if kind != protocol.LogHistory {
				limit = least(limit, s.stream.CachedInfo().Config.MaxBytes)
			}
		}
	}
	return used, limit, err
}

// fullFor is how long a write that was refused for want of room shows NATS to be full.
const fullFor = 2 * time.Second

// fullness remembers such a refusal.
type fullness struct{ at atomic.Pointer[time.Time] }

func (f *fullness) note(err error) {
	if isFull(err) {
		f.at.Store(new(time.Now()))
	}
}

// Full reports whether NATS has just refused a write for want of room.
func (b *Broker) Full() bool {
	at := b.full.at.Load()
	return at != nil && time.Since(*at) < fullFor
}

// Space is how much NATS may store, counting one copy of each message.
type Space struct {
	// ServerLimit is the least max_file_store of the servers that hold the streams, or 0 if none is known.
	ServerLimit int64
	// Free is what those servers and the account have left, or [math.MaxInt64] if no limit is known.
	Free int64
}

// Space asks the account, and the servers that the probe can reach.
func (b *Broker) Space(ctx context.Context, p Monitoring) (Space, error) {
	tier, err := b.tier(ctx)
	if err != nil {
		return Space{}, err
	}
	space := Space{Free: math.MaxInt64}
	if tier.limit > 0 {
		space.Free = tier.limit - tier.used
	}
	holders := b.holders()
	servers, _ := b.askServers(ctx, p, holders)
	for name := range holders {
		if js := servers[name]; js.Config != nil && js.Stats != nil {
			space.ServerLimit = least(space.ServerLimit, js.Config.MaxStore)
			space.Free = min(space.Free, js.Config.MaxStore-int64(js.Stats.Store))
		}
	}
	space.ServerLimit = cmp.Or(space.ServerLimit, b.serverLimit)
	return space, nil
}
