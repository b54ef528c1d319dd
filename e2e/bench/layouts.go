package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// A layout starts Sluice with a config, in one process or several.
type layout func(ctx context.Context, s *system, config string) error

func oneProcess(ctx context.Context, s *system, config string) error {
	return s.serve(ctx, harness.Options{Config: config})
}

// slowDisk is one process, each of whose fsyncs takes that much longer.
func slowDisk(delay time.Duration) layout {
	return func(ctx context.Context, s *system, config string) error {
		s.fsyncDelay = delay
		return oneProcess(ctx, s, config)
	}
}

// apart runs one service as the second process, so that its memory can be told from the store's.
func apart(service wire.Service) layout {
	return func(ctx context.Context, s *system, config string) error {
		var others []string
		for _, other := range wire.Services() {
			if other != service {
				others = append(others, string(other))
			}
		}
		if err := s.serve(ctx, harness.Options{Config: config, Services: others}); err != nil {
			return err
		}
		return s.serve(ctx, harness.Options{Services: []string{string(service)}, NATS: s.api().NATSURL})
	}
}

// threeReplicas runs every service three times, and waits for the shards to spread.
func threeReplicas(ctx context.Context, s *system, config string) error {
	const replicas = 3
	err := oneProcess(ctx, s, config)
	for err == nil && len(s.sluices) < replicas {
		err = s.serve(ctx, harness.Options{NATS: s.api().NATSURL})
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
func onCluster(ctx context.Context, s *system, config string) error {
	url, err := startCluster(s)
	if err != nil {
		return err
	}
	return s.serve(ctx, harness.Options{Config: config, NATS: url})
}

// fill sends the work from first on, and waits until the dispatcher knows of all of it.
func fill(ctx context.Context, s *harness.Sluice, w work, first int) error {
	if err := bulk(w, s)(first, w.messages)(ctx); err != nil {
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

// fillPaused makes the work from first on the backlog of its one route, which is left paused.
func fillPaused(ctx context.Context, s *harness.Sluice, w work, first int) error {
	if err := order(ctx, s, w, "pause"); err != nil {
		return err
	}
	return fill(ctx, s, w, first)
}

func order(ctx context.Context, s *harness.Sluice, w work, action string) error {
	return s.Call(ctx, http.MethodPost, "/v1/routes/"+w.route(0)+"/"+action, nil, nil)
}
