package wire_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/sluice/sluice/pkg/wire"
)

// A message marshals to what POST /v1/messages takes. A payload that is not JSON needs its content type.
func ExampleMessage() {
	for _, m := range []wire.Message{
		{Route: "sms", To: "+15550100", Priority: wire.PriorityUrgent, Payload: json.RawMessage(`{"text": "4711"}`)},
		{Topic: "order.placed", Payload: []byte{8, 17}, ContentType: "application/protobuf"},
	} {
		line, err := json.Marshal(m)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(line))
	}
	// Output:
	// {"route":"sms","to":"+15550100","priority":1,"payload":{"text":"4711"}}
	// {"topic":"order.placed","content_type":"application/protobuf","payload_base64":"CBE="}
}

func ExampleCommand_Validate() {
	move := wire.Command{Action: wire.ActionMove, Policy: "support", Key: "T-17"}
	fmt.Println(move.Validate())
	// Output: to_policy: is required for a move
}

// The route that on_end names gets an Ending as its payload.
func ExampleEnding() {
	payload := `{"route": "sms", "id": "otp-17", "state": "delivered", "attempts": 2, "captured": {"sid": "SM1"}}`
	var ending wire.Ending
	if err := json.Unmarshal([]byte(payload), &ending); err != nil {
		log.Fatal(err)
	}
	if ending.State == wire.MessageDelivered {
		fmt.Printf("%s arrived: %s\n", ending.ID, ending.Captured)
	}
	// Output: otp-17 arrived: {"sid": "SM1"}
}

func ExampleNamespace() {
	fmt.Println(wire.DefaultNamespace.Send("sms"))
	fmt.Println(wire.DefaultNamespace.Due("support"), "is kept in", wire.DefaultNamespace.DueStream())
	// Output:
	// sluice.send.sms
	// sluice.due.support is kept in SLUICE_DUE
}
