package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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

// Account is the NATS account that holds the streams, with its limits.
type Account struct {
	js       jetstream.JetStream
	replicas int // of each stream
	atStart  tier
	// serverLimit is what [Account.reservable] found, or 0.
	serverLimit int64
	full        lastFullError
}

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
		return tier{}, permanentError{fmt.Errorf("the NATS account has no tier %s, only %s: give --replicas to match",
			tierName(replicas), strings.Join(slices.Sorted(maps.Keys(account.Tiers)), " and "))}
	}
	// A tier's limit is on one copy, though its usage counts them all.
	t := tier{named, max(named.Limits.MaxStore, 0), int64(named.Store) / int64(replicas), 1}
	if _, ok := account.Tiers[tierName(1)]; !ok {
		t.consumerReplicas = replicas
	}
	return t, nil
}

func (a *Account) tier(ctx context.Context) (tier, error) {
	account, err := a.js.AccountInfo(ctx)
	if err != nil {
		return tier{}, err
	}
	return tierOf(account, a.replicas)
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
func (a *Account) ConsumerReplicas() int { return a.atStart.consumerReplicas }

// ErrNoAudit says why a deployment has no stream for its audit log.
var ErrNoAudit = errors.New("the NATS account has no room for the audit log's stream: raise its max_streams by one, and restart Sluice")

// otherStreams is how many streams a deployment needs beside its logs and its state bucket.
const otherStreams = 3

// checkStreamCount refuses a new deployment whose streams the account could not hold. The state bucket exists already.
func (a *Account) checkStreamCount(ctx context.Context, shards int) error {
	t, err := a.tier(ctx)
	if err != nil {
		return err
	}
	most, perShard := t.Limits.MaxStreams, len(protocol.Logs())
	fit := (most - t.Streams - otherStreams) / perShard
	if most <= 0 || shards <= fit {
		return nil
	}
	advice := fmt.Sprintf("start with --shards %d, or raise its max_streams", fit)
	if fit < 1 {
		advice = fmt.Sprintf("even --shards 1 needs %d, so raise its max_streams", perShard+otherStreams+1)
	}
	return permanentError{fmt.Errorf("the NATS account has room for %d streams, and --shards %d needs %d: %s",
		most-t.Streams+1, shards, shards*perShard+otherStreams+1, advice)}
}

// Bounds on what reservable looks for, in MiB.
const (
	leastReservable = 16
	mostReservable  = 1 << 20
)

// reservable returns the bytes that a server which stands alone could still reserve, or 0 if no limit shows. Only
// its operator can read max_file_store. But it checks a new stream's size against that before it checks the name, so
// asking for a stream that exists, at one size and another, finds the limit and changes nothing.
func (a *Account) reservable(ctx context.Context, existing jetstream.StreamConfig) int64 {
	refused := func(mib int) bool {
		existing.MaxBytes = int64(mib) << 20
		_, err := a.js.CreateStream(ctx, existing)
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

// fullFor is how long a write that was refused for want of room shows NATS to be full.
const fullFor = 2 * time.Second

// lastFullError remembers when NATS last refused a write for want of room.
type lastFullError struct{ at atomic.Pointer[time.Time] }

func (f *lastFullError) note(err error) {
	if isFull(err) {
		f.at.Store(new(time.Now()))
	}
}

// Full reports whether NATS has just refused a write for want of room.
func (a *Account) Full() bool {
	at := a.full.at.Load()
	return at != nil && time.Since(*at) < fullFor
}
