package ladder

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// appendJSON appends a value as one line of JSON. HTML is not escaped, as that would let data grow sixfold.
func appendJSON[V string | json.RawMessage | *wire.ChangeEvent](b []byte, value V) []byte {
	buf := bytes.NewBuffer(b)
	enc := json.NewEncoder(buf)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(value) // cannot fail: data was checked as its command was read, and times are Unix nanoseconds
	return buf.Bytes()[:buf.Len()-1]
}

// AppendEvent appends a due event as one line of JSON, with its data as it came if that is one line. A level
// writes its event up to three times, which through encoding/json is a tenth of the CPU in a wave of tickets.
func AppendEvent(b []byte, e *wire.DueEvent) []byte {
	b = slices.Grow(b, 256+len(e.Key)+len(e.Summary)+len(e.Data)+len(e.Text)+len(e.AckURL))
	b = appendText(b, `{"id":`, e.ID)
	b = strconv.AppendUint(append(b, `,"seq":`...), e.Seq, 10)
	b = appendText(appendText(appendText(b, `,"policy":`, e.Policy), `,"key":`, e.Key), `,"level":`, e.Level)
	b = strconv.AppendInt(append(b, `,"priority":`...), int64(e.Priority), 10)
	if e.Breach {
		b = append(b, `,"breach":true`...)
	}
	b = append(b, `,"skipped":[`...)
	for i, name := range e.Skipped {
		b = appendText(b, ","[:min(i, 1)], name)
	}
	b = appendTime(appendTime(appendTime(b, `],"opened_at":`, e.OpenedAt), `,"due_at":`, e.DueAt), `,"at":`, e.At)
	b = append(appendText(b, `,"summary":`, e.Summary), `,"data":`...)
	if len(e.Data) == 0 || bytes.IndexByte(e.Data, '\n') >= 0 || bytes.IndexByte(e.Data, '\r') >= 0 {
		b = appendJSON(b, e.Data)
	} else {
		b = append(b, e.Data...)
	}
	b = appendText(appendText(b, `,"text":`, e.Text), `,"ack_url":`, e.AckURL)
	for _, optional := range [...][2]string{{`,"follow_up":`, string(e.FollowUp)}, {`,"by":`, e.By}, {`,"person":`, e.Person}} {
		if optional[1] != "" {
			b = appendText(b, optional[0], optional[1])
		}
	}
	return append(b, '}')
}

func appendText(b []byte, before, text string) []byte {
	b = append(b, before...)
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return appendJSON(b, text)
		}
	}
	return append(append(append(b, '"'), text...), '"')
}

func appendTime(b []byte, before string, t time.Time) []byte {
	return append(t.AppendFormat(append(append(b, before...), '"'), time.RFC3339Nano), '"')
}
