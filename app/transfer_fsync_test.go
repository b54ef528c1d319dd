package app

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluice/sluice/internal/broker"
)

// joined returns the options for a new NATS of an operator's, and the URL of its monitoring port.
func joined(t *testing.T, fsyncs bool) (o Options, monitor []string) {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: -1, HTTPHost: "127.0.0.1", HTTPPort: -1, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), SyncAlways: fsyncs,
	})
	must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	o = throwaway(t, 1)
	o.NATS = s.ClientURL()
	return o, []string{"http://" + s.MonitorAddr().String()}
}

func TestAnImportNeedsFsyncAsAStartDoes(t *testing.T) {
	t.Parallel()
	m := startMoving(t)
	m.send("1", "2", "3")
	file := m.export()

	o, monitor := joined(t, false)
	for want, monitors := range map[string][]string{"cannot confirm": nil, "before they are on disk": monitor} {
		o.NATSMonitor = monitors
		if _, err := m.importBytes(t.Context(), o, file); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "--accept-no-fsync") {
			t.Errorf("got %v, want a refusal with %q and the way out", err, want)
		}
	}
	var log bytes.Buffer
	o.NATSMonitor, o.AcceptNoFsync, o.Log = monitor, true, slog.New(slog.NewTextHandler(&log, nil))
	imported, err := m.importBytes(t.Context(), o, file)
	if err != nil || imported.Fsync != broker.FsyncOff || !strings.Contains(log.String(), "a power cut could lose") {
		t.Errorf("with the risk accepted, got %+v, %v and the log:\n%s", imported, err, &log)
	}

	o, monitor = joined(t, true)
	o.NATSMonitor = monitor
	if imported, err := m.importBytes(t.Context(), o, file); err != nil || imported.Fsync != broker.FsyncConfirmed {
		t.Errorf("on a NATS that fsyncs, got %+v, %v", imported, err)
	}
}
