package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// A system is what a trial measures: some processes, and the way into them.
type system struct {
	processes []*harness.Process
	sluices   []*harness.Sluice // the first has ingest
	send      sender
	cleanups  []func()
}

// close ends the system, and adds its logs to a trial's error.
func (s *system) close(err *error) {
	client.CloseIdleConnections()
	for _, p := range slices.Backward(s.processes) {
		if log := p.Log(); *err != nil && log != "" {
			*err = fmt.Errorf("%w\nlog of %v:\n%s", *err, p.Args, log[max(0, len(log)-4096):])
		}
		p.Kill()
	}
	for _, cleanup := range s.cleanups {
		cleanup()
	}
}

// usage adds up the processes.
func (s *system) usage() (sum harness.Usage, err error) {
	for _, p := range s.processes {
		one, err := p.Usage()
		if err != nil {
			return sum, err
		}
		sum = harness.Usage{RSS: sum.RSS + one.RSS, PeakRSS: sum.PeakRSS + one.PeakRSS, CPU: sum.CPU + one.CPU}
	}
	return sum, nil
}

func (s *system) api() *harness.Sluice { return s.sluices[0] }

// serve adds a Sluice to the system.
func (b *bench) serve(ctx context.Context, s *system, o harness.Options) error {
	if len(s.sluices) == 0 {
		o.Args = b.serveArgs
	}
	o.Binary = b.binary
	sluice, err := harness.Start(ctx, o)
	if err != nil {
		return err
	}
	s.add(sluice)
	return nil
}

func (s *system) add(sluice *harness.Sluice) {
	s.sluices, s.processes, s.cleanups = append(s.sluices, sluice), append(s.processes, &sluice.Process), append(s.cleanups, sluice.Close)
}

// A layout starts Sluice with a config, in one process or several.
type layout func(ctx context.Context, s *system, config string) error

func (b *bench) oneProcess(ctx context.Context, s *system, config string) error {
	return b.serve(ctx, s, harness.Options{Config: config})
}

// apart runs one service as the second process, so that its memory can be told from the store's.
func (b *bench) apart(service wire.Service) layout {
	return func(ctx context.Context, s *system, config string) error {
		var others []string
		for _, other := range wire.Services() {
			if other != service {
				others = append(others, string(other))
			}
		}
		if err := b.serve(ctx, s, harness.Options{Config: config, Services: others}); err != nil {
			return err
		}
		return b.serve(ctx, s, harness.Options{Services: []string{string(service)}, NATS: s.api().NATSURL})
	}
}

// threeReplicas runs every service three times, and waits for the shards to spread.
func (b *bench) threeReplicas(ctx context.Context, s *system, config string) error {
	const replicas = 3
	err := b.oneProcess(ctx, s, config)
	for err == nil && len(s.sluices) < replicas {
		err = b.serve(ctx, s, harness.Options{NATS: s.api().NATSURL})
	}
	if err != nil {
		return err
	}
	return s.api().Await(ctx, func() error {
		status, err := s.api().Status(ctx)
		for service, owners := range status.Owners {
			if slices.Contains(owners, "") || len(slices.Compact(slices.Sorted(slices.Values(owners)))) < replicas {
				err = errors.Join(err, fmt.Errorf("the owners of %s are %q", service, owners))
			}
		}
		return err
	})
}

// onCluster joins a cluster of three NATS servers, each of which keeps a copy.
func (b *bench) onCluster(ctx context.Context, s *system, config string) error {
	url, err := startCluster(s)
	if err != nil {
		return err
	}
	return b.serve(ctx, s, harness.Options{Config: config, NATS: url})
}

// bulk sends the work as JSON lines, to every Sluice that is given.
func bulk(w work, sluices ...*harness.Sluice) sender {
	var urls []string
	for _, s := range sluices {
		urls = append(urls, s.URL+"/v1/messages")
	}
	return overHTTP(w.appendMessage, w.lines(), bulkSenders, urls...)
}

// fill sends all the work, and waits until the dispatcher knows of it.
func fill(ctx context.Context, s *harness.Sluice, w work) error {
	if err := bulk(w, s)(ctx, 0, w.messages); err != nil {
		return err
	}
	return s.Await(ctx, func() error {
		var known int64
		for i := range w.routes {
			status, err := s.Route(ctx, w.route(i))
			if err != nil {
				return err
			}
			known += status.Waiting + status.Delivered + status.Dead
		}
		if known < int64(w.messages) {
			return fmt.Errorf("the dispatcher knows of %d of %d messages", known, w.messages)
		}
		return nil
	})
}

// fillPaused makes the work the backlog of its one route, which is left paused.
func fillPaused(ctx context.Context, s *harness.Sluice, w work) error {
	if err := order(ctx, s, w, "pause"); err != nil {
		return err
	}
	return fill(ctx, s, w)
}

func order(ctx context.Context, s *harness.Sluice, w work, action string) error {
	return s.Call(ctx, http.MethodPost, "/v1/routes/"+w.route(0)+"/"+action, nil, nil)
}
