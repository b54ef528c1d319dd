package deploy

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestRoutesFromTheFileOrInTroubleHaveSeries(t *testing.T) {
	const routes, labelled = 110, 100
	s, ctx := harness.Serve(t, harness.Options{
		Config: "routes:\n  sms: { connectors: [{ name: a, stdout: {} }] }\n", Args: []string{"--shards", "1", "--allow-network", "127.0.0.1/32"},
	}), harness.Patience(t)
	route := fmt.Appendf(nil, `{"connectors": [{"name": "a", "http": {"url": %q}}]}`, harness.Receive(t).URL)
	for n := range routes {
		harness.Must(t, s.Call(ctx, http.MethodPut, fmt.Sprintf("/v1/routes/cus%03d", n), route, nil))
	}
	harness.Must(t, s.Call(ctx, http.MethodPost, "/v1/routes/cus109/pause", nil, nil))
	harness.Accept(t, s.API, harness.Message{Route: "cus109", ID: "1"})
	_, err := s.WaitRoute(ctx, "cus109", wire.RouteStatus.InTrouble)
	harness.Must(t, err)

	harness.Must(t, harness.Poll(ctx, func() error {
		metrics, err := s.Metrics(ctx)
		got := all(`(?m)^sluice_messages_waiting\{route="([^"]+)"`, metrics)
		if err == nil && (len(got) != labelled+3 || got[0] != "(other)" || !slices.Equal(got[labelled:], []string{"cus099", "cus109", "sms"})) {
			err = fmt.Errorf("there are series for %v", got)
		}
		return err
	}))
}
