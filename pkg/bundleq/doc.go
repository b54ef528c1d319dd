// Package bundleq gathers a stream of values into bundles by key, so that a rare key never waits for a busy
// one's bundle to fill. It uses only the standard library, reads no clock and takes no lock.
//
// Each key's bundle has its own size limits, and a countdown of flips, which its own values reset and all
// others lower. Numbering values from 1, a bundle that does not fill closes at
//
//	max(position of its last value, position of its first + 1) + flips
//
// or when the caller says that the input has run dry, or at a maximum age. By default a key's flips follow
// the length of its runs of adjacent values. Each value costs constant time, however many keys there are.
package bundleq
