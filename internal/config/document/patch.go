package document

import (
	"slices"
)

// MergePatch changes target, which may be nil, and returns the result.
func MergePatch(target, patch *Node) *Node {
	if patch.Shape != Mapping {
		return patch
	}
	if target == nil || target.Shape != Mapping {
		target = &Node{Shape: Mapping, Key: patch.Key}
	}
	index := make(map[string]int, len(target.Members))
	for i, m := range target.Members {
		index[m.Key] = i
	}
	removed := map[*Node]bool{}
	for _, change := range patch.Members {
		removed[change] = change.Shape == Empty
		if i, known := index[change.Key]; !known {
			index[change.Key] = len(target.Members)
			target.Members = append(target.Members, MergePatch(nil, change))
		} else {
			target.Members[i] = MergePatch(target.Members[i], change)
		}
	}
	target.Members = slices.DeleteFunc(target.Members, func(m *Node) bool { return removed[m] })
	return target
}
