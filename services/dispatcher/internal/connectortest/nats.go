package connectortest

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// StartNATS starts a server on which respond, unless nil, answers the subject "out".
func StartNATS(t *testing.T, respond nats.MsgHandler) *nats.Conn {
	s := Must(server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), MaxPayload: 64 << 10}))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	nc := Must(nats.Connect("", nats.InProcessServer(s)))
	t.Cleanup(nc.Close)
	if respond != nil {
		Must(nc.Subscribe("out", respond))
	}
	return nc
}
