//go:build browser

package console

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// awkward maps texts that users may send to how they are shown.
var awkward = []struct{ name, sent, shown string }{
	{name: "markup", sent: `"><img src=x onerror="window.ran=1"><script>window.ran=1</script>`},
	{name: "address", sent: `../../pause?to=a&b#c/%2F +`},
	{name: "long", sent: strings.Repeat("W", 255)},
	{name: "rtl", sent: "שלום, مرحبا بالعالم! 42"},
	{name: "override", sent: "invoice\u202efdp.exe", shown: "invoice‹U+202E›fdp.exe"},
}

func TestUsersTextStaysText(t *testing.T) {
	s, receiver := serve(t, "")
	receiver.Script(func(r harness.Request) harness.Answer {
		return harness.Answer{Status: http.StatusBadRequest, Body: r.IDs[0]}
	})
	for _, text := range awkward {
		payload := map[string]any{"id": text.sent, "big": json.Number("9007199254740993")}
		data, err := json.Marshal(payload)
		must(t, err)
		send(t, s, harness.Message{Route: "sms", ID: text.sent, To: text.sent, Tag: text.sent, Payload: payload})
		must(t, s.Command(t.Context(), wire.Command{
			Action: wire.ActionOpen, Policy: "support", Key: text.sent, Summary: strings.Repeat(text.sent, 16), Data: data,
		}))
	}
	b := browse(t, s.URL)
	check := func(name string) {
		t.Helper()
		if eval[bool](b, `"ran" in window || !!document.querySelector("main img, main script, #toast img, dialog img")`) {
			t.Fatalf("%s: text became markup", name)
		}
		b.phone()
		b.fits(360)
		b.capture("text-" + name + "-phone")
		b.desktop()
		b.fits(1280)
		b.capture("text-" + name + "-desktop")
	}

	b.visit("dead", "route", "sms")
	b.rows(len(awkward))
	b.click("Answer and payload")
	b.see("details[open] pre", "9007199254740993")
	check("dead")
	b.visit("tickets")
	check("tickets")
	b.visit("route", "route", "sms")
	check("route")
	b.visit("history")
	b.rows(len(awkward))
	check("history")
	b.visit("route", "route", awkward[0].sent)
	check("unknown")

	for _, text := range awkward {
		if text.shown == "" {
			text.shown = text.sent
		}
		b.visit("dead", "route", "sms")
		b.click(text.shown)
		b.see("h1", text.shown)
		b.see(".facts", "Recipient"+text.shown+"Tag"+text.shown)
		b.see(".failure pre", string([]rune(text.shown)[:7]))
		check("message-" + text.name)

		b.visit("search", "q", text.sent)
		b.rows(2) // by id, and by recipient
		check("search-" + text.name)
		b.visit("history", "to", text.sent)
		b.rows(1)
		check("history-" + text.name)

		b.visit("ticket", "policy", "support", "key", text.sent)
		b.see(".summary", text.shown+text.shown)
		b.click("Resolve " + text.shown)
		b.see("dialog[open]", text.shown)
		b.click("Resolve")
		b.see("#toast", text.shown)
		b.see(".title .badge", "Resolved")
		check("ticket-" + text.name)
	}

	// A browser would take this id for a step up the path.
	b.visit("message", "route", "sms", "id", "..")
	b.see("[role=alert]", "use the sluice command")

	if !eval[bool](b, `performance.getEntriesByType("resource").every(r => r.name.startsWith(location.origin + "/"))`) {
		t.Error("the page loaded something from elsewhere")
	}
}

func TestADeadLetterShowsItsBytesAndHeaders(t *testing.T) {
	s, receiver := serve(t, "")
	receiver.Script(func(harness.Request) harness.Answer { return harness.Answer{Status: http.StatusBadRequest} })
	markup := awkward[0].sent
	body, err := json.Marshal([]wire.Message{
		{Route: "sms", ID: "a", Payload: []byte("\x08\xac\x02"), ContentType: "application/protobuf", Headers: wire.Headers{{Name: "traceparent", Value: markup}}},
		{Route: "sms", ID: "b", Payload: []byte("Grüße " + markup), ContentType: "text/html"},
	})
	must(t, err)
	must(t, s.Call(t.Context(), http.MethodPost, "/v1/messages", body, nil))
	b := browse(t, s.URL)
	b.visit("dead", "route", "sms")
	b.rows(2)
	eval[bool](b, `document.querySelectorAll("td details").forEach(d => d.open = true) ?? true`)
	b.see("tbody", "application/protobuftraceparent"+markup+"08 ac 02Save the payload (3 B)")
	b.see("tbody", "Grüße "+markup)
	if eval[bool](b, `"ran" in window || !!document.querySelector("main img, main script")`) {
		t.Error("text became markup")
	}
	b.capture("dead-bytes-desktop")
	b.phone()
	b.fits(360)
}
