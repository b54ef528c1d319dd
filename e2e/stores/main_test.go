//go:build chaos

// Package stores runs the real binary on full disks, damaged files and NATS servers with limits, in real time.
// Whatever then waits and does not move must be reported within 15 s.
package stores

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const promise = 15 * time.Second

var oneShard = []string{"--shards", "1"}

func TestMain(m *testing.M) { harness.Main(m) }

// config has one route, hook.
func config(r *harness.Receiver) string {
	return fmt.Sprintf("routes:\n  hook: { connectors: [{ name: a, http: { url: %q } }] }\n", r.URL)
}

// sendEach sends n messages in as many requests, so that each is an entry of the main log.
func sendEach(t *testing.T, s *harness.Sluice, prefix string, n int) (ids []string) {
	t.Helper()
	for _, m := range harness.Numbered("hook", prefix, n) {
		ids = append(ids, harness.Accept(t, s.API, m)...)
	}
	return ids
}

var stuckMetric = regexp.MustCompile(`(?m)^sluice_work_stuck\{.*\} [1-9]`)

// sign is one place in which a process shows trouble.
type sign func(ctx context.Context) error

func inStatus(s *harness.Sluice, words string) sign {
	return func(ctx context.Context) error {
		status, err := s.Status(ctx)
		if err == nil && !slices.ContainsFunc(status.Problems, func(p string) bool { return strings.Contains(p, words) }) {
			err = fmt.Errorf("the status does not say %q, but %q", words, status.Problems)
		}
		return err
	}
}

func inReadyz(s *harness.Sluice, words string) sign {
	return func(ctx context.Context) error {
		if err := s.Call(ctx, http.MethodGet, "/readyz", nil, nil); err == nil || !strings.Contains(err.Error(), words) {
			return fmt.Errorf("/readyz does not say %q, but: %v", words, err) //nolint:errorlint // err may be nil
		}
		return nil
	}
}

func inLog(s *harness.Sluice, level, words string) sign {
	line := regexp.MustCompile(`level=` + level + ` msg="work is .*` + regexp.QuoteMeta(words))
	return func(context.Context) error {
		if !line.MatchString(s.Log()) {
			return fmt.Errorf("the log has no line like %s", line)
		}
		return nil
	}
}

func inMetrics(s *harness.Sluice) sign {
	return func(ctx context.Context) error {
		text, err := s.Metrics(ctx)
		if err == nil && !stuckMetric.MatchString(text) {
			err = errors.New("no metric shows it")
		}
		return err
	}
}

func everywhere(s *harness.Sluice, level, words string) []sign {
	return []sign{inLog(s, level, words), inReadyz(s, words), inMetrics(s), inStatus(s, words)}
}

// reported fails the test unless each sign shows within the promised time from now.
func reported(t *testing.T, signs ...sign) {
	t.Helper()
	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), promise)
	defer cancel()
	for _, shows := range signs {
		harness.Must(t, harness.Poll(ctx, func() error { return shows(ctx) }))
	}
	t.Logf("reported after %v", time.Since(began).Round(100*time.Millisecond))
}

// recovered waits until the process is ready and has no problem to report.
func recovered(t *testing.T, s *harness.Sluice) {
	t.Helper()
	ctx := harness.Patience(t)
	harness.Must(t, s.Await(ctx, func() error {
		status, err := s.Status(ctx)
		if err == nil && len(status.Problems) > 0 {
			err = fmt.Errorf("the status still says %q", status.Problems)
		}
		return errors.Join(err, s.Call(ctx, http.MethodGet, "/readyz", nil, nil))
	}))
}

// refused returns the code with which a message is turned away for now, and fails the test if it is not.
func refused(t *testing.T, s *harness.Sluice, id string) wire.ProblemCode {
	t.Helper()
	_, err := s.Send(t.Context(), harness.Message{Route: "hook", ID: id})
	problem, ok := errors.AsType[*wire.Problem](err)
	if !ok || problem.Status != http.StatusServiceUnavailable {
		t.Fatalf("want a message to be refused with 503, but: %v", err)
	}
	return problem.Code
}
