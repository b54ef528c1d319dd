package app

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pkg/wire"
)

// publicURLKey holds, in the state bucket, the public URL of the last ingest to start.
const publicURLKey = "public-url"

// sharePublicURL decides where links point. A process with neither ingest nor --public-url uses the URL that an ingest stored.
func (a *App) sharePublicURL() error {
	o, state := &a.options, a.env.Broker.State
	if o.PublicURL != "" || o.runs(wire.Ingest) {
		url := strings.TrimRight(cmp.Or(o.PublicURL, a.http.url), "/")
		a.env.PublicURL = func() string { return url }
		if !o.runs(wire.Ingest) {
			return nil
		}
		return a.env.Broker.Await(a.ctx, func() error {
			_, err := state.PutString(a.ctx, publicURLKey, url)
			return err
		})
	}

	var url atomic.Pointer[string]
	url.Store(new("http://" + Defaults().HTTP))
	a.env.PublicURL = func() string { return *url.Load() }
	var watch jetstream.KeyWatcher
	err := a.env.Broker.Await(a.ctx, func() (err error) {
		watch, err = state.Watch(a.ctx, publicURLKey)
		return err
	})
	if err != nil {
		return err
	}
	loaded := make(chan struct{})
	a.services.Go(func() {
		for entry := range watch.Updates() { // until a.ctx ends
			if entry == nil {
				close(loaded)
			} else if entry.Operation() == jetstream.KeyValuePut {
				url.Store(new(string(entry.Value())))
			}
		}
	})
	select {
	case <-loaded:
		return nil
	case <-a.ctx.Done():
		return context.Cause(a.ctx)
	}
}
