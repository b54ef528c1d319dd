// Package broker embeds a NATS server or joins one, makes the streams and
// buckets of a namespace, and presents each stream as a log.
package broker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/packcache"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// Bounds on the number of shards.
const (
	DefaultShards = 4
	MaxShards     = 64
)

// minPayload is NATS's default limit on a message, which the pack format is cut to fit.
const minPayload = 1 << 20

// defaultCacheBytes holds a few packs of the largest size.
const defaultCacheBytes = 16 << 20

// Options says where a deployment lives.
type Options struct {
	Target    Target
	Namespace wire.Namespace
	// Shards is fixed at first start. 0 means that number, or else DefaultShards.
	Shards int
	// Replicas is for new streams. 0 means as many as the deployment has; at first start, 3 on a cluster and otherwise 1.
	Replicas int
	// CacheBytes bounds the packs that the process keeps beside those of its requests in flight. It may be 0 for a default.
	CacheBytes int
	Log        *slog.Logger
	// Health is told of calls to the logs that keep failing. If it is nil the broker runs a monitor of its own.
	Health *health.Monitor

	importKey  []byte           // see [OpenForImport]
	substitute *deploymentEntry // see [OpenExisting]
}

// Broker is an open deployment.
type Broker struct {
	Connection
	// Leases is a connection for leases alone, and State the bucket that holds them.
	Leases Connection
	State  jetstream.KeyValue
	// Config is the config bucket.
	Config    jetstream.KeyValue
	Namespace wire.Namespace
	Shards    int
	// Key is the deployment's secret, for signing links.
	Key []byte
	// Due holds due events, and Quarantine the packs that could not be decoded.
	Due        jetstream.Stream
	Quarantine *Stream
	// Audit holds the audit log. It is nil for [ErrNoAudit].
	Audit *Stream
	// DueConfig is that of Due, as it was at the start.
	DueConfig jetstream.StreamConfig
	// Packs is the process's one cache of what lies in the logs.
	Packs *packcache.Cache
	// Health is the monitor that the logs report to.
	Health *health.Monitor
	// Deployment has the format version, and Account the limits on the streams.
	Deployment *Deployment
	Account    *Account

	embedded      *Embedded
	logs          map[protocol.Log][]*Stream
	due           *Stream
	config, state *bucket
	leaderReads   leaderReads
	log           *slog.Logger

	stopWatching context.CancelFunc
	watchers     sync.WaitGroup
}

// Open connects, waits for JetStream, and makes whatever the namespace lacks.
func Open(ctx context.Context, o Options) (_ *Broker, err error) {
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	b := &Broker{Namespace: o.Namespace, embedded: o.Target.embedded, log: o.Log, stopWatching: stop}
	b.Packs = packcache.New(cmp.Or(o.CacheBytes, defaultCacheBytes))
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	b.Health = o.Health
	if b.Health == nil {
		b.Health = health.New(o.Log)
		b.watchers.Go(func() { b.Health.Run(watching) })
	}
	if b.Connection, err = connect(ctx, o, "data"); err != nil {
		return nil, err
	}
	if b.Leases, err = connect(ctx, o, "leases"); err != nil {
		return nil, err
	}
	if limit := b.Conn.MaxPayload(); limit < minPayload {
		return nil, fmt.Errorf("this NATS takes messages of %d bytes at most: set its max_payload to 1MB or more", limit)
	}
	b.Deployment, b.Account = newDeployment(b.Leases, o), &Account{js: b.JS}
	p := provisioner{broker: b, options: o}
	if err := b.Await(ctx, func() error { return p.provision(ctx) }); err != nil {
		return nil, err
	}
	for _, link := range []Connection{b.Connection, b.Leases} {
		b.watchers.Go(func() { partitionDetector{link, o, b.State.Bucket()}.watch(watching) })
	}
	return b, nil
}

// Await calls try until JetStream lets it succeed, or ctx ends.
func (b *Broker) Await(ctx context.Context, try func() error) error {
	return await(ctx, b.log, "JetStream", try)
}

// streams are those that hold work.
func (b *Broker) streams() []jetstream.Stream {
	streams := []jetstream.Stream{b.Due}
	for _, log := range protocol.Logs() {
		for _, s := range b.logs[log] {
			streams = append(streams, s.stream)
		}
	}
	return streams
}

// HasSubscribers reports whether anyone may be listening on a subject. Only an embedded server can say that no one is.
func (b *Broker) HasSubscribers(subject string) bool {
	return b.embedded == nil || b.embedded.server.Load().GlobalAccount().SubscriptionInterest(subject)
}

// OnEmbeddedServer reports whether the leases' connection is to a server inside a Sluice, this one or another.
// Such a server is in no cluster, so no read from it is stale.
func (b *Broker) OnEmbeddedServer() bool {
	return strings.HasPrefix(b.Leases.Conn.ConnectedServerName(), embeddedName) && b.Leases.Conn.ConnectedClusterName() == ""
}

// Log returns one shard's log.
func (b *Broker) Log(log protocol.Log, shard int) *Stream { return b.logs[log][shard] }

// MainLogs returns each shard's main log.
func (b *Broker) MainLogs() (logs []journal.Log) {
	for _, log := range b.logs[protocol.LogMain] {
		logs = append(logs, log)
	}
	return logs
}

// Close sends what is buffered, and disconnects.
func (b *Broker) Close() {
	b.stopWatching()
	defer b.watchers.Wait()
	for _, link := range []Connection{b.Connection, b.Leases} {
		if link.Conn != nil {
			link.Conn.Close()
		}
	}
}

// StoreUsage returns the bytes that the account's streams hold, and the most that they may, or 0 for no
// limit. Both count each message once, however many replicas it has. Where logs have limits of their own
// the most is the least of those, since all work may lie in one, and a full log cannot record that it has drained.
func (b *Broker) StoreUsage(ctx context.Context) (used, limit int64, err error) {
	err = b.Await(ctx, func() error {
		tier, err := b.Account.tier(ctx)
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
