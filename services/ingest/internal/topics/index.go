// Package topics finds the routes that subscribe to an event. It does no I/O.
package topics

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
)

// Subscriber is a route that subscribes. Its exported fields never change: an edit makes another.
type Subscriber struct {
	Name  string
	Route *config.Route
	Shard int

	when   *render.Template // nil if it has none
	serial uint64
	// entries say where it stands in the index, one for each of its patterns.
	entries []entry
}

type entry struct {
	node  *node
	index int // in the node's subscribers
}

// node stands for the first tokens of some patterns of one tenant.
type node struct {
	edge     edge
	children int
	// subscribers have a pattern that ends here.
	subscribers []*Subscriber
}

// edge leads from a node to its child. A tenant's root has no parent, and the tenant as its token.
type edge struct {
	parent *node
	token  string
}

// Index is a tree of patterns for each tenant. It is built at the first event, and then follows the changes to
// the config. It is safe for concurrent use.
type Index struct {
	config func() *config.Snapshot
	shards int

	mu      sync.RWMutex
	applied *config.Snapshot
	// One map holds the edges of all the trees, which costs far less than one for each node.
	nodes  map[edge]*node
	roots  map[string]*node // by tenant, with "" for the routes that have none
	byName map[string]*Subscriber
	serial uint64
}

// New returns an index of the subscribers in the current config.
func New(current func() *config.Snapshot, shards int) *Index {
	return &Index{config: current, shards: shards, nodes: map[edge]*node{}, roots: map[string]*node{}, byName: map[string]*Subscriber{}}
}

// Match returns, in the storage of buf, the subscribers whose tenant and patterns match. Each comes once, and those of a shard together.
func (x *Index) Match(buf []*Subscriber, topic, tenant string) []*Subscriber {
	x.mu.RLock()
	if x.applied != x.config() {
		x.mu.RUnlock()
		x.update()
		x.mu.RLock()
	}
	found := x.collect(buf[:0], x.roots[""], topic)
	if tenant == wire.AllTenants {
		for name, root := range x.roots {
			if name != "" {
				found = x.collect(found, root, topic)
			}
		}
	} else if tenant != "" {
		found = x.collect(found, x.roots[tenant], topic)
	}
	x.mu.RUnlock()
	slices.SortFunc(found, func(a, b *Subscriber) int {
		return cmp.Or(cmp.Compare(a.Shard, b.Shard), cmp.Compare(a.serial, b.serial))
	})
	return slices.Compact(found)
}

// collect appends the subscribers under n whose patterns match the rest of a topic.
func (x *Index) collect(found []*Subscriber, n *node, rest string) []*Subscriber {
	if n == nil {
		return found
	}
	if rest == "" {
		return append(found, n.subscribers...)
	}
	token, rest, _ := strings.Cut(rest, ".")
	found = x.collect(found, x.nodes[edge{n, token}], rest)
	found = x.collect(found, x.nodes[edge{n, wire.AnyToken}], rest)
	return x.collect(found, x.nodes[edge{n, wire.AnyTokens}], "")
}

func (x *Index) update() {
	x.mu.Lock()
	defer x.mu.Unlock()
	current := x.config()
	if current == x.applied {
		return
	}
	for name, route := range current.ChangedRoutes(x.applied) {
		if old := x.byName[name]; old != nil {
			x.remove(old)
		}
		if route != nil && route.Subscribe != nil {
			x.add(&Subscriber{Name: name, Route: route, Shard: current.Shard(name, x.shards), when: compileWhen(route.Subscribe.When)})
		}
	}
	x.applied = current
}

func (x *Index) add(s *Subscriber) {
	x.serial++
	s.serial, x.byName[s.Name] = x.serial, s
	root := x.roots[s.Route.Tenant]
	if root == nil {
		root = &node{edge: edge{token: s.Route.Tenant}}
		x.roots[s.Route.Tenant] = root
	}
	for _, pattern := range s.Route.Subscribe.Topics {
		n := root
		for token := range strings.SplitSeq(pattern, ".") {
			n = x.child(n, token)
		}
		if last := len(n.subscribers) - 1; last < 0 || n.subscribers[last] != s { // else the pattern is given twice
			s.entries, n.subscribers = append(s.entries, entry{n, last + 1}), append(n.subscribers, s)
		}
	}
}

// child returns a node's child for that token, which it makes if there is none.
func (x *Index) child(parent *node, token string) *node {
	e := edge{parent, token}
	n := x.nodes[e]
	if n == nil {
		n = &node{edge: e}
		x.nodes[e] = n
		parent.children++
	}
	return n
}

func (x *Index) remove(s *Subscriber) {
	delete(x.byName, s.Name)
	for _, e := range s.entries {
		// The node's last subscriber takes its place.
		n, end := e.node, len(e.node.subscribers)-1
		moved := n.subscribers[end]
		moved.entries[slices.Index(moved.entries, entry{n, end})].index = e.index
		n.subscribers[e.index], n.subscribers[end] = moved, nil
		n.subscribers = n.subscribers[:end]
		x.prune(n)
	}
}

// prune removes a node that leads to no subscriber, and then likewise its parents.
func (x *Index) prune(n *node) {
	for ; len(n.subscribers) == 0 && n.children == 0; n = n.edge.parent {
		if n.edge.parent == nil {
			delete(x.roots, n.edge.token)
			return
		}
		delete(x.nodes, n.edge)
		n.edge.parent.children--
	}
}
