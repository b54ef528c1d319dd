package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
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

// OpenExisting is [Open], but makes no deployment where there is none. One that has lost its record is opened with
// as many shards as it has main logs, and with a new key: see [Deployment.LostKey].
func OpenExisting(ctx context.Context, o Options) (*Broker, error) {
	err := inspect(ctx, o, func(in inspector, d *deploymentEntry) error {
		if d != nil {
			return nil
		}
		shards := 0
		for shard := range MaxShards {
			err := in.withStream(ctx, protocol.LogStream(in.namespace, protocol.LogMain, shard), func(jetstream.Stream) error {
				shards = shard + 1
				return nil
			})
			if err != nil {
				return err
			}
		}
		o.substitute = new(in.deployment.newEntry(shards))
		if shards == 0 {
			return errNoStore
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return Open(ctx, o)
}

// OpenForImport makes a deployment with that key, which nothing else can open until [Deployment.FinishImport].
// It refuses a namespace that has one already, unless that is what an import left unfinished.
func OpenForImport(ctx context.Context, o Options, key []byte) (*Broker, error) {
	o.importKey = key
	err := inspect(ctx, o, func(in inspector, d *deploymentEntry) error {
		if d == nil {
			return in.checkEmpty(ctx, cmp.Or(o.Shards, DefaultShards))
		}
		if other, err := in.deployment.announced(ctx, record.FormatVersion); other != "" || err != nil {
			return cmp.Or(err, fmt.Errorf("another import into this store is running: %s", other))
		}
		return in.discard(ctx, d.Shards, cmp.Or(o.Shards, DefaultShards))
	})
	if err != nil {
		return nil, err
	}
	return Open(ctx, o)
}

// inspector looks at a namespace before it is opened, and clears away what an unfinished import left there.
type inspector struct {
	js         jetstream.JetStream
	namespace  wire.Namespace
	deployment *Deployment
}

// inspect connects without making anything, and calls look with the deployment, or nil if there is none.
func inspect(ctx context.Context, o Options, look func(inspector, *deploymentEntry) error) error {
	reaching, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	link, err := connect(reaching, o, "inspect")
	if err != nil {
		return err
	}
	defer link.Conn.Close()
	in := inspector{js: link.JS, namespace: o.Namespace, deployment: newDeployment(link, o)}
	var found *deploymentEntry
	err = await(reaching, o.Log, "JetStream", func() (err error) {
		var d deploymentEntry
		if in.deployment.state, err = in.js.KeyValue(ctx, o.Namespace.Name("state")); err == nil {
			d, _, err = in.deployment.read(ctx)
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
	return look(in, found)
}

// streamNames are those of a deployment with that many shards, less its buckets.
func (in inspector) streamNames(shards int) []string {
	ns := in.namespace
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
func (in inspector) checkEmpty(ctx context.Context, shards int) error {
	for _, name := range append(in.streamNames(shards), "KV_"+in.namespace.Name("config")) {
		err := in.withStream(ctx, name, func(s jetstream.Stream) error {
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
func (in inspector) discard(ctx context.Context, shards, wanted int) error {
	ns, needed := in.namespace, in.streamNames(wanted)
	for _, name := range in.streamNames(shards) {
		err := in.withStream(ctx, name, func(s jetstream.Stream) error {
			if slices.Contains(needed, name) && s.CachedInfo().State.LastSeq == 0 {
				return nil
			}
			ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
			defer cancel()
			return in.js.DeleteStream(ctx, name)
		})
		if err != nil {
			return fmt.Errorf("deleting the stream %s, which an unfinished import left: %w; "+
				"that needs the right to publish to $JS.API.STREAM.DELETE.*, so run this import as a user who has it", name, err)
		}
	}
	for _, bucket := range []string{ns.Name("config"), ns.Name("state")} {
		if err := in.withStream(ctx, "KV_"+bucket, func(s jetstream.Stream) error { return s.Purge(ctx) }); err != nil {
			return fmt.Errorf("emptying the bucket %s, which an unfinished import left: %w", bucket, err)
		}
	}
	return nil
}

// withStream calls do if the stream exists.
func (in inspector) withStream(ctx context.Context, name string, do func(jetstream.Stream) error) error {
	s, err := in.js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return do(s)
}
