package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
)

const (
	// DueRetention is how long due events are kept.
	DueRetention = 7 * 24 * time.Hour
	// quarantineBytes bounds the packs set aside; the oldest make room.
	quarantineBytes = 64 << 20
	// MaxAuditBytes bounds the audit log in the largest store; the oldest entries make room.
	MaxAuditBytes = 256 << 20
	// bucketBytes is asked for each bucket where the account demands a limit.
	bucketBytes = 64 << 20

	deploymentKey = "deployment"
)

// historyHeadroom is room in a history's stream for the packs that are stored before it is trimmed.
const historyHeadroom = 2 << 20

// provisioner makes what a namespace lacks, and fills in the broker's streams and buckets.
type provisioner struct {
	broker  *Broker
	options Options
	// room is the bytes that one copy of all streams may take, or 0 for no limit.
	room   int64
	limits jetstream.AccountLimits
}

// provision finds or makes every stream and bucket. Any number of replicas may run it at once.
func (p *provisioner) provision(ctx context.Context) error {
	b, o := p.broker, p.options
	// A server may leave a request about a stream that is being made unanswered. The client gives each
	// call a time-out of its own, but only under a context that has no deadline.
	caller := ctx
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	defer cancel()
	defer context.AfterFunc(caller, cancel)()

	if err := p.openState(ctx); err != nil {
		return err
	}
	ns := b.Namespace
	if err := p.loadOrCreateDeployment(ctx); err != nil {
		return err
	}
	config, err := p.bucket(ctx, b.JS, ns.Name("config"))
	if err == nil {
		b.config, err = b.newBucket(ctx, config, o)
	}
	if err != nil {
		return err
	}
	b.Config = b.config

	// The histories of all shards fit in a part of one share. That leaves room for them beside the streams of format 1.
	share := p.share((len(protocol.Logs())-1)*b.Shards + 1)
	if b.Due, err = p.stream(ctx, b.JS, jetstream.StreamConfig{
		Name: ns.DueStream(), Subjects: []string{ns.Due(">")}, MaxAge: DueRetention, MaxBytes: share, Discard: jetstream.DiscardNew,
		AllowAtomicPublish: true,
	}); err != nil {
		return err
	}
	b.DueConfig, b.due = b.Due.CachedInfo().Config, b.newStream(b.Due, o)
	aside, err := p.stream(ctx, b.JS, jetstream.StreamConfig{Name: ns.Name("aside"), Subjects: []string{protocol.QuarantineSubject(ns)}, MaxBytes: p.small(quarantineBytes)})
	if err != nil {
		return err
	}
	b.Quarantine = b.newStream(aside, o)
	b.logs = map[protocol.Log][]*Stream{}
	for _, log := range protocol.Logs() {
		maxBytes := share
		if log == protocol.LogHistory && share > 0 {
			maxBytes = min(share, share/4/int64(b.Shards)+historyHeadroom)
		}
		for shard := range b.Shards {
			s, err := p.stream(ctx, b.JS, jetstream.StreamConfig{
				Name: protocol.LogStream(ns, log, shard), Subjects: []string{protocol.LogSubject(ns, log, shard)},
				MaxBytes: maxBytes, Discard: jetstream.DiscardNew, AllowDirect: true, DenyDelete: true,
			})
			if err != nil {
				return err
			}
			b.logs[log] = append(b.logs[log], b.newStream(s, o))
			b.logs[log][shard].highWater.expendable = log == protocol.LogHistory
			if log == protocol.LogMain {
				b.logs[log][shard].packs = b.Packs
			}
		}
	}
	return p.openAudit(ctx)
}

// openAudit comes last, as it makes the one stream that Sluice can do without.
func (p *provisioner) openAudit(ctx context.Context) error {
	b, o := p.broker, p.options
	audit, err := p.stream(ctx, b.JS, jetstream.StreamConfig{
		Name: b.Namespace.Name("audit"), Subjects: []string{protocol.AuditSubject(b.Namespace)}, MaxBytes: p.small(MaxAuditBytes), AllowDirect: true, DenyDelete: true,
	})
	if err == nil {
		b.Audit = b.newStream(audit, o)
	} else if hasCode(err, codeTooManyStreams) {
		b.log.Warn("the audit log's entries go to this log", "reason", ErrNoAudit)
		return nil
	}
	return err
}

// openState finds or makes the state bucket, which decides the number of replicas unless one is wanted.
func (p *provisioner) openState(ctx context.Context) error {
	b, o, a := p.broker, p.options, p.broker.Account
	account, err := b.JS.AccountInfo(ctx)
	if err != nil {
		return err
	}
	name, candidates := b.Namespace.Name("state"), []int{o.Replicas}
	switch existing, err := b.JS.Stream(ctx, "KV_"+name); {
	case o.Replicas > 0:
	case err == nil:
		candidates = []int{existing.CachedInfo().Config.Replicas}
	case errors.Is(err, jetstream.ErrStreamNotFound):
		candidates = defaultReplicas(account, b.Conn.ConnectedClusterName() != "")
	default:
		return err
	}
	var state jetstream.KeyValue
	for _, a.replicas = range candidates {
		if a.atStart, err = tierOf(account, a.replicas); err == nil {
			p.room, p.limits = a.atStart.limit, a.atStart.Limits
			state, err = p.bucket(ctx, b.Leases.JS, name)
		}
		if !hasCode(err, codeReplicasNotSupported) {
			break
		}
	}
	if err == nil {
		b.state, err = b.newBucket(ctx, state, o)
	}
	if err != nil {
		return err
	}
	b.State, b.Deployment.state, b.state.stream.js = b.state, b.state, b.Leases.JS
	if b.embedded == nil && p.room == 0 && !p.limits.MaxBytesRequired {
		a.serverLimit = a.reservable(ctx, b.state.stream.stream.CachedInfo().Config)
		p.room = a.serverLimit
	}
	return nil
}

