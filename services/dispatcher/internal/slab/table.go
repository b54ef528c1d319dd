package slab

// table is open addressing with linear probing.
type table struct {
	slots []slot
	used  int
}

type slot struct {
	hash  uint32 // odd in a slot that is in use
	value uint32
}

const minSlots = 4

// start is where the search for a hash begins. It rises with the hash, so resizing reads and writes in order.
func (t *table) start(hash uint32) int { return int(uint64(hash) * uint64(len(t.slots)) >> 32) }

func (t *table) after(i int) int {
	i++
	if i == len(t.slots) {
		return 0
	}
	return i
}

func (t *table) distance(from, to int) int {
	if to < from {
		to += len(t.slots)
	}
	return to - from
}

func (t *table) find(hash uint32, is func(value uint32) bool) (uint32, bool) {
	if t.used == 0 {
		return 0, false
	}
	hash |= 1
	for i := t.start(hash); t.slots[i].hash != 0; i = t.after(i) {
		if s := t.slots[i]; s.hash == hash && is(s.value) {
			return s.value, true
		}
	}
	return 0, false
}

func (t *table) add(hash, value uint32) {
	t.used++
	if 4*t.used > 3*len(t.slots) {
		t.resize()
	}
	t.put(slot{hash | 1, value})
}

func (t *table) remove(hash, value uint32) {
	gone := slot{hash | 1, value}
	hole := t.start(gone.hash)
	for t.slots[hole] != gone {
		hole = t.after(hole)
	}
	// Those that follow move up, unless that would put one ahead of where its search begins.
	for i := t.after(hole); t.slots[i].hash != 0; i = t.after(i) {
		if t.distance(t.start(t.slots[i].hash), i) >= t.distance(hole, i) {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = slot{}
	t.used--
	if 16*t.used < len(t.slots) && len(t.slots) > 16*minSlots {
		t.resize()
	}
}

func (t *table) put(s slot) {
	i := t.start(s.hash)
	for t.slots[i].hash != 0 {
		i = t.after(i)
	}
	t.slots[i] = s
}

func (t *table) resize() {
	old := t.slots
	t.slots = make([]slot, max(2*t.used, minSlots))
	for _, s := range old {
		if s.hash != 0 {
			t.put(s)
		}
	}
}
