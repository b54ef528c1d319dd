package buffers

import "testing"

func TestABufferIsEmptyAndLittleLargerThanWasAskedFor(t *testing.T) {
	for size := Smallest; size < 4<<20; size += size / 11 {
		// Whatever was put back, and of whatever size, must not come out for a size that it cannot hold.
		Put(make([]byte, size-1))
		buf := Get(size)
		if len(buf) != 0 || cap(buf) < size || cap(buf) > size+size/4 {
			t.Fatalf("for %d bytes: length %d, capacity %d", size, len(buf), cap(buf))
		}
		Put(append(buf, "used"...))
	}
}
