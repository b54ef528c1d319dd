package connector_test

import (
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

func TestEveryKindSendsBytesOrSaysThatItCannot(t *testing.T) {
	request := func(contentType, payload string) *connector.Request {
		r := ct.Request(ct.Recipient, payload)
		r.Messages[0].ContentType = contentType
		return r
	}
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		c := f.open(t, config.Route{})
		switch raw := request("application/protobuf", "\x08\xac\x02"); f.config.Kind() {
		case "slack", "smtp":
			ct.Contains(t, ct.Expect(t, c, raw, connector.Dead).Detail, "3 bytes of application/protobuf")
			ct.Expect(t, c, request("text/plain", `{"other": "this is text"}`), connector.Delivered)
			ct.Contains(t, f.bodies.Last(), "other", "this is text")
		case "stdout":
			ct.Expect(t, c, raw, connector.Delivered)
			ct.Contains(t, f.bodies.Last(), `"payload_base64":"CKwC","content_type":"application/protobuf"}`)
		default:
			ct.Expect(t, c, raw, connector.Delivered)
			if f.bodies.Last() != "\x08\xac\x02" {
				t.Errorf("sent %q", f.bodies.Last())
			}
		}
	})
}
