package document

import (
	"strconv"
)

func Child(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func Item(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }
