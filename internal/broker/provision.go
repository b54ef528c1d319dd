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

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// DueRetention is how long due events are kept.
	DueRetention = 7 * 24 * time.Hour
	// asideBytes bounds the packs set aside; the oldest make room.
	asideBytes = 64 << 20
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

// provision finds or makes every stream and bucket. Any number of replicas may run it at once.
func (b *Broker) provision(ctx context.Context, o Options) error {
	// A server may leave a request about a stream that is being made unanswered. The client gives each
	// call a time-out of its own, but only under a context that has no deadline.
	caller := ctx
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	defer cancel()
	defer context.AfterFunc(caller, cancel)()

	p, err := b.openState(ctx, o.Replicas)
	if err != nil {
		return err
	}
	ns := b.Namespace
	if err := b.settleDeployment(ctx, o.Shards); err != nil {
		return err
	}
	if b.Config, err = p.bucket(ctx, b.JS, ns.Name("config")); err != nil {
		return err
	}

	share := p.share(len(wire.Logs())*b.Shards + 1)
	if b.Due, err = p.stream(ctx, b.JS, jetstream.StreamConfig{
		Name: ns.DueStream(), Subjects: []string{ns.Due(">")}, MaxAge: DueRetention, MaxBytes: share, Discard: jetstream.DiscardNew,
		AllowAtomicPublish: true,
	}); err != nil {
		return err
	}
	b.DueConfig = b.Due.CachedInfo().Config
	aside, err := p.stream(ctx, b.JS, jetstream.StreamConfig{Name: ns.Name("aside"), Subjects: []string{ns.Aside()}, MaxBytes: p.small(asideBytes)})
	if err != nil {
		return err
	}
	b.Aside = b.newStream(aside, o)
	b.logs = map[wire.Log][]*Stream{}
	for _, log := range wire.Logs() {
		for shard := range b.Shards {
			s, err := p.stream(ctx, b.JS, jetstream.StreamConfig{
				Name: ns.LogStream(log, shard), Subjects: []string{ns.Log(log, shard)},
				MaxBytes: share, Discard: jetstream.DiscardNew, AllowDirect: true, DenyDelete: true,
			})
			if err != nil {
				return err
			}
			b.logs[log] = append(b.logs[log], b.newStream(s, o))
			if log == wire.LogMain {
				b.logs[log][shard].packs = b.Packs
			}
		}
	}
	return nil
}

// openState finds or makes the state bucket, which settles the number of replicas unless one is wanted.
func (b *Broker) openState(ctx context.Context, wanted int) (p provisioner, err error) {
	name := b.Namespace.Name("state")
	open := func(replicas int) error {
		b.replicas = replicas
		tier, err := b.tier(ctx)
		if err == nil {
			p = provisioner{replicas: replicas, limits: tier.Limits}
			b.State, err = p.bucket(ctx, b.Leases.JS, name)
		}
		return err
	}
	if wanted > 0 {
		err = open(wanted)
		return p, err
	}
	switch existing, lookup := b.JS.Stream(ctx, "KV_"+name); {
	case lookup == nil:
		err = open(existing.CachedInfo().Config.Replicas)
	case !errors.Is(lookup, jetstream.ErrStreamNotFound):
		err = lookup
	case b.Conn.ConnectedClusterName() == "":
		err = open(1)
	default:
		// A leaf node has a cluster's name even if it, or the JetStream that it leads to, stands alone.
		if err = open(3); errors.Is(err, &jetstream.APIError{ErrorCode: codeReplicasNotSupported}) {
			err = open(1)
		}
	}
	return p, err
}

func (b *Broker) settleDeployment(ctx context.Context, shards int) error {
	d, _, err := b.readDeployment(ctx)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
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

func (b *Broker) readDeployment(ctx context.Context) (d deployment, revision uint64, err error) {
	entry, err := b.State.Get(ctx, deploymentKey)
	if err != nil {
		return d, 0, err
	}
	switch err := json.Unmarshal(entry.Value(), &d); {
	case err == nil && d.Version > record.FormatVersion:
		return d, 0, refusal{&record.VersionError{Version: d.Version}}
	case err != nil || d.Version < 1 || d.Shards < 1 || d.Shards > MaxShards:
		return d, 0, refusal{fmt.Errorf("the key %q of the bucket %s is not Sluice's", deploymentKey, b.State.Bucket())}
	case d.Importing != (b.importKey != nil):
		return d, 0, refusal{d.whyClosed()}
	}
	return d, entry.Revision(), nil
}

type provisioner struct {
	replicas int
	limits   jetstream.AccountLimits
}

// share is the byte limit of each of n streams: none, unless the account demands one.
func (p provisioner) share(n int) int64 {
	if !p.limits.MaxBytesRequired {
		return -1
	}
	share := int64(1 << 30)
	if p.limits.MaxStore > 0 {
		share = p.limits.MaxStore / int64(p.replicas) / int64(n+3)
	}
	if p.limits.StoreMaxStreamBytes > 0 {
		share = min(share, p.limits.StoreMaxStreamBytes)
	}
	return share
}

// small is the byte limit of a stream that needs little, as an account reserves all that a limit allows.
func (p provisioner) small(most int64) int64 {
	if p.limits.MaxStore > 0 {
		most = min(most, p.limits.MaxStore/int64(p.replicas)/128)
	}
	if p.limits.StoreMaxStreamBytes > 0 {
		most = min(most, p.limits.StoreMaxStreamBytes)
	}
	return most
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

// JetStream's error codes that are cured by waiting, or never, whatever their status says.
const (
	codeNoPeers              jetstream.ErrorCode = 10005
	codeReplicasNotSupported jetstream.ErrorCode = 10074
)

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
