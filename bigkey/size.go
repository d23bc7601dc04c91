// Package bigkey finds the keys that are large enough to stall Redis, and keeps their removal from doing so.
package bigkey

import (
	"cmp"
	"slices"

	"seawall/conf"
	"seawall/internal/base/status"
)

// Kind is the type of a key's value.
type Kind uint8

// The kinds that have a size.
const (
	String Kind = iota
	Hash
	List
	Set
	ZSet
	Stream
)

var kindNames = [...]string{String: "string", Hash: "hash", List: "list", Set: "set", ZSet: "zset", Stream: "stream"}

// String returns the kind's name as the TYPE command gives it.
func (k Kind) String() string { return kindNames[k] }

// ParseKind reads a reply to TYPE. It reports false for a missing key and for a module's type.
func ParseKind(name string) (Kind, bool) {
	for kind, known := range kindNames {
		if name == known {
			return Kind(kind), true
		}
	}
	return 0, false
}

const (
	// bulkyCollection is the size from which a collection of few elements is big: see blobSize.
	bulkyCollection = blobSize
	// elementBytes stands in for the size of an element, in ranking a collection whose bytes are not known.
	elementBytes = 16
)

// CollectionSize returns the bytes over which a collection is big, however few its elements.
func CollectionSize(limits conf.BigKeys) int64 { return max(limits.StringSize, bulkyCollection) }

// excess is a size as a multiple of its limit. Over 1 is big.
func excess(kind Kind, bytes, elements int64, limits *conf.BigKeys) float64 {
	if kind == String {
		return float64(bytes) / float64(max(limits.StringSize, 1))
	}
	return max(float64(elements)/float64(max(limits.Elements, 1)), float64(bytes)/float64(CollectionSize(*limits)))
}

// Excess returns a key's size as a multiple of the limit for its type. A key is big when that is over 1.
func Excess(key status.BigKey, limits conf.BigKeys) float64 {
	kind, _ := ParseKind(key.Type)
	return excess(kind, key.Bytes, key.Elements, &limits)
}

// bulk puts strings and collections on one scale.
func bulk(bytes, elements int64) int64 { return cmp.Or(bytes, elements*elementBytes) }

// SortWorstFirst orders keys by their bytes.
func SortWorstFirst(keys []status.BigKey, limits conf.BigKeys) {
	slices.SortFunc(keys, func(a, b status.BigKey) int {
		if order := cmp.Compare(bulk(b.Bytes, b.Elements), bulk(a.Bytes, a.Elements)); order != 0 {
			return order
		}
		return cmp.Or(
			cmp.Compare(Excess(b, limits), Excess(a, limits)),
			cmp.Compare(a.Key, b.Key),
			cmp.Compare(a.DB, b.DB),
			cmp.Compare(a.Node, b.Node),
		)
	})
}
