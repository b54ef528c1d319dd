// Package sluicetest runs the whole of Sluice inside a test, on a clock that the test moves, with receivers that the test plays.
//
//	p := sluicetest.Start(t, config)
//	p.Respond("sms", func(wire.Request) sluicetest.Answer { return sluicetest.Answer{Status: 503} })
//	sent, err := p.Client().Send(ctx, message)
//	p.Advance(4 * 24 * time.Hour)
//	status, err := p.Client().Messages.Get(ctx, "sms", sent.Ref) // it is dead by now
//
// A test has four kinds of step:
//
//   - Put work in through [Pipeline.Client] or [Pipeline.Conn], or give your own code [Pipeline.URL].
//   - Say what receivers answer with [Pipeline.Respond]. Retries, throttles, failover and time-outs follow by the real rules.
//   - Let time pass with [Pipeline.Advance]. Otherwise the clock stands still.
//   - See what came of it with [Pipeline.Requests], [Pipeline.Due] and the client.
//
// It is the real pipeline on an embedded NATS, but nothing is fsynced and no request leaves. It listens only on free
// loopback ports, and needs none of the connectors' secrets.
package sluicetest
