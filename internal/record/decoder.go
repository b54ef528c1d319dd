package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// ErrCorrupt is wrapped by every error about bytes that are not in the pack format.
var ErrCorrupt = errors.New("corrupt pack")

// Decoder reads what an [Encoder] wrote, and is safe on any bytes. After the first fault every
// read gives a zero value, so callers check Err once, at the end.
//
// Strings and bytes are slices of the input, which must never change. They keep all of it in
// memory, so clone what outlives the pack. The zero value is ready for Reset; do not copy a used one.
type Decoder struct {
	data []byte
	in   bytes.Reader
	mp   msgpack.Decoder
	err  error
}

// NewDecoder returns a decoder of data. Where speed matters, keep one and Reset it.
func NewDecoder(data []byte) *Decoder { return new(Decoder).Reset(data) }

// Reset starts over on data, and returns d.
func (d *Decoder) Reset(data []byte) *Decoder {
	d.data, d.err = data, nil
	d.in.Reset(data)
	d.mp.Reset(&d.in)
	return d
}

// Err is the first fault, if any.
func (d *Decoder) Err() error { return d.err }

// Fail records a fault that the caller found in a value.
func (d *Decoder) Fail(err error) {
	if d.err == nil {
		d.err = fmt.Errorf("%w: at byte %d of %d: %w", ErrCorrupt, len(d.data)-d.in.Len(), len(d.data), err)
		d.in.Reset(nil)
	}
}

// Rest returns the bytes not read yet; none after a fault.
func (d *Decoder) Rest() []byte { return d.data[len(d.data)-d.in.Len():] }

// Uint reads an unsigned number.
func (d *Decoder) Uint() uint64 {
	v, err := d.mp.DecodeUint64()
	if err != nil {
		d.Fail(err)
		return 0
	}
	return v
}

// Int reads a signed number.
func (d *Decoder) Int() int64 {
	v, err := d.mp.DecodeInt64()
	if err != nil {
		d.Fail(err)
		return 0
	}
	return v
}

// Count reads the length of a list. Each item takes a byte at least, so a length beyond the bytes
// left is a fault, and the caller may allocate by it.
func (d *Decoder) Count() int {
	n := d.Uint()
	if n > uint64(d.in.Len()) {
		d.Fail(fmt.Errorf("a list of %d items in %d bytes", n, d.in.Len()))
		return 0
	}
	return int(n)
}

// Bool reads a truth value.
func (d *Decoder) Bool() bool {
	v, err := d.mp.DecodeBool()
	if err != nil {
		d.Fail(err)
	}
	return v
}

// Bytes reads opaque bytes, without copying them.
func (d *Decoder) Bytes() []byte {
	n, err := d.mp.DecodeBytesLen()
	if err != nil {
		d.Fail(err)
		return nil
	}
	if n < 0 || n > d.in.Len() {
		d.Fail(fmt.Errorf("a value of %d bytes where %d are left", n, d.in.Len()))
		return nil
	}
	b := d.Rest()[:n:n]
	_, _ = d.in.Seek(int64(n), io.SeekCurrent) // within the bounds just checked
	return b
}

// Text reads a string, without copying it.
func (d *Decoder) Text() string {
	b := d.Bytes()
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// Time reads what [Encoder.Time] wrote.
func (d *Decoder) Time() time.Time { return FromNanos(d.Int()) }

// skip passes over the value of an optional field. It takes no list or map, which could nest without bound.
func (d *Decoder) skip() {
	switch code, _ := d.mp.PeekCode(); { // with nothing left, Int reports the fault
	case msgpcode.IsString(code), msgpcode.IsBin(code):
		d.Bytes()
	case code == msgpcode.True, code == msgpcode.False:
		d.Bool()
	default:
		d.Int()
	}
}
