package slab

import (
	"math/rand/v2"
	"slices"
	"testing"
)

type node struct {
	link Link
	key  uint32
}

// The twin is a plain slice. Keys share their hashes, and crowd the end of the index, where a search wraps.
func TestSlabListAndIndexAgreeWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var (
		nodes Slab[node]
		list  List
		index Index
		twin  []ID
	)
	links := func(id ID) *Link { return &nodes.At(id).link }
	hash := func(key uint32) uint32 { return -(key % 300 << 22) - 1 }
	for step := range uint32(20_000) {
		i := random.IntN(len(twin) + 1)
		if growing := step/2000%2 == 0; i == len(twin) || growing && random.IntN(3) > 0 {
			id, n := nodes.New()
			if *n != (node{}) || slices.Contains(twin, id) {
				t.Fatalf("step %d: New gave %d, which holds %v", step, id, *n)
			}
			n.key = step
			list.Insert(links, id, append(slices.Clone(twin), 0)[i])
			index.Add(hash(step), uint32(id))
			twin = slices.Insert(twin, i, id)
		} else {
			list.Remove(links, twin[i])
			index.Remove(hash(nodes.At(twin[i]).key), uint32(twin[i]))
			nodes.Free(twin[i])
			twin = slices.Delete(twin, i, i+1)
		}
		if step%50 != 0 {
			continue
		}
		var forward, backward []ID
		for id := list.Front(); id != 0; id = list.Next(links, id) {
			forward = append(forward, id)
			key := nodes.At(id).key
			if found, _ := index.Find(hash(key), func(v uint32) bool { return nodes.At(ID(v)).key == key }); ID(found) != id {
				t.Fatalf("step %d: found %d for %d", step, found, id)
			}
		}
		for id := list.Back(links); id != 0; id = list.Prev(links, id) {
			backward = append(backward, id)
		}
		slices.Reverse(backward)
		if !slices.Equal(forward, twin) || !slices.Equal(backward, twin) || nodes.Len() != len(twin) {
			t.Fatalf("step %d: the list is %v, want %v", step, forward, twin)
		}
	}
}

func TestALargeIndexFindsEveryValueAsItGrowsAndEmpties(t *testing.T) {
	const n = 4 * splitAt
	var index Index
	hash := func(value uint32) uint32 { return value * 0x9e3779b1 }
	check := func(first uint32) {
		for value := range uint32(n) {
			if _, found := index.Find(hash(value), func(v uint32) bool { return v == value }); found != (value >= first) {
				t.Fatalf("with the values from %d on, found is %v for %d", first, found, value)
			}
		}
	}
	for value := range uint32(n) {
		index.Add(hash(value), value)
	}
	for value := range uint32(n) {
		if value%splitAt == 0 {
			check(value)
		}
		index.Remove(hash(value), value)
	}
	check(n)
	if index.split != nil {
		t.Error("an empty index keeps its tables")
	}
}

func TestDrawReachesEveryValueOfAShortList(t *testing.T) {
	var nodes Slab[node]
	var list List
	links := func(id ID) *Link { return &nodes.At(id).link }
	for range 5 {
		id, _ := nodes.New()
		list.PushBack(links, id)
	}
	drawn := map[ID]int{}
	for random := range uint32(100) {
		drawn[list.Draw(links, random)]++
	}
	for id := ID(1); id <= 5; id++ {
		if drawn[id] != 20 {
			t.Errorf("drawn: %v", drawn)
		}
	}
}
