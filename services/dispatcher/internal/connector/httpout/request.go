package httpout

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout/http1"
)

// requestBuffer is a request being rendered. Its memory is used again, so it serves only until release.
type requestBuffer struct {
	http1.Request
	scratch []byte
}

// maxKeptBuffer is the most that a spare requestBuffer may hold on to.
const maxKeptBuffer = 1 << 20

var requestBuffers = sync.Pool{New: func() any { return new(requestBuffer) }}

func (b *requestBuffer) release() {
	if cap(b.Body)+cap(b.scratch) <= maxKeptBuffer {
		requestBuffers.Put(b)
	}
}

// sign adds the Standard Webhooks headers, with a signature for each key.
func (b *requestBuffer) sign(webhookID string, now time.Time, keys [][]byte) {
	b.Fields = http1.AppendField(b.Fields, "webhook-id", webhookID)
	b.Fields = append(strconv.AppendInt(append(b.Fields, "webhook-timestamp: "...), now.Unix(), 10), "\r\n"...)
	if len(keys) == 0 {
		return
	}
	b.scratch = append(append(b.scratch[:0], webhookID...), '.')
	b.scratch = append(strconv.AppendInt(b.scratch, now.Unix(), 10), '.')
	b.Fields = append(b.Fields, "webhook-signature:"...)
	for _, key := range keys {
		mac := hmac.New(sha256.New, key)
		mac.Write(b.scratch)
		mac.Write(b.Body)
		b.Fields = base64.StdEncoding.AppendEncode(append(b.Fields, " v1,"...), mac.Sum(nil))
	}
	b.Fields = append(b.Fields, "\r\n"...)
}
