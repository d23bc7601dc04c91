package bigkey

import (
	"fmt"

	"seawall/internal/base/status"
)

const (
	// blobSize takes about 8 ms to send on a gigabit link, and every reply behind it on the connection waits.
	blobSize = 1 << 20
	// partSize is a number of elements that Redis reads or frees in well under a millisecond.
	partSize = 1000
)

// Advice says what to do about a big key, in a sentence or two. It is empty for a type that has no known size.
func Advice(key status.BigKey) string {
	kind, known := ParseKind(key.Type)
	if !known {
		return ""
	}
	parts := max(2, (key.Elements+partSize-1)/partSize, (key.Bytes+blobSize-1)/blobSize)
	switch kind {
	case Hash:
		return fmt.Sprintf("Read it with HMGET or HSCAN, not HGETALL. Split it into about %d hashes by a hash of the field.", parts)
	case List:
		return "Cap it with LTRIM and read short ranges. If it is a queue, its consumers are behind."
	case Set:
		return fmt.Sprintf("Read it with SISMEMBER or SSCAN, not SMEMBERS. Split it into about %d sets by a hash of the member.", parts)
	case ZSet:
		return "Trim it with ZREMRANGEBYRANK or ZREMRANGEBYSCORE, or split it by period. Read short ranges."
	case Stream:
		return "Cap it with XADD MAXLEN ~ or XTRIM, and read with COUNT."
	case String:
	}
	if key.Bytes >= blobSize {
		return "Move it to a file or object store and cache its address, or split it: each read delays the replies behind it."
	}
	return "Compress it, or cache only the fields that are read."
}
