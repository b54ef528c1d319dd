// Package wire has the types and names that Sluice's users see, on HTTP and on NATS. It does no I/O.
//
//   - To send: a [Message], or for a ticket a [Command]. Each marshals to what the API takes, and has a Validate method.
//   - To receive: an [Ending] from a route's on_end, a [HealthChange] from on_health, a [DueEvent] from a policy's
//     level, a [ChangeEvent] from on_change, and an [OutcomeEvent] from [Namespace.Events].
//   - To look: a [MessageStatus], a [RouteStatus], a [Ticket], a [HistoryEntry]. Each body of the HTTP API names its calls.
//   - When a call fails: a [Problem], whose [ProblemCode] gives the cause.
//
// [Namespace] gives the NATS subjects. Package client makes the HTTP calls.
package wire
