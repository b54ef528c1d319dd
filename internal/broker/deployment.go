package broker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// deploymentEntry is what is fixed at first start, and the format version.
type deploymentEntry struct {
	Version uint64 `json:"version"`
	Shards  int    `json:"shards"`
	Key     []byte `json:"key"`
	// Importing is set until an import has finished, and nothing else opens the store meanwhile.
	Importing bool `json:"importing,omitempty"`
}

// whyClosed says why a process that is an import, or is not, cannot open a deployment of the other kind.
func (e deploymentEntry) whyClosed() error {
	if e.Importing {
		return errUnfinished
	}
	return errNotEmpty
}

// Deployment reads and changes the entry of the state bucket that describes the store, and knows which formats
// the running processes read.
type Deployment struct {
	conn       Connection
	namespace  wire.Namespace
	state      jetstream.KeyValue
	importKey  []byte           // see [OpenForImport]
	substitute *deploymentEntry // see [OpenExisting]
	format     uint64
}

func newDeployment(conn Connection, o Options) *Deployment {
	return &Deployment{conn: conn, namespace: o.Namespace, importKey: o.importKey, substitute: o.substitute}
}

func (d *Deployment) newEntry(shards int) deploymentEntry {
	e := deploymentEntry{Version: record.FormatVersion, Shards: shards, Key: d.importKey, Importing: d.importKey != nil}
	if !e.Importing {
		e.Key = []byte(rand.Text())
	}
	return e
}

func (d *Deployment) read(ctx context.Context) (e deploymentEntry, revision uint64, err error) {
	if d.substitute != nil {
		return *d.substitute, 0, nil
	}
	stored, err := d.state.Get(ctx, deploymentKey)
	if err != nil {
		return e, 0, err
	}
	switch err := json.Unmarshal(stored.Value(), &e); {
	case err == nil && e.Version > record.FormatVersion:
		return e, 0, permanentError{&record.VersionError{Version: e.Version}}
	case err != nil || e.Version < 1 || e.Shards < 1 || e.Shards > MaxShards:
		return e, 0, permanentError{foreignKey(d.state, deploymentKey)}
	case e.Importing != (d.importKey != nil):
		return e, 0, permanentError{e.whyClosed()}
	}
	return e, stored.Revision(), nil
}

// LostKey reports whether [Broker.Key] only stands in for one that the store has lost.
func (d *Deployment) LostKey() bool { return d.substitute != nil }

// FinishImport opens the deployment to every process.
func (d *Deployment) FinishImport(ctx context.Context) error {
	e, revision, err := d.read(ctx)
	if err != nil {
		return err
	}
	e.Importing = false
	return d.write(ctx, e, revision)
}

// write replaces that revision of the entry.
func (d *Deployment) write(ctx context.Context, e deploymentEntry, revision uint64) error {
	data, _ := json.Marshal(e) // it has only numbers and bytes
	_, err := d.state.Update(ctx, deploymentKey, data, revision)
	return err
}

func foreignKey(state jetstream.KeyValue, key string) error {
	return fmt.Errorf("the key %q of the bucket %s is not Sluice's", key, state.Bucket())
}
