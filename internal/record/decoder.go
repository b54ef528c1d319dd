package record

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/tinylib/msgp/msgp"
)

// ErrCorrupt is wrapped by every error about bytes that are not in the pack format.
var ErrCorrupt = errors.New("corrupt pack")

// Decoder reads what an [Encoder] wrote, and is safe on any bytes. After the first fault every
// read gives a zero value, so callers check Err once, at the end.
//
// Strings and bytes are slices of the input, which must never change. They keep all of it in
// memory, so clone what outlives the pack. The zero value is ready for Reset.
type Decoder struct {
	data []byte
	read int
	err  error
}

// NewDecoder returns a decoder of data. Where speed matters, keep one and Reset it.
func NewDecoder(data []byte) *Decoder { return &Decoder{data: data} }

// Reset starts over on data, and returns d.
func (d *Decoder) Reset(data []byte) *Decoder {
	*d = Decoder{data: data}
	return d
}

// Err is the first fault, if any.
func (d *Decoder) Err() error { return d.err }

// Fail records a fault that the caller found in a value.
func (d *Decoder) Fail(err error) {
	if d.err == nil {
		d.err = fmt.Errorf("%w: at byte %d of %d: %w", ErrCorrupt, d.read, len(d.data), err)
		d.read = len(d.data)
	}
}

// Rest returns the bytes not read yet; none after a fault.
func (d *Decoder) Rest() []byte { return d.data[d.read:] }

// passed moves on to rest, which follows a value that has been read, and reports whether that went well.
func (d *Decoder) passed(rest []byte, err error) bool {
	if err != nil {
		d.Fail(err)
		return false
	}
	d.read = len(d.data) - len(rest)
	return true
}

// Uint reads a number as unsigned.
func (d *Decoder) Uint() uint64 { return uint64(d.Int()) }

// Int reads a number. One past the range wraps round, so any 64 bits come back as they were written.
func (d *Decoder) Int() int64 {
	if d.read < len(d.data) && d.data[d.read] == codeUint64 {
		if v, rest, err := msgp.ReadUint64Bytes(d.Rest()); d.passed(rest, err) {
			return int64(v)
		}
	} else if v, rest, err := msgp.ReadInt64Bytes(d.Rest()); d.passed(rest, err) {
		return v
	}
	return 0
}

// Count reads the length of a list. Each item takes a byte at least, so a length beyond the bytes
// left is a fault, and the caller may allocate by it.
func (d *Decoder) Count() int {
	n := d.Uint()
	if left := len(d.Rest()); n > uint64(left) {
		d.Fail(fmt.Errorf("a list of %d items in %d bytes", n, left))
		return 0
	}
	return int(n)
}

// Bool reads a truth value.
func (d *Decoder) Bool() bool {
	v, rest, err := msgp.ReadBoolBytes(d.Rest())
	return d.passed(rest, err) && v
}

// Bytes reads opaque bytes, without copying them.
func (d *Decoder) Bytes() []byte {
	if v, rest, err := msgp.ReadBytesZC(d.Rest()); d.passed(rest, err) {
		return v[:len(v):len(v)]
	}
	return nil
}

// Text reads a string, without copying it.
func (d *Decoder) Text() string {
	if v, rest, err := msgp.ReadStringZC(d.Rest()); d.passed(rest, err) {
		return unsafe.String(unsafe.SliceData(v), len(v))
	}
	return ""
}

// Time reads what [Encoder.Time] wrote.
func (d *Decoder) Time() time.Time { return FromNanos(d.Int()) }

// skip passes over the value of an optional field. It takes no list or map, which could nest without bound.
func (d *Decoder) skip() {
	switch msgp.NextType(d.Rest()) {
	case msgp.StrType:
		d.Text()
	case msgp.BinType:
		d.Bytes()
	case msgp.BoolType:
		d.Bool()
	default:
		d.Int()
	}
}
