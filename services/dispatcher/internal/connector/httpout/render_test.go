package httpout

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

func TestAMessagesContentTypeAndHeaders(t *testing.T) {
	headers := wire.Headers{{Name: "ce-id", Value: "1"}, {Name: "x-own", Value: "the message's"}, {Name: "User-Agent", Value: "curl"}}
	raw := connector.Message{ID: "a", Payload: []byte("\x08\xac\x02"), ContentType: "application/protobuf", Headers: headers}
	text := connector.Message{ID: "b", Payload: []byte(`"hi"`), ContentType: "text/plain", Headers: headers[:1]}
	for name, tc := range map[string]struct {
		route    config.Route
		http     config.HTTP
		messages []connector.Message
		// Several values of a header are joined by |.
		method, body string
		header       map[string]string
	}{
		"as it came": {
			messages: []connector.Message{raw}, body: "\x08\xac\x02",
			header: map[string]string{"Content-Type": "application/protobuf", "Ce-Id": "1", "User-Agent": "Sluice"},
		},
		"the connector's own win": {
			http:     config.HTTP{Headers: map[string]config.Secret{"X-OWN": config.Plain(`{{index .headers "CE-ID"}}`), "content-type": config.Plain("a/b")}},
			messages: []connector.Message{raw}, body: "\x08\xac\x02", header: map[string]string{"Content-Type": "a/b", "X-Own": "1"},
		},
		"empty": {messages: []connector.Message{{ContentType: wire.JSONType}}, header: map[string]string{"Content-Type": wire.JSONType, "Content-Length": "0"}},
		"bundle": {
			route: ct.Bundled(0), messages: []connector.Message{text, {ID: "c", Payload: []byte("1")}},
			body:   `{"route":"r","to":"","messages":[{"id":"b","payload_base64":"ImhpIg==","content_type":"text/plain","headers":{"ce-id":"1"}},{"id":"c","payload":1}]}`,
			header: map[string]string{"Content-Type": wire.JSONType, "Ce-Id": ""},
		},
		"text in a template": {
			route: ct.Bundled(0), http: config.HTTP{JSON: []byte(`{"a":"{{.payload}}","b":"{{.headers}}"}`)}, messages: []connector.Message{text},
			body: `{"a":"\"hi\"","b":{"ce-id":"1"}}`, header: map[string]string{"Content-Type": wire.JSONType, "Ce-Id": "1"},
		},
		"text in a list": {
			route: ct.Bundled(0), http: config.HTTP{JSON: []byte(`"{{.payloads}}"`)}, messages: []connector.Message{text, text},
			body: `["\"hi\"","\"hi\""]`, header: map[string]string{"Ce-Id": ""},
		},
		"a method from the message": {
			http: config.HTTP{Method: "{{.payload}}"}, messages: []connector.Message{{Payload: []byte(`"put"`)}}, method: "PUT", body: `"put"`,
		},
		"a GET from the message": {
			http: config.HTTP{Method: "{{.payload}}"}, messages: []connector.Message{{Payload: []byte(`"GET"`)}}, method: "GET", header: map[string]string{"Content-Type": ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := ct.Receive(t, nil)
			tc.http.URL = config.Plain(r.URL)
			c := ct.Open(t, New, tc.route, config.Connector{HTTP: &tc.http}, connector.Options{})
			ct.Expect(t, c, &connector.Request{WebhookID: "msg_1", Messages: tc.messages}, connector.Delivered)
			got := r.Last()
			if got.Text != tc.body || tc.method != "" && got.Method != tc.method {
				t.Errorf("%s %q", got.Method, got.Text)
			}
			for name, want := range tc.header {
				if value := strings.Join(got.Header[name], "|"); value != want {
					t.Errorf("%s: %q, want %q", name, value, want)
				}
			}
		})
	}
}

func TestATemplatedMethodIsOneOfTheMethods(t *testing.T) {
	url := config.Plain(ct.Receive(t, nil).URL)
	c := openHTTP(t, config.HTTP{URL: url, Method: "{{.to}}"})
	for _, to := range []string{"CONNECT", "GET /other HTTP/1.1\r\n"} {
		ct.Contains(t, ct.Expect(t, c, ct.Request(to, "1"), connector.Dead).Detail, "method", "not one of")
	}
	// A GET has no body, and a header is one message's, so neither may stand for a bundle.
	ct.Expect(t, c, ct.Request("GET", "1", "2"), connector.Oversize)
	ct.Expect(t, c, ct.Request("PUT", "1", "2"), connector.Delivered)
	ct.Expect(t, openHTTP(t, config.HTTP{URL: url, JSON: []byte(`"{{.headers}}"`)}), ct.Request("", "1", "2"), connector.Oversize)
}
