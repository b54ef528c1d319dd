package broker

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/protocol"
)

const (
	// testWriteKey, in the state bucket, is written only to see whether it can be.
	testWriteKey = "lookout"
	// testWriteEvery is the time between such writes, and testWriteTimeout how long each may take.
	testWriteEvery   = 2 * time.Second
	testWriteTimeout = time.Second
)

// partitionDetector moves a connection off a server that is cut off from the rest of its cluster. Such a server still
// answers pings and reads, and keeps its consumers' heartbeats coming, so only a write shows it up.
type partitionDetector struct {
	link    Connection
	options Options
	bucket  string
}

// watch does nothing while the connection knows of no other server.
func (l partitionDetector) watch(ctx context.Context) {
	conn := l.link.Conn
	for pause := testWriteEvery; clock.Pause(ctx, pause) == nil; {
		pause = testWriteEvery
		if len(conn.Servers()) < 2 || !conn.IsConnected() {
			continue
		}
		server := conn.ConnectedServerId()
		if l.canWrite(ctx, l.link.JS) {
			continue
		}
		// In an election no server can write, and moving would only lose the replies that are on their way.
		pause = retryPause
		if l.anotherServerCanWrite(ctx, server) && !l.canWrite(ctx, l.link.JS) && conn.ConnectedServerId() == server && ctx.Err() == nil {
			l.options.Log.Warn("leaving a NATS server that cannot store, as another can", "server", serverOf(conn))
			_ = conn.ForceReconnect() // it fails only once the connection is closed
		}
	}
}

func (l partitionDetector) canWrite(ctx context.Context, js jetstream.JetStream) bool {
	ctx, cancel := context.WithTimeout(ctx, testWriteTimeout)
	defer cancel()
	subject := "$KV." + l.bucket + "." + testWriteKey // opening the bucket would need the cluster's leader too
	if target := l.options.Target; target.Domain != "" {
		subject = target.api() + subject
	}
	_, err := js.Publish(ctx, subject, nil)
	return err == nil
}

// anotherServerCanWrite tries another server, on a connection of its own. It leaves the choice to the client, which
// learns of servers, and of the names in their certificates, from the first that it reaches.
func (l partitionDetector) anotherServerCanWrite(ctx context.Context, server string) bool {
	o := l.options
	conn, err := o.Target.dial(nats.CustomInboxPrefix(protocol.InboxPrefix(o.Namespace)), nats.Timeout(testWriteTimeout))
	if err != nil {
		return false
	}
	defer conn.Close()
	if connected := conn.StatusChanged(nats.CONNECTED); conn.ConnectedServerId() == server && conn.ForceReconnect() == nil {
		select {
		case <-connected:
		case <-time.After(2 * testWriteTimeout):
		case <-ctx.Done():
		}
	}
	js, err := o.Target.jetStream(conn)
	return err == nil && conn.IsConnected() && conn.ConnectedServerId() != server && l.canWrite(ctx, js)
}
