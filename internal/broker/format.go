package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
)

// The deployment has one format version, in which its logs and its config are written. A process refuses to start
// on a newer one than it reads. An older one is raised only when no process is left that could not read the result.
// One that was out of reach meanwhile is stopped by the version in each pack and config entry.

// rollCallTimeout is how long a process has to give its name.
const rollCallTimeout = time.Second

// Format is the deployment's format version, as it was last read or raised.
func (b *Broker) Format() uint64 { return b.format }

// ReadFormat brings Format up to date.
func (b *Broker) ReadFormat(ctx context.Context) error {
	d, _, err := b.readDeployment(ctx)
	if err == nil {
		b.format = d.Version
	}
	return err
}

// AnnounceFormat tells later releases, for as long as the connection lasts, that a process of this name is
// running which reads no newer format than [record.FormatVersion].
func (b *Broker) AnnounceFormat(name string) error {
	_, err := b.Leases.Conn.Subscribe(protocol.FormatSubject(b.Namespace, record.FormatVersion), func(msg *nats.Msg) {
		_ = msg.Respond([]byte(name)) // with no answer the asker waits all the same
	})
	return err
}

// OlderProcess describes a running process that cannot read a format version, or returns "" if there is none.
// A caller that follows the config is itself taken for one, while the deployment is in format 1.
func (b *Broker) OlderProcess(ctx context.Context, version uint64) (string, error) {
	for older := b.format; older < version; older++ {
		find := b.announced
		if older == 1 {
			find = b.followingConfig
		}
		if found, err := find(ctx, older); found != "" || err != nil {
			return found, err
		}
	}
	return "", nil
}

func (b *Broker) announced(ctx context.Context, version uint64) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, rollCallTimeout)
	defer cancel()
	switch reply, err := b.Leases.Conn.RequestWithContext(ctx, protocol.FormatSubject(b.Namespace, version), nil); {
	case errors.Is(err, nats.ErrNoResponders):
		return "", nil
	case errors.Is(err, context.DeadlineExceeded):
		return "a process that does not answer", nil
	case err != nil:
		return "", err
	default:
		return fmt.Sprintf("the process %s", reply.Data), nil
	}
}

// followingConfig finds the processes of format 1, which announce nothing. But each, whatever its services, follows the
// config through a consumer, which the server deletes a few seconds after the process has gone.
func (b *Broker) followingConfig(ctx context.Context, _ uint64) (string, error) {
	bucket, err := b.JS.Stream(ctx, "KV_"+b.Config.Bucket())
	if err != nil || bucket.CachedInfo().State.Consumers == 0 {
		return "", err
	}
	return fmt.Sprintf("ingest, or another watcher of the bucket %s (%d in all)", b.Config.Bucket(), bucket.CachedInfo().State.Consumers), nil
}

// RaiseFormat makes [record.FormatVersion] the deployment's, after which no older release can start on it.
func (b *Broker) RaiseFormat(ctx context.Context) error {
	d, revision, err := b.readDeployment(ctx)
	if err == nil && d.Version < record.FormatVersion {
		d.Version = record.FormatVersion
		raised, _ := json.Marshal(d) // it has only numbers and bytes
		_, err = b.State.Update(ctx, deploymentKey, raised, revision)
	}
	if err == nil {
		b.format = d.Version
	}
	return err
}
