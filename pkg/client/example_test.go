package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

// Send a message, wait for it to end, and look up what happened.
func Example() {
	ctx := context.Background()
	c, err := client.New(serverURL, client.Options{Token: token})
	if err != nil {
		log.Fatal(err)
	}

	sent, err := c.Send(ctx, wire.Message{Route: "sms", To: "+15550100", Payload: json.RawMessage(`{"text": "Your code is 4711"}`)})
	if err != nil {
		log.Fatal(err)
	}
	status, err := c.Wait(ctx, "sms", sent.Ref)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.State)

	for entry, err := range c.History.Search(ctx, wire.HistoryFilter{Route: "sms", ID: sent.ID}, 0) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(entry.To, entry.Outcome, "by connector", entry.Connector)
	}
	// Output:
	// delivered
	// +15550100 delivered by connector a
}

// An event names a topic in place of a route. Its id follows from what happened, so publishing it again delivers nothing twice.
func ExampleClient_Send_topic() {
	c, err := client.New(serverURL, client.Options{Token: token})
	if err != nil {
		log.Fatal(err)
	}

	sent, err := c.Send(context.Background(), wire.Message{Topic: "invoice.paid", ID: "in_17-paid", Payload: json.RawMessage(`{"amount": 250}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(sent.Copies, "copies;", len(sent.Skipped), "skipped")
	// Output: 2 copies; 0 skipped
}

func ExampleClient_Send_errors() {
	c, err := client.New(serverURL, client.Options{Token: token})
	if err != nil {
		log.Fatal(err)
	}

	sent, err := c.Send(context.Background(), wire.Message{Route: "smss", Payload: json.RawMessage(`"Hi"`)})
	if errors.Is(err, client.ErrUnconfirmed) {
		fmt.Println("it may have been stored; send it again with the id", sent.ID)
	} else if problem, refused := errors.AsType[*wire.Problem](err); refused {
		fmt.Println(problem.Code)
		fmt.Println(problem.Detail)
	}
	// Output:
	// unknown_route
	// route: there is no route "smss"; did you mean "sms"?
}

func ExampleTickets_Command() {
	ctx := context.Background()
	c, err := client.New(serverURL, client.Options{Token: token})
	if err != nil {
		log.Fatal(err)
	}

	err = c.Tickets.Command(ctx,
		wire.Command{Action: wire.ActionOpen, Policy: "support", Key: "T-17", Summary: "Cannot log in"},
		wire.Command{Action: wire.ActionAck, Policy: "support", Key: "T-17", By: "ann"})
	if err != nil {
		log.Fatal(err)
	}
	ticket, err := c.Tickets.Get(ctx, "support", "T-17")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ticket.Key, "is", ticket.State)
	// Output: T-17 is acked
}
