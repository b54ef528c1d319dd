package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
)

// This file opens a deployment for an export or an import.

const (
	// reachTimeout is how long a command waits for NATS, where a service would wait for ever. It outlasts an election.
	reachTimeout = 30 * time.Second
	// deleteTimeout bounds the deletion of one stream. A request that lacks the right is never answered.
	deleteTimeout = 10 * time.Second
)

var (
	errNoStore    = errors.New("there is no Sluice store here: check --data or --nats, and --namespace")
	errNotEmpty   = errors.New("there is a Sluice store here already, and an import needs an empty one: give another --data, --nats or --namespace")
	errUnfinished = errors.New("an import into this store has not finished: let it finish, or run `sluice import` again")
)

func (b *Broker) newDeployment(shards int) deployment {
	d := deployment{Version: record.FormatVersion, Shards: shards, Key: b.importKey, Importing: b.importKey != nil}
	if !d.Importing {
		d.Key = []byte(rand.Text())
	}
	return d
}

// whyClosed says why a process that is an import, or is not, cannot open a deployment of the other kind.
func (d deployment) whyClosed() error {
	if d.Importing {
		return errUnfinished
	}
	return errNotEmpty
}

// OpenExisting is [Open], but makes no deployment where there is none. One that has lost its record is opened with
// as many shards as it has main logs, and with a new key: see [Broker.LostKey].
func OpenExisting(ctx context.Context, o Options) (*Broker, error) {
	err := inspect(ctx, o, func(b *Broker, d *deployment) error {
		if d != nil {
			return nil
		}
		shards := 0
		for shard := range MaxShards {
			err := b.withStream(ctx, protocol.LogStream(b.Namespace, protocol.LogMain, shard), func(jetstream.Stream) error {
				shards = shard + 1
				return nil
			})
			if err != nil {
				return err
			}
		}
		if o.standIn = new(b.newDeployment(shards)); shards == 0 {
			return errNoStore
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return Open(ctx, o)
}

// LostKey reports whether Key only stands in for one that the store has lost.
func (b *Broker) LostKey() bool { return b.standIn != nil }

// OpenForImport makes a deployment with that key, which nothing else can open until [Broker.FinishImport].
// It refuses a namespace that has one already, unless that is what an import left unfinished.
func OpenForImport(ctx context.Context, o Options, key []byte) (*Broker, error) {
	o.importKey = key
	err := inspect(ctx, o, func(b *Broker, d *deployment) error {
		if d == nil {
			return b.checkEmpty(ctx, cmp.Or(o.Shards, DefaultShards))
		}
		if other, err := b.announced(ctx, record.FormatVersion); other != "" || err != nil {
			return cmp.Or(err, fmt.Errorf("another import into this store is running: %s", other))
		}
		return b.discard(ctx, d.Shards, cmp.Or(o.Shards, DefaultShards))
	})
	if err != nil {
		return nil, err
	}
	return Open(ctx, o)
}

// FinishImport opens the deployment to every process.
func (b *Broker) FinishImport(ctx context.Context) error {
	d, revision, err := b.readDeployment(ctx)
	if err != nil {
		return err
	}
	d.Importing = false
	finished, _ := json.Marshal(d) // it has only numbers and bytes
	_, err = b.State.Update(ctx, deploymentKey, finished, revision)
	return err
}

// inspect connects without making anything, and calls look with the deployment, or nil if there is none.
func inspect(ctx context.Context, o Options, look func(*Broker, *deployment) error) error {
	reaching, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	link, err := connect(reaching, o, "inspect")
	if err != nil {
		return err
	}
	defer link.Conn.Close()
	b := &Broker{Connection: link, Leases: link, Namespace: o.Namespace, importKey: o.importKey, log: o.Log}
	var found *deployment
	err = b.Await(reaching, func() (err error) {
		var d deployment
		if b.State, err = b.JS.KeyValue(ctx, o.Namespace.Name("state")); err == nil {
			d, _, err = b.readDeployment(ctx)
		}
		if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrKeyNotFound) {
			return nil
		}
		found = &d
		return err
	})
	if err != nil {
		return err
	}
	return look(b, found)
}

// streamNames are those of a deployment with that many shards, less its buckets.
func (b *Broker) streamNames(shards int) []string {
	ns := b.Namespace
	names := []string{ns.DueStream(), ns.Name("aside"), ns.Name("audit")}
	for _, log := range protocol.Logs() {
		for shard := range shards {
			names = append(names, protocol.LogStream(ns, log, shard))
		}
	}
	return names
}

// checkEmpty refuses a namespace that has lost its deployment's key, but not its work. An import that began there
// would fail, and the next would discard that work as its own.
func (b *Broker) checkEmpty(ctx context.Context, shards int) error {
	for _, name := range append(b.streamNames(shards), "KV_"+b.Namespace.Name("config")) {
		err := b.withStream(ctx, name, func(s jetstream.Stream) error {
			if s.CachedInfo().State.Msgs > 0 {
				return errNotEmpty
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// discard removes what an unfinished import of that many shards wrote. The mark that it is unfinished goes last.
// Sluice need not have the right to delete a stream, so one that was never written is kept if it is wanted again.
func (b *Broker) discard(ctx context.Context, shards, wanted int) error {
	ns, needed := b.Namespace, b.streamNames(wanted)
	for _, name := range b.streamNames(shards) {
		err := b.withStream(ctx, name, func(s jetstream.Stream) error {
			if slices.Contains(needed, name) && s.CachedInfo().State.LastSeq == 0 {
				return nil
			}
			ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
			defer cancel()
			return b.JS.DeleteStream(ctx, name)
		})
		if err != nil {
			return fmt.Errorf("deleting the stream %s, which an unfinished import left: %w; "+
				"that needs the right to publish to $JS.API.STREAM.DELETE.*, so run this import as a user who has it", name, err)
		}
	}
	for _, bucket := range []string{ns.Name("config"), ns.Name("state")} {
		if err := b.withStream(ctx, "KV_"+bucket, func(s jetstream.Stream) error { return s.Purge(ctx) }); err != nil {
			return fmt.Errorf("emptying the bucket %s, which an unfinished import left: %w", bucket, err)
		}
	}
	return nil
}

// withStream calls do if the stream exists.
func (b *Broker) withStream(ctx context.Context, name string, do func(jetstream.Stream) error) error {
	s, err := b.JS.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return do(s)
}
