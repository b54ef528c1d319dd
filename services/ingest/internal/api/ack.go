package api

import (
	"bytes"
	"context"
	_ "embed" // for the page
	"html/template"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// ackLookupTimeout is how long the page waits for the ticket's details. The button works without them.
const ackLookupTimeout = 2 * time.Second

//go:embed ack.html
var ackHTML string

var ackTemplate = template.Must(template.New("ack").Parse(ackHTML))

// ackPage is what the person who follows a link sees.
type ackPage struct {
	Heading, Note        string
	Policy, Key, By      string
	Summary, Level       string
	Button, Acknowledged bool
}

// ackAPI serves the page behind a notice's ack link.
type ackAPI struct {
	env     *service.Env
	intake  *intake.Intake
	batches *intake.BatchPool
}

// ackOf returns the command that the link in the path stands for, if it is one of this deployment's.
func (a *ackAPI) ackOf(c *call) (ack wire.Command, ok bool) {
	token, key := c.r.PathValue("token"), a.env.Broker.Key
	if old, ok := format1.VerifyAckLink(key, token); ok {
		return wire.Command{Action: wire.ActionAck, Policy: old.Policy, Key: old.Key, Opening: old.Opening}, true
	}
	claim, ok := acklink.Verify(key, token)
	ack = wire.Command{Action: wire.ActionAck, Link: claim.Ticket}
	if ok && claim.Person != 0 {
		// The link of someone who has been removed still acks, though in nobody's name.
		names := slices.DeleteFunc(a.env.Config.Current().PersonNames(), func(name string) bool { return acklink.PersonID(name) != claim.Person })
		if len(names) == 1 {
			ack.By = names[0]
		}
	}
	return ack, ok
}

func (a *ackAPI) showAck(c *call) error {
	ack, ok := a.ackOf(c)
	if !ok {
		return sendBadLink(c)
	}
	return sendPage(c, http.StatusOK, a.describe(c.ctx, &ack, false))
}

func (a *ackAPI) postAck(c *call) error {
	ack, ok := a.ackOf(c)
	if !ok {
		return sendBadLink(c)
	}
	err := submitCommand(c.ctx, a.batches, &ack)
	if err == nil {
		return sendPage(c, http.StatusOK, a.describe(c.ctx, &ack, true))
	}
	p := problem.Of(err)
	a.intake.Refused(p.Code, 1)
	c.setRetryHeaders(p)
	return sendPage(c, p.Status, ackPage{
		Heading: "Not acknowledged yet", Note: "It could not be saved. Please try again.", Button: true,
	})
}

// describe shows nothing of a later opening of the ticket, for which the link is not good.
func (a *ackAPI) describe(ctx context.Context, ack *wire.Command, acked bool) (page ackPage) {
	ctx, cancel := context.WithTimeout(ctx, ackLookupTimeout)
	defer cancel()
	state := wire.TicketOpen
	ticket, err := askTicket(ctx, a.env.Broker, protocol.TicketRequest{Policy: ack.Policy, Key: ack.Key, Link: ack.Link})
	switch {
	case err != nil && acked:
		state = wire.TicketAcked // it is stored, and wins over whatever falls due meanwhile
	case err != nil:
	case ticket == nil || ack.Opening != 0 && ticket.Opening != ack.Opening:
		page.Heading, page.Note = "This link is out of date", "The ticket was resolved. If it has been opened again, use the link in its latest notice."
		return page
	default:
		state, page = ticket.State, ackPage{Policy: ticket.Policy, Key: ticket.Key, Summary: ticket.Summary, Level: ticket.Level}
	}
	switch state {
	case wire.TicketResolved:
		page.Heading, page.Note = "Resolved", "There is nothing left to acknowledge."
	case wire.TicketAcked:
		page.Heading, page.Note, page.Acknowledged = "Acknowledged", "The ticket has stopped escalating.", true
		if ticket != nil {
			describeAck(&page, ticket)
		}
	case wire.TicketPaused:
		page.Heading, page.Note = "Paused", "The ticket is waiting on others, and is not escalating."
	default:
		page.Heading, page.Note, page.Button = "Take this ticket?", "Acknowledging says that someone has it, and stops its reminders.", true
	}
	return page
}

func describeAck(page *ackPage, ticket *wire.Ticket) {
	if !ticket.BreachAt.IsZero() {
		page.Note = "Its reminders have stopped, but its clock runs on: it still has to be resolved in time."
	}
	for _, e := range ticket.History {
		if e.Event == string(wire.ActionAck) {
			page.By = e.By
		}
	}
}

func sendBadLink(c *call) error {
	return sendPage(c, http.StatusNotFound, ackPage{
		Heading: "This link does not work", Note: "It may have been cut short. Copy the whole link from the notice.",
	})
}

func sendPage(c *call, status int, page ackPage) error {
	var html bytes.Buffer
	if err := ackTemplate.Execute(&html, page); err != nil {
		return err
	}
	h := c.w.Header()
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'")
	h.Set("Referrer-Policy", "no-referrer") // the address is the credential
	h.Set("X-Robots-Tag", "noindex")
	c.send(status, "text/html; charset=utf-8", html.Bytes())
	return nil
}
