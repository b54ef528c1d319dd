package httpout

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

// BenchmarkHTTP sets the connector beside a bare net/http POST. The receiver runs in the same process, and
// its time and allocations are in every figure.
func BenchmarkHTTP(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	payload := fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 245))
	run := func(name string, post func(*testing.B) error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetParallelism(16)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if err := post(b); err != nil {
						b.Error(err)
						return
					}
				}
			})
		})
	}

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}
	defer client.CloseIdleConnections()
	body := []byte(payload)
	run("net-http", func(*testing.B) error {
		resp, err := client.Post(server.URL, "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})

	for _, tc := range []struct {
		name     string
		route    config.Route
		http     config.HTTP
		messages int
	}{
		{"plain", config.Route{}, config.HTTP{}, 1},
		{"signed-template", config.Route{}, config.HTTP{Secret: []config.Secret{config.Plain("whsec_c2VjcmV0")}, JSON: []byte(`{"to":"{{.to}}","m":"{{.payload.text}}"}`)}, 1},
		{"bundle-of-100", ct.Bundled(0), config.HTTP{}, 100},
	} {
		tc.http.URL = config.Plain(server.URL)
		c := ct.Open(b, New, tc.route, config.Connector{HTTP: &tc.http}, connector.Options{})
		sample, gate := ct.Request(ct.Recipient, slices.Repeat([]string{payload}, tc.messages)...), &ct.Gate{}
		run(tc.name, func(b *testing.B) error {
			r := *sample
			if out := c.Send(b.Context(), &r, gate); out.Kind != connector.Delivered {
				return fmt.Errorf("%+v", out)
			}
			return nil
		})
	}
}
