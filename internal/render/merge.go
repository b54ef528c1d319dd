package render

import "fmt"

// mergeBy makes one object of those in a list that have the same value in a field. It stands where the first
// of them stood, and has the fields of all, each with its last value. Items without the field stay as they are.
func mergeBy(a []value, _ int) (value, error) {
	if a[1].kind != array {
		return value{}, fmt.Errorf("needs a list, not %s", a[1].kind)
	}
	var groups [][]value
	groupOf := map[value]int{}
	a[1].each(func(_, item value) bool {
		var key value
		if item.kind == object {
			key, _ = index([]value{item, a[0]}, 0)
		}
		i, seen := groupOf[key]
		if !seen || key.kind <= null {
			i, groupOf[key] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], item)
		return true
	})
	out := []byte{'['}
	for i, group := range groups {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendMerged(out, group)
	}
	return value{kind: array, text: string(append(out, ']'))}, nil
}

func appendMerged(out []byte, objects []value) []byte {
	if len(objects) == 1 {
		return objects[0].appendJSON(out)
	}
	var names []value
	latest := map[value]value{}
	for _, o := range objects {
		o.each(func(name, member value) bool {
			if _, seen := latest[name]; !seen {
				names = append(names, name)
			}
			latest[name] = member
			return true
		})
	}
	out = append(out, '{')
	for i, name := range names {
		if i > 0 {
			out = append(out, ',')
		}
		out = latest[name].appendJSON(append(name.appendJSON(out), ':'))
	}
	return append(out, '}')
}
