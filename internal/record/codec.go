package record

import (
	"errors"
	"time"
)

// Codec writes a record's fields or reads them, so that one function states a layout for both:
//
//	func (n *Note) fields(c record.Codec) {
//		c.Text(&n.Route)
//		if c.Optional(1, n.Tag != "") {
//			c.Text(&n.Tag)
//		}
//	}
//
// The required fields come first, and never change. Each optional field is a tag and then one number, truth
// value, text or run of bytes. Tags start at 1, are written in rising order, and are never used again. A reader
// passes over the tags that it does not know, so a record grows by gaining a tag.
//
// Reading leaves an absent field as it is, so read into a zero value.
type Codec struct {
	e *Encoder
	d *Decoder
}

// Writing returns a codec that appends fields to e.
func Writing(e *Encoder) Codec { return Codec{e: e} }

// Reading returns a codec that takes fields from d, whose Err then says whether they made sense.
func Reading(d *Decoder) Codec { return Codec{d: d} }

type integer interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Number is a field of any integer type.
func Number[T integer](c Codec, v *T) {
	if c.e != nil {
		c.e.Int(int64(*v))
	} else {
		*v = T(c.d.Int())
	}
}

// OptionalNumber is an optional field that is left out when it is 0.
func OptionalNumber[T integer](c Codec, tag uint8, v *T) {
	if c.Optional(tag, *v != 0) {
		Number(c, v)
	}
}

// Text is a string. One that was read is a slice of the pack.
func (c Codec) Text(v *string) {
	if c.e != nil {
		c.e.Text(*v)
	} else {
		*v = c.d.Text()
	}
}

// OptionalText is an optional field that is left out when it is empty.
func (c Codec) OptionalText(tag uint8, v *string) {
	if c.Optional(tag, *v != "") {
		c.Text(v)
	}
}

// Bytes is a run of opaque bytes. One that was read is a slice of the pack.
func (c Codec) Bytes(v *[]byte) {
	if c.e != nil {
		c.e.Bytes(*v)
	} else {
		*v = c.d.Bytes()
	}
}

// Array is a run of exactly len(v) bytes, which reading copies into v.
func (c Codec) Array(v []byte) {
	if c.e != nil {
		c.e.Bytes(v)
		return
	}
	b := c.d.Bytes()
	c.Check(len(b) == len(v), "a value has the wrong length")
	copy(v, b)
}

// Bool is a truth value.
func (c Codec) Bool(v *bool) {
	if c.e != nil {
		c.e.Bool(*v)
	} else {
		*v = c.d.Bool()
	}
}

// OptionalBool is an optional field that is left out when it is false.
func (c Codec) OptionalBool(tag uint8, v *bool) {
	if c.Optional(tag, *v) {
		c.Bool(v)
	}
}

// Time is a time, to the nanosecond. It is read in UTC.
func (c Codec) Time(v *time.Time) {
	if c.e != nil {
		c.e.Time(*v)
	} else {
		*v = c.d.Time()
	}
}

// OptionalTime is an optional field that is left out when it is the zero time.
func (c Codec) OptionalTime(tag uint8, v *time.Time) {
	if c.Optional(tag, !v.IsZero()) {
		c.Time(v)
	}
}

// List is a count and then that many items. Reading appends them to (*items)[:0].
// An item that has optional fields must finish with [Codec.End].
func List[T any](c Codec, items *[]T, fields func(*T, Codec)) {
	if c.e != nil {
		c.e.Count(len(*items))
		for i := range *items {
			fields(&(*items)[i], c)
		}
		return
	}
	*items = (*items)[:0]
	for n := c.d.Count(); n > 0 && c.d.Err() == nil; n-- {
		var zero T
		*items = append(*items, zero)
		fields(&(*items)[len(*items)-1], c)
	}
}

// Optional reports whether the field with this tag, from 1 to 127, is there. If so the caller goes on to it.
// present says so for writing, and is ignored in reading.
func (c Codec) Optional(tag uint8, present bool) bool {
	if c.d != nil {
		return c.d.reachTag(tag)
	}
	if present {
		c.e.buf = append(c.e.buf, tag) // msgpack writes a small number as that one byte
	}
	return present
}

// reachTag reads up to the value with that tag, and reports whether there is one.
func (d *Decoder) reachTag(tag uint8) bool {
	for d.read < len(d.data) && d.data[d.read] != endTag && d.data[d.read] <= tag {
		d.read++
		if d.data[d.read-1] == tag {
			return true
		}
		d.skip()
	}
	return false
}

// endTag follows the optional fields of an item in a list. The end of a record needs none.
const endTag = 0

// End finishes the optional fields of an item in a list.
func (c Codec) End() {
	if c.e != nil {
		c.e.Uint(endTag)
		return
	}
	for c.d.Uint() != endTag {
		c.d.skip()
	}
}

// Check makes reading fail, for that reason, unless ok.
func (c Codec) Check(ok bool, reason string) {
	if !ok && c.d != nil {
		c.d.Fail(errors.New(reason))
	}
}
