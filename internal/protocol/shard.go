package protocol

import (
	"hash/crc32"
	"unsafe"
)

// Shard says which of n shards holds a route, or a ticket's key. It is part of the stored format.
func Shard(name string, n int) int { return shardOfHash(shardHash(name), n) }

// A CRC is linear, so names that differ in one digit would share its low bits: mix, and take the high ones.
func shardHash(name string) uint32 {
	return crc32.ChecksumIEEE(unsafe.Slice(unsafe.StringData(name), len(name))) * 0x9E3779B1
}

func shardOfHash(hash uint32, n int) int { return int(uint64(hash) * uint64(n) >> 32) }
