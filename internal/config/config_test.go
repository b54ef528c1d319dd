package config_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configdiff"
	ct "github.com/sluice/sluice/internal/config/configtest"
)

func TestValuesAndDefaults(t *testing.T) {
	cfg := ct.Parsed(ct.Full)
	sms, orders, chat := cfg.Routes["sms"], cfg.Routes["orders"], cfg.Routes["ops-chat"]
	levels := cfg.Policies["support"].Levels
	limits := func(r *config.Route) string { return fmt.Sprint(r.BundleLimits()) }
	inFlight := func(rate string) int { return (&config.Connector{Rate: ct.Must(config.ParseRate(rate))}).InFlight() }
	const day = 24 * time.Hour
	var retrying time.Duration
	for _, d := range sms.RetryDelays() {
		retrying += d
	}
	for i, c := range [][2]any{
		{sms.DestinationRate, config.Rate{1, 2 * time.Second}},
		{string(sms.Connectors[1].HTTP.JSON), `{"to":"{{trimPrefix \"+\" .to}}","from":"+15550100","pin":"007","price":1.50,"flash":false,"key":"SECRET7","none":null}`},
		{levels[3].Notify, []config.Notify{{Route: "sms", To: "+15550100"}, {Route: "sms", To: "007"}}},
		{levels[0].Priority, 3},
		{cfg.Calendars["office"].Holidays, []string{"2027-01-01"}},
		{retrying.Round(day), 3 * day},
		{orders.RetryDelays(), []time.Duration{}},
		{chat.RetryDelays(), []time.Duration{5 * time.Second, time.Minute}},
		{[]time.Duration{sms.GiveUp(), chat.GiveUp(), sms.BundleWait(), chat.BundleWait()}, []time.Duration{2 * day, 5 * day, 0, 30 * time.Second}},
		{[]string{limits(sms), limits(chat), limits(cfg.Routes["crm"])}, []string{"1 262144", "100 262144", "200 1048576"}},
		{[]int{sms.Connectors[0].InFlight(), orders.Connectors[0].InFlight(), inFlight("1/s"), inFlight("1200/m"), inFlight("5000/s")}, []int{40, 256, 8, 20, 1024}},
		{chat.Connectors[0].EffectiveRate().String(), "1/s"},
		{[]time.Duration{sms.Connectors[0].Timeout(), orders.Connectors[0].Timeout()}, []time.Duration{15 * time.Second, 5 * time.Second}},
		{[]bool{sms.Connectors[0].CountsCost(), sms.Connectors[1].CountsCost()}, []bool{true, false}},
		{[]config.TLSMode{(&config.SMTP{Address: "h:587"}).Mode(), (&config.SMTP{Address: "h:465"}).Mode(), (&config.SMTP{Address: "[::1]:25"}).Mode()}, []config.TLSMode{config.TLSStartTLS, config.TLSImplicit, config.TLSNone}},
	} {
		if !reflect.DeepEqual(c[0], c[1]) {
			t.Errorf("case %d: got %v, want %v", i, c[0], c[1])
		}
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	cfg := ct.Parsed(ct.Full)
	secret := cfg.Policies["support"].RoutingKey
	var out bytes.Buffer
	for _, v := range []any{secret, &secret, struct{ s config.Secret }{secret}, cfg.Policies["support"], cfg.Routes["mail"].Connectors[0].SMTP} {
		fmt.Fprintf(&out, "%v %+v %#v %s %q", v, v, v, v, v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
	}
	out.Write(ct.Must(json.Marshal(cfg)))
	rotated := ct.Parsed(strings.ReplaceAll(ct.Full, "SECRET", "SECRETnext"))
	fmt.Fprint(&out, configdiff.Diff(cfg, rotated), configdiff.Diff(ct.Parsed("routes: { sms: { connectors: [{ name: a, stdout }] } }"), cfg))
	ct.WantNoSecret(t, out.String())
}

func TestResolve(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	_, err := config.FromFile(path).Resolve()
	ct.WantError(t, err, path)
	if err := os.WriteFile(path, []byte("\ufeffvalue\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SLUICE_TEST_KEY", "value")
	for _, s := range []config.Secret{config.Plain("value"), config.FromEnv("SLUICE_TEST_KEY"), config.FromFile(path)} {
		if got, err := s.Resolve(); got != "value" {
			t.Errorf("%v: got %q, %v", s, got, err)
		}
	}
	_, err = config.FromEnv("SLUICE_TEST_UNSET").Resolve()
	ct.WantError(t, err, "SLUICE_TEST_UNSET is not set")
}
