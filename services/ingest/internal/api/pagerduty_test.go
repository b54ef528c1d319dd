package api

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/pkg/wire"
)

func FuzzPagerDutyEvent(f *testing.F) {
	f.Add(`{"routing_key":"k","event_action":"trigger","payload":{"summary":"s","custom_details":"\u0001"},"links":["\ud800"]}`, uint16(40000))
	f.Add(`{"routing_key":"k","event_action":"resolve","dedup_key":17}`, uint16(0))
	f.Fuzz(func(t *testing.T, body string, grow uint16) {
		_, command, err := parsePagerDutyEvent([]byte(strings.Replace(body, `\u0001`, strings.Repeat(`\u0001`, int(grow)), 1)))
		if err != nil {
			return
		}
		command.Policy = "p"
		if err := command.Validate(); err != nil || command.Data != nil && wire.CheckJSON(command.Data) != nil {
			t.Errorf("made %+v, which is not valid: %v", command, err)
		}
	})
}
