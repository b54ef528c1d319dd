// Package client calls Sluice's HTTP API. It links no NATS code.
//
//	c, err := client.New("http://127.0.0.1:8420", client.Options{Token: token})
//	sent, err := c.Send(ctx, wire.Message{Route: "sms", To: "+15550100", Payload: payload})
//	status, err := c.Wait(ctx, "sms", sent.Ref)
//
// # Sending
//
// [Client.Send] returns once a message, or an event for a topic, is on Sluice's disk. Share one [Client] among all
// goroutines: sends that overlap share a request, and each still gets its own answer. [Client.SendBatch] sends many
// in order, and [Client.Wait] waits for a message to end.
//
// The other calls are grouped in the client's fields, as in c.Tickets.Command and c.History.Search.
//
// # Retries
//
// A call is tried again after a 503 or a broken connection, with backoff and no sooner than Retry-After says, until
// its context ends or [Options.Timeout] has passed. A message gets its id before the first attempt, so it is not
// delivered twice.
//
// # Errors
//
// Use [errors.As] and [errors.Is]:
//
//   - A [*wire.Problem] is a refusal, and its Code gives the cause.
//   - An [*UnreachableError] says that no answer came, and a [*ForeignError] that it was not Sluice's.
//   - [ErrUnconfirmed] comes with any of these, or with the context's error, if the call may have taken effect all the same.
package client
