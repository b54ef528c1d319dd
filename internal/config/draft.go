package config

import (
	"maps"

	"github.com/sluice/sluice/pkg/wire"
)

// Draft builds the next snapshot, which shares with the last whatever has not changed.
// Each setter removes the entry if it is given a zero value.
type Draft struct{ next, base *Snapshot }

// NewDraft starts a draft that equals base.
func NewDraft(base *Snapshot) *Draft {
	next := &Snapshot{routes: base.routes, stale: make(chan struct{}),
		policies: base.policies.shared(), calendars: base.calendars.shared(), compiled: base.compiled.shared(),
		limits: base.limits.shared(), routeShards: base.routeShards.shared(), limitShards: base.limitShards.shared(),
		people: base.people.shared(), schedules: base.schedules.shared(), overrides: base.overrides.shared(),
		tokens: base.tokens.shared(), revocations: base.revocations.shared(), owners: base.owners.shared()}
	return &Draft{next: next, base: base}
}

// Snapshot returns the result. The draft must not be changed afterwards.
func (d *Draft) Snapshot() *Snapshot { return d.next }

// SetRoute sets a route.
func (d *Draft) SetRoute(name string, r *Route) {
	i := partOf(name)
	owned := d.next.routes[i] != d.base.routes[i]
	d.next.routes[i] = &routePart{set(d.next.routes[i].all(), owned, name, r)}
}

// SetCalendar sets a calendar, unless it does not compile.
func (d *Draft) SetCalendar(name string, c *Calendar) error {
	compiled, err := c.Compile()
	if err == nil {
		d.next.calendars.set(name, c)
		d.next.compiled.set(name, compiled)
	}
	return err
}

// SetLimit sets a limit.
func (d *Draft) SetLimit(name string, l *Limit) { d.next.limits.set(name, l) }

// SetPolicy sets a policy.
func (d *Draft) SetPolicy(name string, p *Policy) { d.next.policies.set(name, p) }

// SetPerson sets a person.
func (d *Draft) SetPerson(name string, p *Person) { d.next.people.set(name, p) }

// SetSchedule sets a schedule.
func (d *Draft) SetSchedule(name string, s *Schedule) { d.next.schedules.set(name, s) }

// SetToken sets a token.
func (d *Draft) SetToken(name string, t *Token) { d.next.tokens.set(name, t) }

// SetOverrides sets a schedule's overrides.
func (d *Draft) SetOverrides(schedule string, list *[]wire.Override) {
	d.next.overrides.set(schedule, list)
}

// SetRevocations sets how often a tenant's tokens have been revoked.
func (d *Draft) SetRevocations(tenant string, n int) { d.next.revocations.set(tenant, n) }

// SetOwner sets the tenant of a route that has been removed.
func (d *Draft) SetOwner(route, tenant string) { d.next.owners.set(route, tenant) }

// PlaceRoute puts a route on a shard, in place of that of its name's hash.
func (d *Draft) PlaceRoute(name string, shard int) {
	d.next.routeShards.set(name, placement{shard, true})
}

// PlaceLimit puts a limit on a shard.
func (d *Draft) PlaceLimit(name string, shard int) {
	d.next.limitShards.set(name, placement{shard, true})
}

// entryMap holds one kind of entry. It is shared with the last snapshot until it is first changed.
type entryMap[V comparable] struct {
	byName map[string]V
	owned  bool
}

func (m entryMap[V]) shared() entryMap[V] { return entryMap[V]{byName: m.byName} }

func (m *entryMap[V]) set(name string, v V) {
	m.byName, m.owned = set(m.byName, m.owned, name, v), true
}

// set returns m with the entry set, or removed if v is zero. It changes m only if owned.
func set[V comparable](m map[string]V, owned bool, name string, v V) map[string]V {
	if !owned {
		shared := m
		m = make(map[string]V, len(shared)+1)
		maps.Copy(m, shared)
	}
	var zero V
	m[name] = v
	if v == zero {
		delete(m, name)
	}
	return m
}
