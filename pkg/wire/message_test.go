package wire_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

func TestParseMessageKeepsThePayloadByteForByte(t *testing.T) {
	m, err := wire.ParseMessage([]byte(` {"route": "r", "to": 4711, "id": "a\u00e9", "tag": null, "priority": 1,
		"send_at": "2027-03-01T10:00:00+01:00", "payload": { "b":1.0,  "a": "\u0041" } } `))
	if err != nil {
		t.Fatal(err)
	}
	if string(m.Payload) != `{ "b":1.0,  "a": "\u0041" }` || m.To != "4711" || m.ID != "aé" || m.Priority != 1 || m.SendAt.Hour() != 9 {
		t.Errorf("got %+v", m)
	}
}

func TestParseMessageNamesWhatIsWrong(t *testing.T) {
	with := func(fields string) string { return `{"route": "r", "payload": 1, ` + fields + `}` }
	for input, want := range map[string]string{
		`[]`:                             "must be a JSON object",
		`{"route": "r",`:                 "not valid JSON",
		"{\"route\": \"\xff\"}":          "not valid UTF-8",
		`{"payload": 1}`:                 "route: is required",
		`{"route": "a.b", "payload": 1}`: "route: must be 1 to 64",
		`{"route": "r"}`:                 "payload: is required",
		with(`"too": "x"`):               "too: unknown field",
		with(`"route": "s"`):             "route: is given twice",
		with(`"to": {}`):                 "to: must be a string",
		with(`"priority": 0`):            "priority: must be a whole number from 1 to 4",
		with(`"cost": 1.5`):              "cost: must be a whole number",
		with(`"send_at": "2027-03-01"`):  "send_at: \"2027-03-01\" is not a time with a zone",

		with(`"send_at": "9999-01-01T00:00:00Z"`):                                       "send_at: must lie between",
		with(`"send_at": "2027-03-01T09:00:00Z", "expires_at": "2027-03-01T09:00:00Z"`): "expires_at: must be after send_at",
		with(`"id": "` + strings.Repeat("é", 256) + `"`):                                "id: is longer than 255",
		`{"route": "r", "payload": "` + strings.Repeat("x", wire.MaxPayload) + `"}`:     "payload: is 524290 bytes",
		`{"payload": ` + strings.Repeat("[", 12<<20):                                    "nested more than 500",
	} {
		_, err := wire.ParseMessage([]byte(input))
		if !errors.As(err, new(*wire.FieldError)) || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %s", input, err, want)
		}
	}
}

func TestBracketsInAStringAreNotNesting(t *testing.T) {
	if err := wire.CheckJSON([]byte(`"\"` + strings.Repeat("[", 2000) + `"`)); err != nil {
		t.Error(err)
	}
}

func FuzzParseMessage(f *testing.F) {
	f.Add([]byte(`{"route": "r", "to": "x", "cost": 2, "send_at": "2027-03-01T09:00:00Z", "payload": {"a": [1, "\n"]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := wire.ParseMessage(data)
		if err != nil {
			return
		}
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(data, &fields); err != nil || string(fields["payload"]) != string(m.Payload) {
			t.Errorf("the payload is %s; encoding/json finds %s, %v", m.Payload, fields["payload"], err)
		}
	})
}

func TestARefusedNameIsShown(t *testing.T) {
	for _, err := range []error{
		(&wire.Message{Route: "sms "}).Validate(),
		(&wire.Command{Action: wire.ActionOpen, Key: "k", Policy: "sms "}).Validate(),
		(&wire.Command{Action: wire.ActionOpen, Key: "k", Policies: []string{"a", "sms "}}).Validate(),
		(&wire.Command{Action: wire.ActionMove, Key: "k", Policy: "a", ToPolicy: "sms "}).Validate(),
	} {
		if err == nil || !strings.HasSuffix(err.Error(), `not "sms "`) {
			t.Errorf("got %v", err)
		}
	}
}

func TestSluicesOwnFieldsAreNeitherSentNorRead(t *testing.T) {
	now := time.Now()
	message, _ := json.Marshal(wire.Message{Route: "r", Payload: []byte("1"), AcceptedAt: now, Fault: "f", Origin: "o", Resend: true})
	command, _ := json.Marshal(wire.Command{Action: wire.ActionAck, Key: "k", Link: 1, Opening: 2, Source: wire.SourcePosition{Seq: 3}, AcceptedAt: now})
	if string(message) != `{"route":"r","payload":1}` || string(command) != `{"action":"ack","key":"k"}` {
		t.Errorf("sent %s and %s", message, command)
	}
	for _, name := range []string{"-", "AcceptedAt", "accepted_at", "fault", "origin", "resend", "link", "opening", "source"} {
		_, badMessage := wire.ParseMessage([]byte(`{"route":"r","payload":1,"` + name + `":1}`))
		_, badCommand := wire.ParseCommand([]byte(`{"action":"ack","policy":"p","key":"k","` + name + `":1}`))
		if badMessage == nil || badCommand == nil {
			t.Errorf("%s was read: %v, %v", name, badMessage, badCommand)
		}
	}
}
