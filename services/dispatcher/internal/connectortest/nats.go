package connectortest

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// StartNATS starts a server on which respond, unless nil, answers the subject "out".
func StartNATS(t *testing.T, respond nats.MsgHandler) *nats.Conn {
	// The client may not publish to "denied".
	user := &server.User{Username: "u", Password: "p", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"denied"}}}}
	s := Must(server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), MaxPayload: 64 << 10, Users: []*server.User{user},
	}))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	nc := Must(nats.Connect("", nats.InProcessServer(s), nats.UserInfo("u", "p"), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))
	t.Cleanup(nc.Close)
	if respond != nil {
		Must(nc.Subscribe("out", respond))
	}
	return nc
}
