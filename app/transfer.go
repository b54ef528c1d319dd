package app

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transfer"
	"github.com/sluice/sluice/services/bundler"
	"github.com/sluice/sluice/services/dispatcher"
	"github.com/sluice/sluice/services/escalator"
	"github.com/sluice/sluice/services/ingest"
)

// stopTimeout is how long an export waits for the leases of processes that have just stopped or died to end.
const stopTimeout = 10 * time.Second

// parts is everything that a store holds. The order matters: each part's doc says what it must precede.
func parts() []transfer.Part {
	return []transfer.Part{
		transfer.Config(), escalator.Part(), dispatcher.Part(), dispatcher.HistoryPart(), bundler.Part(), ingest.Part(), transfer.Quarantine(), transfer.Audit(),
	}
}

// Export writes the store that o names to out. It refuses if any process is running on it.
func Export(ctx context.Context, o Options, out io.Writer, salvage bool, progress transfer.Progress) (transfer.Summary, error) {
	return machine.exportStore(ctx, o, out, salvage, progress)
}

func (p platform) exportStore(ctx context.Context, o Options, out io.Writer, salvage bool, progress transfer.Progress) (summary transfer.Summary, err error) {
	if _, err := os.Stat(filepath.Join(o.Data, "jetstream")); o.NATS == "" && err != nil {
		return summary, fmt.Errorf("there is no Sluice store in %s: name its folder with --data, or its NATS with --nats", o.Data)
	}
	err = p.withStore(ctx, o, broker.OpenExisting, func(a *App) error {
		if err := a.awaitStopped(); err != nil {
			return err
		}
		summary, err = transfer.Export(ctx, a.env.Broker, parts(), out, transfer.ExportOptions{Salvage: salvage, Progress: progress, Clock: p.clock, Log: o.Log})
		return err
	})
	return summary, err
}

// Imported says what an import did.
type Imported struct {
	transfer.Summary
	Shards int `json:"shards"`
	// Fsync is whether the new store was seen to fsync.
	Fsync broker.Fsync `json:"fsync"`
	// Changes are what the config that was given changed in the file's.
	Changes configdiff.Changes `json:"-"`
	// Notes say what becomes of each source.
	Notes []string `json:"notes,omitempty"`
}

// OpenExport checks that a file of that size is a whole export, which this release can import.
func OpenExport(ctx context.Context, in io.ReaderAt, size int64) (*transfer.File, error) {
	return transfer.Open(ctx, in, size, parts())
}

// Import loads a file into the empty store that o names, and applies o.Config if that is set.
// With no o.Shards, the store has as many as the file's had.
func Import(ctx context.Context, o Options, f *transfer.File, progress transfer.Progress) (Imported, error) {
	return machine.importStore(ctx, o, f, progress)
}

func (p platform) importStore(ctx context.Context, o Options, f *transfer.File, progress transfer.Progress) (Imported, error) {
	o.Shards = cmp.Or(o.Shards, f.Header.Shards)
	open := func(ctx context.Context, where broker.Options) (*broker.Broker, error) {
		return broker.OpenForImport(ctx, where, f.Header.Key)
	}
	t := &transfer.Target{Clock: p.clock, Log: o.Log, Apply: o.Config}
	var fsync broker.Fsync
	err := p.withStore(ctx, o, open, func(a *App) error {
		t.Broker = a.env.Broker
		host, _ := os.Hostname() // it only helps an operator find the process
		// Another import would otherwise take this one for dead, and start over.
		if err := cmp.Or(t.Broker.Deployment.AnnounceFormat(fmt.Sprintf("%d on %s", os.Getpid(), host)), a.checkFsync()); err != nil {
			return err
		}
		fsync = a.fsync
		if err := a.checkRoom(f.Size()); err != nil {
			return err
		}
		return transfer.Import(ctx, f, parts(), t, progress)
	})
	return Imported{Summary: f.Summary, Shards: o.Shards, Fsync: fsync, Changes: t.Changes, Notes: t.Notes}, err
}

// checkRoom refuses a file that would fill the store, since a NATS that is full cannot drain.
func (a *App) checkRoom(fileSize int64) error {
	if err := a.sizeStore(); err != nil {
		return err
	}
	free, err := a.freeDisk()
	if needed := fileSize + fileSize/4; err == nil && free < needed {
		return fmt.Errorf("the import needs about %s, but the store has room for %s: give it more, and run the import again",
			humanize.IBytes(uint64(needed)), humanize.IBytes(uint64(max(free, 0))))
	}
	return err
}

// withStore opens a store for work that runs no service. Nobody else can connect to an embedded one meanwhile.
func (p platform) withStore(ctx context.Context, o Options, open func(context.Context, broker.Options) (*broker.Broker, error), work func(*App) error) (err error) {
	a, target := &App{options: o, platform: p, ctx: ctx}, o.target()
	if o.NATS == "" {
		if a.server, err = p.embed(broker.EmbedOptions{Dir: o.Data, Namespace: o.Namespace, Log: o.Log}); err != nil {
			return err
		}
		defer a.server.Close()
		target = a.server.Target()
	}
	a.env.Broker, err = open(ctx, broker.Options{Target: target, Namespace: o.Namespace, Shards: o.Shards, Replicas: o.Replicas, Log: o.Log})
	if err != nil {
		return err
	}
	a.env.Log, a.closers = o.Log, append(a.closers, a.env.Broker.Close)
	defer a.close()
	return work(a)
}

// awaitStopped returns once no process holds a lease or answers. The lock on a data folder shows that at once.
func (a *App) awaitStopped() error {
	b := a.env.Broker
	watch := lease.Watch{Conn: b.Leases.Conn, Bucket: b.State, Namespace: b.Namespace, Shards: b.Shards, Timing: lease.DefaultTiming()}
	for deadline := time.Now().Add(stopTimeout); a.server == nil; {
		holders, err := watch.Alive(a.ctx)
		running := strings.Join(holders, ", ")
		if err == nil && running == "" {
			running, err = b.Deployment.OlderProcess(a.ctx, record.FormatVersion+1) // ingest may hold no lease
		}
		if err != nil || running == "" {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the store is in use: stop every Sluice process first; still running: %s", running)
		}
		if err := clock.Pause(a.ctx, upgradePause); err != nil {
			return err
		}
	}
	return nil
}
