package event

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
)

// Scope says whose a [Limit] is. The numbers are stored.
type Scope uint8

// The scopes.
const (
	RouteRate       Scope = iota
	DestinationRate       // Name is the to
	ConnectorRate         // Name is the connector's
	ConnectorQuota        // likewise
)

// Limit names one of a route's limits. Per is set only for a quota, as a connector may have several.
type Limit struct {
	Scope Scope
	Name  string
	Per   time.Duration
}

// SpendingName is the name of the limit's [Spending].
func (l Limit) SpendingName() Name { return Name{kindSpending, l} }

func (l *Limit) fields(c record.Codec) {
	record.Number(c, &l.Scope)
	c.Text(&l.Name)
	record.Number(c, &l.Per)
}

// Spent is an amount that was sent at or before At.
type Spent struct {
	At     delayq.Instant
	Amount int64
}

// Spending is what a limit has spent, oldest first.
type Spending struct {
	Limit Limit
	Until delayq.Instant
	Spent []Spent
}

func (*Spending) kind() record.Kind         { return kindSpending }
func (h *Spending) Name() Name              { return h.Limit.SpendingName() }
func (h *Spending) Expires() delayq.Instant { return h.Until }

func (h *Spending) fields(c record.Codec) {
	h.Limit.fields(c)
	record.Number(c, &h.Until)
	record.List(c, &h.Spent, func(s *Spent, c record.Codec) {
		record.Number(c, &s.At)
		record.Number(c, &s.Amount)
	})
}

// Spend changes a [Spending]: it moves an amount in time. From is 0 for a new grant, and To is 0 for a refund.
type Spend struct {
	Limit    Limit
	From, To delayq.Instant
	Amount   int64
	// Keep is how long the amount matters after To.
	Keep time.Duration
}

func (*Spend) kind() record.Kind { return kindSpend }

func (s *Spend) fields(c record.Codec) {
	s.Limit.fields(c)
	record.Number(c, &s.From)
	record.Number(c, &s.To)
	record.Number(c, &s.Amount)
	record.Number(c, &s.Keep)
}

// Apply makes the change. Amounts at the same instant are merged, so rounding the instants bounds a history.
func (h *Spending) Apply(s *Spend) {
	if i, found := h.search(s.From); found {
		h.Spent[i].Amount -= s.Amount
		if h.Spent[i].Amount <= 0 {
			h.Spent = slices.Delete(h.Spent, i, i+1)
		}
	}
	if s.To == 0 {
		return
	}
	if i, found := h.search(s.To); found {
		h.Spent[i].Amount += s.Amount
	} else {
		h.Spent = slices.Insert(h.Spent, i, Spent{s.To, s.Amount})
	}
	h.Until = max(h.Until, s.To.Add(s.Keep))
	// A grant lies in the future, so only a real send says what has left the window. Its own instant
	// was rounded up, by far less than the margin here.
	if s.From != 0 {
		old, _ := h.search(s.To.Add(-s.Keep - s.Keep/100))
		h.Spent = h.Spent[old:]
	}
}

func (h *Spending) search(at delayq.Instant) (int, bool) {
	return slices.BinarySearchFunc(h.Spent, at, func(s Spent, at delayq.Instant) int { return cmp.Compare(s.At, at) })
}
