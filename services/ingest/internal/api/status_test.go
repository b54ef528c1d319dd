package api

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/internal/service/servicetest"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/access"
	"github.com/sluice/sluice/services/ingest/internal/admission"
)

// stallingServer is an embedded NATS whose clients' writes block while it is locked, as when it has deadlocked.
type stallingServer struct {
	sync.RWMutex
	server *broker.Embedded
}

type stallingConn struct {
	net.Conn
	server *stallingServer
}

func (s *stallingServer) InProcessConn() (net.Conn, error) {
	conn, err := s.server.InProcessConn()
	return stallingConn{conn, s}, err
}

func (c stallingConn) Write(p []byte) (int, error) {
	c.server.RLock()
	defer c.server.RUnlock()
	return c.Conn.Write(p)
}

func TestStatusAnswersWhileNATSReadsNothing(t *testing.T) {
	t.Parallel()
	env, _ := servicetest.Env(t, 1)
	server := &stallingServer{server: brokertest.Server(t)}
	var err error
	env.Broker, err = broker.Open(t.Context(), broker.Options{
		Target: broker.Target{Options: []nats.Option{nats.InProcessServer(server)}}, Namespace: wire.DefaultNamespace, Shards: 1, Log: env.Log,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer env.Broker.Close()
	const stuck = "the embedded NATS: it does not answer"
	a := &statusAPI{
		env: env, gate: admission.New(env, nil), problems: func() []string { return []string{stuck} },
		routingKeys: &routingKeys{log: env.Log}, tokens: access.NewTokens(access.Options{Config: env.Config, Clock: env.Clock, Log: env.Log}),
	}

	server.Lock()
	defer server.Unlock()
	w, answered := httptest.NewRecorder(), make(chan error, 1)
	r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/status", nil)
	go func() { answered <- a.getStatus(&call{w: w, r: r, ctx: r.Context()}) }()
	select {
	case err = <-answered:
	case <-time.After(15 * time.Second):
		t.Fatal("the status waits for NATS")
	}
	var status wire.Status
	if err != nil || json.Unmarshal(w.Body.Bytes(), &status) != nil || !slices.Contains(status.Problems, stuck) {
		t.Errorf("the answer is %s, %v", w.Body, err)
	}
}
