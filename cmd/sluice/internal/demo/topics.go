package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pkg/wire"
)

// subscribers are routes, each with the settings by which it subscribes.
var subscribers = []struct{ route, settings string }{
	{"acme-billing", `tenant: acme, subscribe: { topics: [invoice.*], when: '{{gt .payload.amount 100}}' }`},
	{"bolt-hooks", `tenant: bolt, subscribe: { topics: [">"] }`},
	{"audit", `subscribe: { topics: [invoice.*] }`},
}

func (d *demo) topics(ctx context.Context) error {
	d.sayf("The customer acme wants its invoices over 100, bolt all that is its own, and audit every invoice.\n")
	correct := true
	for n, e := range []struct {
		topic, tenant string
		amount        int
		want          []string
	}{
		{"invoice.paid", "acme", 250, []string{"acme-billing", "audit"}},
		{"invoice.paid", "acme", 40, []string{"audit"}},
		{"order.shipped", "bolt", 75, []string{"bolt-hooks"}},
	} {
		m := wire.Message{Topic: e.topic, Tenant: e.tenant, ID: fmt.Sprint(n), Payload: fmt.Appendf(nil, `{"n":%d,"amount":%d}`, n, e.amount)}
		sent, err := d.api.Send(ctx, m)
		if err != nil {
			return err
		}
		var got []string
		for range sent.Copies {
			if a, ok := d.receivers.next(ctx, "hooks", lostAfter); ok && gjson.GetBytes(a.body, "n").Int() == int64(n) {
				got = append(got, a.connector)
			}
		}
		slices.Sort(got)
		correct = correct && slices.Equal(got, e.want)
		d.sayf("%-13s  for %s, of %3d  →  %s", e.topic, e.tenant, e.amount, strings.Join(got, ", "))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	d.printf("")
	d.check(correct, "Each event was published once and reached its subscribers, and no customer got another's.")
	return nil
}
