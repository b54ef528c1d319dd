package event

import (
	"encoding/base32"
	"encoding/binary"
	"strings"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
)

// A webhook id is one of these, and then bytes in idEncoding.
const messagePrefix, bundlePrefix = "msg_", "bdl_"

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// WebhookID names a request by its first message, and by the number of its bundle unless that is 0. It is the same for every
// owner, even one that reads a message again because its admission was never committed. When the message was accepted is part
// of it, so that an id which was forgotten and used again does not look like a repeat to the receiver.
func WebhookID(first Key, accepted delayq.Instant, bundle uint64) string {
	name := binary.BigEndian.AppendUint64(append(make([]byte, 0, 32), first[:12]...), uint64(accepted))
	if bundle == 0 {
		return formatID(messagePrefix, name)
	}
	return formatID(bundlePrefix, binary.AppendUvarint(name, bundle))
}

func formatID(prefix string, name []byte) string {
	return string(idEncoding.AppendEncode(append(make([]byte, 0, 64), prefix...), name))
}

// messageNameSize is that of the bytes in a single message's id. Each of their 32 letters stands for whole bits, so none is lost.
const messageNameSize = 20

// webhookIDFields takes two tags, from first on. A single message's id is stored as its bytes, as it is much of its report.
func webhookIDFields(c record.Codec, first uint8, id *string) {
	var name [messageNameSize]byte
	letters, single := strings.CutPrefix(*id, messagePrefix)
	single = single && len(letters) == idEncoding.EncodedLen(messageNameSize)
	if single {
		n, err := idEncoding.Decode(name[:], []byte(letters))
		single = err == nil && n == messageNameSize
	}
	if !single {
		c.OptionalText(first, id)
	}
	if c.Optional(first+1, single) {
		c.Array(name[:])
		if !single {
			*id = formatID(messagePrefix, name[:])
		}
	}
}
