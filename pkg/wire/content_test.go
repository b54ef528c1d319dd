package wire

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBytesAndHeadersSurviveJSON(t *testing.T) {
	for _, want := range []Message{
		{Route: "r", Payload: []byte("\x08\xac\x02"), ContentType: "application/protobuf", Headers: Headers{{"ce-id", `"1"`}, {"B", "ü"}}},
		{Route: "r", Payload: []byte{}, ContentType: JSONType},
		{Route: "r", Payload: []byte(`{"a":1}`), ContentType: "application/cloudevents+json; charset=utf-8"},
	} {
		data, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		var unmarshalled Message
		parsed, err := ParseMessage(data)
		if err := firstError(err, json.Unmarshal(data, &unmarshalled)); err != nil {
			t.Errorf("%s: %v", data, err)
		}
		if diff := cmp.Diff([]Message{want, want}, []Message{parsed, unmarshalled}); diff != "" {
			t.Errorf("%s: %s", data, diff)
		}
	}
}

func TestBadContentIsRefusedByField(t *testing.T) {
	for fields, want := range map[string]string{
		`"content_type":"text/plain"`:                                        "payload: is required",
		`"payload_base64":"CBE="`:                                            "content_type: is required",
		`"payload_base64":"CBE","content_type":"a/b"`:                        "payload_base64: must be",
		`"payload_base64":7,"content_type":"a/b"`:                            "payload_base64: must be",
		`"payload_base64":"CBE=","payload":1,"content_type":"a/b"`:           "keep one",
		`"payload_base64":"CBE=","content_type":"application/ld+json"`:       "payload: not valid JSON",
		`"payload":"a,b","content_type":"text/csv"`:                          "content_type: is not JSON",
		`"payload_base64":"","content_type":"a/b;\r\nHost: b"`:               "content_type: must be",
		`"payload":1,"headers":{"a":"1\r\nHost: b"}`:                         "headers: a holds a line break",
		`"payload":1,"headers":{"a: b":"1"}`:                                 "not a header's name",
		`"payload":1,"headers":{"a":[]}`:                                     "headers: a must be a string",
		`"payload":1,"headers":[]`:                                           "headers: must be an object",
		`"payload":1,"headers":{` + strings.Repeat(`"a":1,`, 999) + `"a":1}`: "more than",
	} {
		if _, err := ParseMessage([]byte(`{"route":"r",` + fields + "}")); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.80s: got %v, want %s", fields, err, want)
		}
	}
}
