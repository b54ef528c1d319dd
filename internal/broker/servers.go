package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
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
	// followerDownAfter is how long a stream's leader has not heard from a follower that is down. They speak every second.
	followerDownAfter = 3 * time.Second
)

// Servers asks the NATS servers that hold a deployment's streams about themselves.
type Servers struct {
	broker     *Broker
	monitoring Monitoring
}

// NewServers returns the servers of b's streams, to be asked where m says.
func NewServers(b *Broker, m Monitoring) Servers { return Servers{b, m} }

// holders names the servers that held the streams when they were last asked about, with whether each was up.
func (s Servers) holders() map[string]bool {
	up := map[string]bool{}
	for _, stream := range s.broker.streams() {
		if cluster := stream.CachedInfo().Cluster; cluster != nil {
			up[cluster.Leader] = true
			for _, peer := range cluster.Replicas {
				heard := peer.Current || peer.Active > 0
				up[peer.Name] = up[peer.Name] || heard && !peer.Offline && peer.Active < followerDownAfter
			}
		}
	}
	delete(up, "")
	return up
}

// ask returns what the servers say of their JetStream, by name, and what went wrong in asking.
func (s Servers) ask(ctx context.Context, holders map[string]bool) (servers map[string]server.JetStreamVarz, failures []string) {
	servers = map[string]server.JetStreamVarz{}
	var mu sync.Mutex
	learn := func(v server.Varz, err error) {
		mu.Lock()
		defer mu.Unlock()
		// Of two servers that have been given one name, the one that does not fsync counts.
		switch known := servers[v.Name].Config; {
		case err != nil:
			failures = append(failures, err.Error())
		case v.JetStream.Config != nil && (known == nil || known.SyncAlways):
			servers[v.Name] = v.JetStream
		}
	}
	var asking sync.WaitGroup
	for _, monitor := range s.monitors() {
		asking.Go(func() { learn(askMonitor(ctx, monitor)) })
	}
	asking.Wait()
	if s.monitoring.System != nil {
		askSystem(*s.monitoring.System, learn, func() bool {
			return !slices.ContainsFunc(slices.Collect(maps.Keys(holders)), func(name string) bool { return servers[name].Config == nil })
		})
	}
	return servers, failures
}

func (s Servers) monitors() []string {
	if given := s.monitoring.Monitors; len(given) > 0 {
		return given
	}
	var usual []string
	for _, address := range s.broker.Conn.Servers() {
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
	if err != nil { // which quotes the URL, password and all
		return v, errors.New("a --nats-monitor is not a URL such as http://host:8222; percent-encode any punctuation in its password")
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

// Space is how much NATS may store, counting one copy of each message.
type Space struct {
	// ServerLimit is the least max_file_store of the servers that hold the streams, or 0 if none is known.
	ServerLimit int64
	// Free is what those servers and the account have left, or [math.MaxInt64] if no limit is known.
	Free int64
}

// Space asks the account, and the servers that can be reached.
func (s Servers) Space(ctx context.Context) (Space, error) {
	tier, err := s.broker.Account.tier(ctx)
	if err != nil {
		return Space{}, err
	}
	space := Space{Free: math.MaxInt64}
	if tier.limit > 0 {
		space.Free = tier.limit - tier.used
	}
	holders := s.holders()
	servers, _ := s.ask(ctx, holders)
	for name := range holders {
		if js := servers[name]; js.Config != nil && js.Stats != nil {
			space.ServerLimit = least(space.ServerLimit, js.Config.MaxStore)
			space.Free = min(space.Free, js.Config.MaxStore-int64(js.Stats.Store))
		}
	}
	space.ServerLimit = cmp.Or(space.ServerLimit, s.broker.Account.serverLimit)
	return space, nil
}
