package broker

import (
	"context"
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

// announceTimeout is how long a process has to give its name.
const announceTimeout = time.Second

// Format is the deployment's format version, as it was last read or raised.
func (d *Deployment) Format() uint64 { return d.format }

// ReadFormat brings Format up to date.
func (d *Deployment) ReadFormat(ctx context.Context) error {
	e, _, err := d.read(ctx)
	if err == nil {
		d.format = e.Version
	}
	return err
}

// AnnounceFormat tells later releases, for as long as the connection lasts, that a process of this name is
// running which reads no newer format than [record.FormatVersion].
func (d *Deployment) AnnounceFormat(name string) error {
	_, err := d.conn.Conn.Subscribe(protocol.FormatSubject(d.namespace, record.FormatVersion), func(msg *nats.Msg) {
		_ = msg.Respond([]byte(name)) // with no answer the asker waits all the same
	})
	return err
}

// OlderProcess describes a running process that cannot read a format version, or returns "" if there is none.
// A caller that follows the config is itself taken for one, while the deployment is in format 1.
func (d *Deployment) OlderProcess(ctx context.Context, version uint64) (string, error) {
	for older := d.format; older < version; older++ {
		find := d.announced
		if older == 1 {
			find = d.followingConfig
		}
		if found, err := find(ctx, older); found != "" || err != nil {
			return found, err
		}
	}
	return "", nil
}

func (d *Deployment) announced(ctx context.Context, version uint64) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	switch reply, err := d.conn.Conn.RequestWithContext(ctx, protocol.FormatSubject(d.namespace, version), nil); {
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
func (d *Deployment) followingConfig(ctx context.Context, _ uint64) (string, error) {
	bucket, err := d.conn.JS.Stream(ctx, "KV_"+d.namespace.Name("config"))
	if err != nil || bucket.CachedInfo().State.Consumers == 0 {
		return "", err
	}
	return fmt.Sprintf("ingest, or another watcher of the bucket %s (%d in all)", d.namespace.Name("config"), bucket.CachedInfo().State.Consumers), nil
}

// RaiseFormat makes [record.FormatVersion] the deployment's, after which no older release can start on it.
func (d *Deployment) RaiseFormat(ctx context.Context) error {
	e, revision, err := d.read(ctx)
	if err == nil && e.Version < record.FormatVersion {
		e.Version = record.FormatVersion
		err = d.write(ctx, e, revision)
	}
	if err == nil {
		d.format = e.Version
	}
	return err
}
