package slab

// Link is a value's position in one [List]. The value holds it.
type Link struct{ next, prev ID }

// Links finds the link that a list uses in each of its values.
type Links func(ID) *Link

// List is a doubly linked list of values. Its methods return 0 for no value.
type List struct {
	front ID // whose prev is the back
	len   uint32
}

// Len is the number of values.
func (l *List) Len() int { return int(l.len) }

// Front returns the first value.
func (l *List) Front() ID { return l.front }

// Back returns the last value.
func (l *List) Back(at Links) ID {
	if l.front == 0 {
		return 0
	}
	return at(l.front).prev
}

// Next returns the value after id.
func (l *List) Next(at Links, id ID) ID {
	if next := at(id).next; next != l.front {
		return next
	}
	return 0
}

// Prev returns the value before id.
func (l *List) Prev(at Links, id ID) ID {
	if id == l.front {
		return 0
	}
	return at(id).prev
}

// PushBack adds id at the end.
func (l *List) PushBack(at Links, id ID) { l.Insert(at, id, 0) }

// Insert adds id ahead of before, or at the end if that is 0.
func (l *List) Insert(at Links, id, before ID) {
	l.len++
	if l.front == 0 {
		l.front, *at(id) = id, Link{id, id}
		return
	}
	next := before
	switch before {
	case 0:
		next = l.front
	case l.front:
		l.front = id
	}
	after := at(next)
	*at(id) = Link{next, after.prev}
	at(after.prev).next, after.prev = id, id
}

// Remove takes out a value that is in the list.
func (l *List) Remove(at Links, id ID) {
	link := *at(id)
	at(link.prev).next, at(link.next).prev = link.next, link.prev
	l.len--
	if l.len == 0 {
		l.front = 0
	} else if l.front == id {
		l.front = link.next
	}
}

// maxWalk bounds how far Draw goes from either end.
const maxWalk = 4096

// Draw returns the value that a random number picks: any of a short list, or one near an end of a long one.
func (l *List) Draw(at Links, random uint32) ID {
	id, steps := l.front, random/2%min(l.len, maxWalk)
	for range steps {
		if random%2 == 0 {
			id = at(id).next
		} else {
			id = at(id).prev
		}
	}
	return id
}
