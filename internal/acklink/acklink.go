// Package acklink signs and verifies the links that people follow with no token: the one that acknowledges a
// ticket, and the one that gives a person's shifts. It does no I/O: the escalator makes ack links, ingest checks
// them, and all that they share is the deployment's key.
package acklink

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"hash"
	"hash/crc32"
	"strings"

	"github.com/sluice/sluice/pkg/wire"
)

// What precedes the token in a link's path.
const (
	Path         = "/ack/"
	CalendarPath = "/calendar/"
)

const (
	// macSize keeps a link short enough for a text message. A forger can only guess online, where 80 bits
	// are far out of reach.
	macSize                = 10
	ticketSize, personSize = 8, 4
	// The purposes keep these signatures apart from each other, and from any other made with the key.
	ackPurpose      = "sluice ack link 2\x00"
	calendarPurpose = "sluice calendar link\x00"
)

// Letters and digits only: chat and mail programs treat "_" as markup, and leave a trailing "-" out of a link.
var alphabet = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Claim is what an ack link allows: acknowledging one opening of one ticket, perhaps as one person.
type Claim struct {
	Ticket wire.TicketLink
	// Person is the [PersonID] of whoever was sent the link; 0 if it was sent to an address.
	Person uint32
}

// PersonID stands for a person's name in a link. It is 0 for the empty name.
func PersonID(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) }

// Signer makes links with the deployment's key. It is for one goroutine, which saves setting the key up for each.
type Signer struct {
	hmac hash.Hash
	buf  []byte
}

// NewSigner returns a signer with that key.
func NewSigner(secret []byte) *Signer { return &Signer{hmac: hmac.New(sha256.New, secret)} }

// mac is valid until the next call.
func (s *Signer) mac(purpose string, message []byte) []byte {
	s.buf = append(append(s.buf[:0], purpose...), message...)
	s.hmac.Reset()
	s.hmac.Write(s.buf)
	s.buf = s.hmac.Sum(s.buf[:0])
	return s.buf[:macSize]
}

// Sign returns the token for c, of 29 or 36 characters. It is the base 32 of
//
//	ticket (8 bytes) | person (4 bytes, unless 0) | HMAC-SHA256, cut to 10 bytes
func (s *Signer) Sign(c Claim) string {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, ticketSize+personSize+macSize), uint64(c.Ticket))
	if c.Person != 0 {
		b = binary.BigEndian.AppendUint32(b, c.Person)
	}
	return alphabet.EncodeToString(append(b, s.mac(ackPurpose, b)...))
}

// URL returns the link for c under base, the address at which people reach ingest.
func (s *Signer) URL(base string, c Claim) string {
	return strings.TrimRight(base, "/") + Path + s.Sign(c)
}

// Verify returns the claim of a token that Sign made with the same secret. An empty secret verifies nothing.
func Verify(secret []byte, token string) (c Claim, ok bool) {
	if len(secret) == 0 || len(token) > alphabet.EncodedLen(ticketSize+personSize+macSize) {
		return Claim{}, false
	}
	b, err := alphabet.DecodeString(token)
	if err != nil || len(b) < ticketSize+macSize {
		return Claim{}, false
	}
	c.Ticket = wire.TicketLink(binary.BigEndian.Uint64(b))
	if len(b) > ticketSize+macSize {
		c.Person = binary.BigEndian.Uint32(b[ticketSize:])
	}
	// Signing again also refuses other spellings of the same bytes.
	return c, hmac.Equal([]byte(NewSigner(secret).Sign(c)), []byte(token))
}

// CalendarURL returns the link to a person's shifts under base.
func CalendarURL(base string, secret []byte, person string) string {
	return strings.TrimRight(base, "/") + CalendarPath + person + "/" + calendarFile(secret, person)
}

// VerifyCalendar reports whether file is the last part of the link to that person's shifts.
func VerifyCalendar(secret []byte, person, file string) bool {
	return len(secret) > 0 && hmac.Equal([]byte(calendarFile(secret, person)), []byte(file))
}

func calendarFile(secret []byte, person string) string {
	return alphabet.EncodeToString(NewSigner(secret).mac(calendarPurpose, []byte(person))) + ".ics"
}
