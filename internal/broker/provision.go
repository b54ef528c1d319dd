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
	"github.com/sluice/sluice/internal/record"
)

const (
	// DueRetention is how long due events are kept.
	DueRetention = 7 * 24 * time.Hour
	// asideBytes bounds the packs set aside; the oldest make room.
	asideBytes = 64 << 20
	// MaxAuditBytes bounds the audit log in the largest store; the oldest entries make room.
	MaxAuditBytes = 256 << 20
	// bucketBytes is asked for each bucket where the account demands a limit.
	bucketBytes = 64 << 20

	deploymentKey = "deployment"
)

// deployment is what is fixed at first start, and the format version.
type deployment struct {
	Version uint64 `json:"version"`
	Shards  int    `json:"shards"`
	Key     []byte `json:"key"`
	// Importing is set until an import has finished, and nothing else opens the store meanwhile.
	Importing bool `json:"importing,omitempty"`
}

// historySlack is room in a history's stream for the packs that are stored before it is trimmed.
const historySlack = 2 << 20

// provision finds or makes every stream and bucket. Any number of replicas may run it at once.
func (b *Broker) provision(ctx context.Context, o Options) error {
	// A server may leave a request about a stream that is being made unanswered. The client gives each
	// call a time-out of its own, but only under a context that has no deadline.
	caller := ctx
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	defer cancel()
	defer context.AfterFunc(caller, cancel)()

	p, err := b.openState(ctx, o)
	if err != nil {
		return err
	}
	ns := b.Namespace
	if err := b.settleDeployment(ctx, o.Shards); err != nil {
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
	aside, err := p.stream(ctx, b.JS, jetstream.StreamConfig{Name: ns.Name("aside"), Subjects: []string{protocol.QuarantineSubject(ns)}, MaxBytes: p.small(asideBytes)})
	if err != nil {
		return err
	}
	b.Quarantine = b.newStream(aside, o)
	b.logs = map[protocol.Log][]*Stream{}
	for _, log := range protocol.Logs() {
		maxBytes := share
		if log == protocol.LogHistory && share > 0 {
			maxBytes = min(share, share/4/int64(b.Shards)+historySlack)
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
			b.logs[log][shard].tail.expendable = log == protocol.LogHistory
			if log == protocol.LogMain {
				b.logs[log][shard].packs = b.Packs
			}
		}
	}
	return b.openAudit(ctx, p, o)
}

// openAudit comes last, as it makes the one stream that Sluice can do without.
func (b *Broker) openAudit(ctx context.Context, p provisioner, o Options) error {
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

// openState finds or makes the state bucket, which settles the number of replicas unless one is wanted.
func (b *Broker) openState(ctx context.Context, o Options) (p provisioner, err error) {
	account, err := b.JS.AccountInfo(ctx)
	if err != nil {
		return p, err
	}
	name, candidates := b.Namespace.Name("state"), []int{o.Replicas}
	switch existing, err := b.JS.Stream(ctx, "KV_"+name); {
	case o.Replicas > 0:
	case err == nil:
		candidates = []int{existing.CachedInfo().Config.Replicas}
	case errors.Is(err, jetstream.ErrStreamNotFound):
		candidates = defaultReplicas(account, b.Conn.ConnectedClusterName() != "")
	default:
		return p, err
	}
	var state jetstream.KeyValue
	for _, b.replicas = range candidates {
		if b.limits, err = tierOf(account, b.replicas); err == nil {
			p = provisioner{replicas: b.replicas, room: b.limits.limit, limits: b.limits.Limits}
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
		return p, err
	}
	b.State, b.state.stream.js = b.state, b.Leases.JS
	if b.embedded == nil && p.room == 0 && !p.limits.MaxBytesRequired {
		b.serverLimit = b.reservable(ctx, b.state.stream.stream.CachedInfo().Config)
		p.room = b.serverLimit
	}
	return p, nil
}

func (b *Broker) settleDeployment(ctx context.Context, shards int) error {
	d, _, err := b.readDeployment(ctx)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		if err := b.checkNew(ctx, cmp.Or(shards, DefaultShards)); err != nil {
			return err
		}
		fresh, _ := json.Marshal(b.newDeployment(cmp.Or(shards, DefaultShards)))
		// If another replica gets there first, its entry is read instead.
		if _, err = b.State.Create(ctx, deploymentKey, fresh); err == nil || errors.Is(err, jetstream.ErrKeyExists) {
			d, _, err = b.readDeployment(ctx)
		}
	}
	if err != nil {
		return err
	}
	if shards != 0 && shards != d.Shards {
		return refusal{fmt.Errorf("this store has %d shards, which cannot be changed: leave out --shards %d", d.Shards, shards)}
	}
	b.Shards, b.Key, b.format = d.Shards, d.Key, d.Version
	return nil
}

// checkNew refuses to fix a new deployment that could not work, or to take for new one whose record is lost.
func (b *Broker) checkNew(ctx context.Context, shards int) error {
	problem := b.checkStreamCount(ctx, shards)
	switch config, err := b.JS.Stream(ctx, "KV_"+b.Namespace.Name("config")); {
	case err == nil && config.CachedInfo().State.Msgs > 0:
		problem = refusal{fmt.Errorf("the store is damaged: the bucket %s has lost the key %q, which holds the number of shards and signs ack links. %s",
			b.State.Bucket(), deploymentKey, damageCure)}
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

func (b *Broker) readDeployment(ctx context.Context) (d deployment, revision uint64, err error) {
	if b.standIn != nil {
		return *b.standIn, 0, nil
	}
	entry, err := b.State.Get(ctx, deploymentKey)
	if err != nil {
		return d, 0, err
	}
	switch err := json.Unmarshal(entry.Value(), &d); {
	case err == nil && d.Version > record.FormatVersion:
		return d, 0, refusal{&record.VersionError{Version: d.Version}}
	case err != nil || d.Version < 1 || d.Shards < 1 || d.Shards > MaxShards:
		return d, 0, refusal{b.foreignKey(deploymentKey)}
	case d.Importing != (b.importKey != nil):
		return d, 0, refusal{d.whyClosed()}
	}
	return d, entry.Revision(), nil
}

func (b *Broker) foreignKey(key string) error {
	return fmt.Errorf("the key %q of the bucket %s is not Sluice's", key, b.State.Bucket())
}

type provisioner struct {
	replicas int
	// room is the bytes that one copy of all streams may take, or 0 for no limit.
	room   int64
	limits jetstream.AccountLimits
}

// share is the byte limit of each of n streams: none, unless the account demands one.
func (p provisioner) share(n int) int64 {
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
func (p provisioner) small(most int64) int64 {
	return least(most, p.room/128, p.limits.StoreMaxStreamBytes)
}

func (p provisioner) bucket(ctx context.Context, js jetstream.JetStream, name string) (jetstream.KeyValue, error) {
	kv, err := js.KeyValue(ctx, name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		c := jetstream.KeyValueConfig{Bucket: name, Replicas: p.replicas}
		if p.limits.MaxBytesRequired {
			c.MaxBytes = p.small(bucketBytes)
		}
		kv, err = js.CreateKeyValue(ctx, c)
	}
	return kv, judge("bucket "+name, err)
}

// stream leaves one that exists as it is, since the operator may have moved or scaled it.
func (p provisioner) stream(ctx context.Context, js jetstream.JetStream, c jetstream.StreamConfig) (jetstream.Stream, error) {
	s, err := js.Stream(ctx, c.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		c.Replicas, c.Storage = p.replicas, jetstream.FileStorage
		s, err = js.CreateStream(ctx, c)
	}
	if err != nil {
		return nil, judge("stream "+c.Name, err)
	}
	if subjects := s.CachedInfo().Config.Subjects; !slices.Equal(subjects, c.Subjects) {
		return nil, refusal{fmt.Errorf("the stream %s exists with the subjects %q: choose another --namespace", c.Name, subjects)}
	}
	return s, nil
}

// judge names what failed, and makes it a refusal if the server finds the request itself wrong.
func judge(what string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", what, err)
	var api *jetstream.APIError
	if errors.As(err, &api) && (api.ErrorCode == codeReplicasNotSupported ||
		api.Code == http.StatusBadRequest && api.ErrorCode != codeNoPeers && api.ErrorCode != jetstream.JSErrCodeStreamNameInUse) {
		return refusal{err}
	}
	return err
}