func (p *provisioner) loadOrCreateDeployment(ctx context.Context) error {
	b, shards := p.broker, p.options.Shards
	d, _, err := b.Deployment.read(ctx)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		if err := p.checkNew(ctx, cmp.Or(shards, DefaultShards)); err != nil {
			return err
		}
		fresh, _ := json.Marshal(b.Deployment.newEntry(cmp.Or(shards, DefaultShards)))
		// If another replica gets there first, its entry is read instead.
		_, err = b.State.Create(ctx, deploymentKey, fresh)
		if err == nil || errors.Is(err, jetstream.ErrKeyExists) {
			d, _, err = b.Deployment.read(ctx)
		}
	}
	if err != nil {
		return err
	}
	if shards != 0 && shards != d.Shards {
		return permanentError{fmt.Errorf("this store has %d shards, which cannot be changed: leave out --shards %d", d.Shards, shards)}
	}
	b.Shards, b.Key, b.Deployment.format = d.Shards, d.Key, d.Version
	return nil
}

// checkNew refuses to create a deployment whose streams would not fit the account, or where one has only lost its entry.
func (p *provisioner) checkNew(ctx context.Context, shards int) error {
	b := p.broker
	problem := b.Account.checkStreamCount(ctx, shards)
	switch config, err := b.JS.Stream(ctx, "KV_"+b.Namespace.Name("config")); {
	case err == nil && config.CachedInfo().State.Msgs > 0:
		problem = permanentError{fmt.Errorf("the store is damaged: the bucket %s has lost the key %q, which holds the number of shards and signs ack links. %s",
			b.State.Bucket(), deploymentKey, damageAdvice)}
	case err != nil && !errors.Is(err, jetstream.ErrStreamNotFound):
		return err
	}
	if problem == nil {
		return nil
	}
	// What was seen may be the work of a replica that has got there first.
	if _, err := b.state.stream.lastFromLeader(ctx, b.state.prefix+deploymentKey); !errors.Is(err, journal.ErrNotFound) {
		return err
	}
	return problem
}

// share is the byte limit of each of n streams: none, unless the account demands one.
func (p *provisioner) share(n int) int64 {
	if !p.limits.MaxBytesRequired {
		return -1
	}
	share := int64(1 << 30)
	if p.room > 0 {
		share = p.room / int64(n+3)
	}
	return least(share, p.limits.StoreMaxStreamBytes)
}

// small is the byte limit of a stream that needs little, as an account reserves all that a limit allows.
func (p *provisioner) small(most int64) int64 {
	return least(most, p.room/128, p.limits.StoreMaxStreamBytes)
}

func (p *provisioner) bucket(ctx context.Context, js jetstream.JetStream, name string) (jetstream.KeyValue, error) {
	kv, err := js.KeyValue(ctx, name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		c := jetstream.KeyValueConfig{Bucket: name, Replicas: p.broker.Account.replicas}
		if p.limits.MaxBytesRequired {
			c.MaxBytes = p.small(bucketBytes)
		}
		kv, err = js.CreateKeyValue(ctx, c)
	}
	return kv, provisionError("bucket "+name, err)
}

// stream leaves one that exists as it is, since the operator may have moved or scaled it.
func (p *provisioner) stream(ctx context.Context, js jetstream.JetStream, c jetstream.StreamConfig) (jetstream.Stream, error) {
	s, err := js.Stream(ctx, c.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		c.Replicas, c.Storage = p.broker.Account.replicas, jetstream.FileStorage
		if p.broker.embedded != nil {
			// This limits nothing, but makes NATS use blocks of 4 MB and not 8. It holds one in memory for each stream in use.
			c.MaxMsgsPerSubject = 1 << 50
		}
		s, err = js.CreateStream(ctx, c)
	}
	if err != nil {
		return nil, provisionError("stream "+c.Name, err)
	}
	if subjects := s.CachedInfo().Config.Subjects; !slices.Equal(subjects, c.Subjects) {
		return nil, permanentError{fmt.Errorf("the stream %s exists with the subjects %q: choose another --namespace", c.Name, subjects)}
	}
	return s, nil
}

// provisionError names what failed, and makes the error permanent if the server finds the request itself wrong.
func provisionError(what string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", what, err)
	var api *jetstream.APIError
	if errors.As(err, &api) && (api.ErrorCode == codeReplicasNotSupported ||
		api.Code == http.StatusBadRequest && api.ErrorCode != codeNoPeers && api.ErrorCode != jetstream.JSErrCodeStreamNameInUse) {
		return permanentError{err}
	}
	return err
}
