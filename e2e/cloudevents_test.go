package e2e

import (
	"context"
	"fmt"
	"net/http/httptest"
	"reflect"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// The CloudEvents SDK is both the sender and the receiver. One way leads straight through a route, and the other
// through a nats connector, a stream and a source as well.
func TestCloudEventsArriveAsTheyWereSent(t *testing.T) {
	t.Parallel()
	arrived := make(chan cloudevents.Event, 1)
	protocol, err := cloudevents.NewHTTP()
	harness.Must(t, err)
	handler, err := cloudevents.NewHTTPReceiveHandler(t.Context(), protocol, func(e cloudevents.Event) { arrived <- e })
	harness.Must(t, err)
	receiver := httptest.NewServer(handler)
	defer receiver.Close()
	s := harness.Serve(t, harness.Options{Config: fmt.Sprintf(`routes:
  direct: { forward_headers: ce-*, source: { stream: EVENTS }, connectors: [{ name: a, http: { url: %q } }] }
  staged: { forward_headers: ce-*, connectors: [{ name: a, nats: { subject: events } }] }
`, receiver.URL)})
	_, err = harness.Connect(t, s.NATSURL).CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"events"}})
	harness.Must(t, err)
	client, err := cloudevents.NewClientHTTP()
	harness.Must(t, err)

	modes := map[string]func(context.Context) context.Context{"binary": cloudevents.WithEncodingBinary, "structured": cloudevents.WithEncodingStructured}
	for contentType, data := range map[string]string{
		"application/json": `{"total":1.50}`, "application/protobuf": "\x08\xac\x02", "text/plain": "Grüße\n", "application/xml": "", "": "",
	} {
		for mode, encoding := range modes {
			for _, route := range []string{"direct", "staged"} {
				sent := cloudevents.NewEvent()
				sent.SetID(mode + " " + contentType)
				sent.SetSource("/shop")
				sent.SetType("com.example.order.paid")
				sent.SetSubject("Zoë: 17")
				sent.SetTime(time.Date(2027, 3, 1, 9, 0, 0, 5, time.UTC))
				sent.SetExtension("partitionkey", "ann")
				sent.SetDataContentType(contentType)
				if data != "" {
					sent.DataEncoded, sent.DataBase64 = []byte(data), contentType == "application/protobuf"
				}
				ctx := encoding(cloudevents.ContextWithTarget(harness.Patience(t), s.URL+"/v1/routes/"+route+"/messages"))
				// With no data and no type, the request is an empty body that says nothing of itself.
				result, refused := client.Send(ctx, sent), mode == "binary" && contentType == ""
				if cloudevents.IsACK(result) == refused {
					t.Fatalf("%s by %s: %v", sent.ID(), route, result)
				}
				if refused {
					continue
				}
				select {
				case got := <-arrived:
					if !reflect.DeepEqual(got.Context, sent.Context) || string(got.Data()) != data {
						t.Errorf("by %s came\n%s%q\nwant\n%s%q", route, got.Context, got.Data(), sent.Context, data)
					}
				case <-ctx.Done():
					t.Fatalf("%s did not arrive by %s", sent.ID(), route)
				}
			}
		}
	}
}
