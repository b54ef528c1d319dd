package format1

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
)

const (
	// linkMACSize keeps a link short enough for a text message. A forger can only
	// guess online, where 96 bits are far out of reach.
	linkMACSize = 12
	// maxLinkToken is above the token of the longest policy name and key.
	maxLinkToken = 2048
	// linkPurpose keeps these signatures apart from any other made with the key.
	linkPurpose = "sluice ack link 1\x00"
)

// Letters and digits only: chat and mail programs treat "_" as markup, and
// leave a trailing "-" out of a link.
var linkAlphabet = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// AckLink is what one of the long links, which people may still hold, allows: acknowledging one opening of one ticket.
type AckLink struct {
	Policy  string
	Key     string
	Opening uint64
}

// SignAckLink returns the token for c, which is the base 32 of
//
//	opening (uvarint) | policy length (uvarint) | policy | key | HMAC-SHA256, cut to 12 bytes
func SignAckLink(secret []byte, c AckLink) string {
	b := make([]byte, 0, 2*binary.MaxVarintLen64+len(c.Policy)+len(c.Key)+linkMACSize)
	b = binary.AppendUvarint(b, c.Opening)
	b = binary.AppendUvarint(b, uint64(len(c.Policy)))
	b = append(append(b, c.Policy...), c.Key...)
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(linkPurpose))
	mac.Write(b)
	return linkAlphabet.EncodeToString(append(b, mac.Sum(nil)[:linkMACSize]...))
}

// VerifyAckLink returns the claim of a token that SignAckLink made with the same secret.
// An empty secret verifies nothing.
func VerifyAckLink(secret []byte, token string) (AckLink, bool) {
	if len(secret) == 0 || len(token) > maxLinkToken {
		return AckLink{}, false
	}
	c, ok := parseAckLink(token)
	// Signing again also refuses other spellings of the same bytes.
	if !ok || !hmac.Equal([]byte(SignAckLink(secret, c)), []byte(token)) {
		return AckLink{}, false
	}
	return c, true
}

func parseAckLink(token string) (AckLink, bool) {
	b, err := linkAlphabet.DecodeString(token)
	if err != nil || len(b) < linkMACSize {
		return AckLink{}, false
	}
	b = b[:len(b)-linkMACSize]
	opening, n := binary.Uvarint(b)
	if n <= 0 {
		return AckLink{}, false
	}
	b = b[n:]
	size, n := binary.Uvarint(b)
	if n <= 0 || size > uint64(len(b)-n) {
		return AckLink{}, false
	}
	b = b[n:]
	return AckLink{Policy: string(b[:size]), Key: string(b[size:]), Opening: opening}, true
}
