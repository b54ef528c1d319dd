package acklink

import (
	"path"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

var (
	secret = []byte("0123456789abcdef0123456789abcdef")
	usual  = Claim{Ticket: protocol.NewTicketLink(strings.Repeat("k", 255), 7), Person: PersonID("ann")}
)

func TestALinkVerifiesAndIsShort(t *testing.T) {
	for claim, length := range map[Claim]int{usual: 36, {Ticket: usual.Ticket}: 29} {
		token, _ := strings.CutPrefix(NewSigner(secret).URL("https://sluice.example/", claim), "https://sluice.example/ack/")
		if got, ok := Verify(secret, token); !ok || got != claim || len(token) != length {
			t.Errorf("%q gives %+v, %v", token, got, ok)
		}
	}
}

func TestADamagedTokenIsRefused(t *testing.T) {
	token := NewSigner(secret).Sign(usual)
	bad := []string{token + "a", token + "\n", NewSigner([]byte("another deployment")).Sign(usual), strings.Repeat("a", 1<<20)}
	for i := range token {
		bad = append(bad, token[:i])
		for _, c := range "ab7" {
			if byte(c) != token[i] {
				bad = append(bad, token[:i]+string(c)+token[i+1:])
			}
		}
	}
	for _, b := range bad {
		if _, ok := Verify(secret, b); ok {
			t.Errorf("%.80q verified", b)
		}
	}
	if _, ok := Verify(nil, NewSigner(nil).Sign(usual)); ok {
		t.Error("a token verified without a secret")
	}
}

func TestACalendarLinkIsOnePersons(t *testing.T) {
	file := path.Base(CalendarURL("https://sluice.example", secret, "ann"))
	if !VerifyCalendar(secret, "ann", file) || VerifyCalendar(secret, "bo", file) || VerifyCalendar([]byte("another"), "ann", file) {
		t.Errorf("%s is not ann's alone", file)
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(NewSigner(secret).Sign(usual), uint64(1), uint32(0))
	f.Fuzz(func(t *testing.T, token string, ticket uint64, person uint32) {
		if c, ok := Verify(secret, token); ok && NewSigner(secret).Sign(c) != token {
			t.Errorf("%q verified as %+v, whose token is another", token, c)
		}
		want := Claim{wire.TicketLink(ticket), person}
		if got, ok := Verify(secret, NewSigner(secret).Sign(want)); !ok || got != want {
			t.Errorf("Verify(Sign(%+v)) = %+v, %v", want, got, ok)
		}
	})
}
