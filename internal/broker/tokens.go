package broker

import (
	"crypto/subtle"
	"errors"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluice/sluice/pkg/wire"
)

// tokenAuth admits clients of the embedded server by the same two tokens as the HTTP API.
type tokenAuth struct {
	opts EmbedOptions
	// sender is made on first use: a server that starts with a second account gives the first no JetStream.
	sender func() (*server.User, error)
}

func (a *tokenAuth) Check(c server.ClientAuthentication) bool {
	given := []byte(c.GetOpts().Token)
	if a.opts.SendToken == "" || subtle.ConstantTimeCompare(given, []byte(a.opts.SendToken)) != 1 {
		return subtle.ConstantTimeCompare(given, []byte(a.opts.Token)) == 1
	}
	sender, err := a.sender()
	if err != nil {
		a.opts.Log.Error("cannot admit the send token to NATS", "error", err)
		return false
	}
	c.RegisterUser(sender)
	return true
}

// addSender returns the user of the send token, in an account of its own. Permissions alone would not confine
// it: it must be able to read any inbox, and NATS checks none on the subject that it names for a reply.
func addSender(s *server.Server, ns wire.Namespace) (*server.User, error) {
	account, err := s.RegisterAccount("SENDERS")
	if err != nil {
		return nil, err
	}
	sluice := s.GlobalAccount()
	subjects := []string{ns.Send("*"), ns.Topic(">"), ns.Ticket("*")}
	for _, subject := range subjects {
		err = errors.Join(err, sluice.AddServiceExport(subject, nil), account.AddServiceImport(sluice, subject, subject))
	}
	return &server.User{Username: "sender", Account: account, Permissions: &server.Permissions{
		Publish:   &server.SubjectPermission{Allow: subjects},
		Subscribe: &server.SubjectPermission{Allow: []string{"_INBOX.>"}},
	}}, err
}
