package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Cluster is three NATS servers, which reach each other only by cables.
type Cluster struct {
	Nodes  [3]*NATS
	cables map[*NATS][]*Cable
}

// ServeCluster starts a cluster that ends with the test.
func ServeCluster(t testing.TB) *Cluster {
	t.Helper()
	return ServeClusterWith(t, "")
}

// ServeClusterWith is [ServeCluster] with more settings for the top of each node's config.
func ServeClusterWith(t testing.TB, more string) *Cluster {
	t.Helper()
	c := &Cluster{cables: map[*NATS][]*Cable{}}
	listen := [3]string{freeAddress(t), freeAddress(t), freeAddress(t)}
	// Servers tell each other where to find them. This port is closed, so they cannot go round the cables.
	nowhere := freeAddress(t)
	var cables [3][]*Cable
	for from := range c.Nodes {
		var routes []string
		for to := range c.Nodes {
			if to != from {
				cable := Lay(t, listen[to])
				cables[from], cables[to] = append(cables[from], cable), append(cables[to], cable)
				routes = append(routes, `"nats://`+cable.Address+`"`)
			}
		}
		c.Nodes[from] = launchNATS(t, fmt.Sprint("n", from), "",
			fmt.Sprintf("cluster {\nname: test\nlisten: %q\nadvertise: %q\nroutes: [%s]\n}", listen[from], nowhere, strings.Join(routes, ", "))+"\n"+more)
	}
	for i, n := range c.Nodes {
		c.cables[n] = cables[i]
		Must(t, n.WaitHealthy(Patience(t)))
	}
	return c
}

// URL lists the nodes, for --nats.
func (c *Cluster) URL() string { return c.list((*NATS).URL) }

// Monitors lists their monitoring ports, for --nats-monitor.
func (c *Cluster) Monitors() string { return c.list(func(n *NATS) string { return n.Monitor }) }

func (c *Cluster) list(of func(*NATS) string) string {
	return strings.Join([]string{of(c.Nodes[0]), of(c.Nodes[1]), of(c.Nodes[2])}, ",")
}

// CutOff parts a node from the others. Its clients still reach it.
func (c *Cluster) CutOff(n *NATS) {
	for _, cable := range c.cables[n] {
		cable.Cut()
	}
}

// Rejoin undoes CutOff.
func (c *Cluster) Rejoin(n *NATS) {
	for _, cable := range c.cables[n] {
		cable.Mend()
	}
}

// Leader returns the index of the node that leads the cluster as a whole.
func (c *Cluster) Leader(t testing.TB) (leader int) {
	t.Helper()
	ctx := Patience(t)
	Must(t, Poll(ctx, func() error {
		report, err := get[struct {
			Meta struct{ Leader string } `json:"meta_cluster"`
		}](ctx, API{URL: c.Nodes[0].Monitor}, "/jsz")
		if leader = slices.IndexFunc(c.Nodes[:], func(n *NATS) bool { return n.Name == report.Meta.Leader }); leader < 0 {
			return errors.Join(errors.New("the cluster has no leader"), err)
		}
		return nil
	}))
	return leader
}

// Lead makes a node the leader of every stream.
func (c *Cluster) Lead(t testing.TB, n *NATS) {
	t.Helper()
	js, ctx := Connect(t, n.URL()), Patience(t)
	stepDown := func(subject string) {
		asking, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		// The result is read from the servers' own reports.
		_, _ = js.Conn().RequestWithContext(asking, jetstream.DefaultAPIPrefix+subject, fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, n.Name))
	}
	Must(t, Poll(ctx, func() error {
		var led []string
		streams := js.ListStreams(ctx)
		for s := range streams.Info() {
			if s.Cluster.Leader != n.Name {
				led = append(led, s.Config.Name)
				stepDown("STREAM.LEADER.STEPDOWN." + s.Config.Name)
			}
		}
		if len(led) > 0 {
			return fmt.Errorf("%s does not lead %q", n.Name, led)
		}
		return streams.Err()
	}))
}
