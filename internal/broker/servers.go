package broker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Monitoring says where servers may be asked about themselves.
type Monitoring struct {
	// Monitors are URLs of monitoring ports. With none, a server on NATS's usual client port is
	// looked for on the usual monitoring port.
	Monitors []string
	// System is the system account, or nil.
	System *Target
}

const (
	probeTimeout     = time.Second
	usualMonitorPort = "8222"
	// awayAfter is how long a stream's leader has not heard from a follower that is down. They speak every second.
	awayAfter = 3 * time.Second
)

// holders names the servers that held the streams when they were last asked about, with whether each was up.
func (b *Broker) holders() map[string]bool {
	up := map[string]bool{}
	for _, s := range b.streams() {
		if cluster := s.CachedInfo().Cluster; cluster != nil {
			up[cluster.Leader] = true
			for _, peer := range cluster.Replicas {
				heard := peer.Current || peer.Active > 0
				up[peer.Name] = up[peer.Name] || heard && !peer.Offline && peer.Active < awayAfter
			}
		}
	}
	delete(up, "")
	return up
}

// askServers returns what the servers say of their JetStream, by name, and what went wrong in asking.
func (b *Broker) askServers(ctx context.Context, p Monitoring, holders map[string]bool) (servers map[string]server.JetStreamVarz, troubles []string) {
	servers = map[string]server.JetStreamVarz{}
	var mu sync.Mutex
	learn := func(v server.Varz, err error) {
		mu.Lock()
		defer mu.Unlock()
		// Of two servers that have been given one name, the one that does not fsync counts.
		switch known := servers[v.Name].Config; {
		case err != nil:
			troubles = append(troubles, err.Error())
		case v.JetStream.Config != nil && (known == nil || known.SyncAlways):
			servers[v.Name] = v.JetStream
		}
	}
	var asking sync.WaitGroup
	for _, monitor := range b.monitors(p.Monitors) {
		asking.Go(func() { learn(askMonitor(ctx, monitor)) })
	}
	asking.Wait()
	if p.System != nil {
		askSystem(*p.System, learn, func() bool {
			return !slices.ContainsFunc(slices.Collect(maps.Keys(holders)), func(name string) bool { return servers[name].Config == nil })
		})
	}
	return servers, troubles
}

func (b *Broker) monitors(given []string) []string {
	if len(given) > 0 {
		return given
	}
	var usual []string
	for _, address := range b.Conn.Servers() {
		if u, err := url.Parse(address); err == nil && u.Port() == fmt.Sprint(nats.DefaultPort) {
			usual = append(usual, "http://"+net.JoinHostPort(u.Hostname(), usualMonitorPort))
		}
	}
	return usual
}

func askMonitor(ctx context.Context, monitor string) (v server.Varz, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(monitor, "/")+server.VarzPath, nil)
	if err != nil {
		return v, err
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return v, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&v); err != nil {
		return v, fmt.Errorf("%s is no NATS monitoring port: %w", req.URL.Redacted(), err)
	}
	return v, nil
}

// askSystem pings all servers, and hands over their answers until it has enough or no more come.
func askSystem(t Target, learn func(server.Varz, error), enough func() bool) {
	conn, err := t.dial(nats.Timeout(probeTimeout))
	if err != nil {
		learn(server.Varz{}, fmt.Errorf("the system account: %w", err))
		return
	}
	defer conn.Close()
	answers, err := conn.SubscribeSync(conn.NewInbox())
	if err == nil {
		err = conn.PublishRequest("$SYS.REQ.SERVER.PING.VARZ", answers.Subject, nil)
	}
	for err == nil && !enough() {
		var msg *nats.Msg
		var answer struct{ Data server.Varz }
		if msg, err = answers.NextMsg(probeTimeout); err == nil {
			err = json.Unmarshal(msg.Data, &answer)
		}
		if err != nil {
			err = fmt.Errorf("the system account: %w", err)
		}
		learn(answer.Data, err)
	}
}
