// Package keyhash hashes a key once for every table that holds it. The seed is secret and new in each process,
// so that nobody can make two keys collide.
package keyhash

import "hash/maphash"

var seed = maphash.MakeSeed()

// Name hashes a key's name.
func Name(key []byte) uint64 { return maphash.Bytes(seed, key) }

// InDB turns a name's hash into that of the key in one database.
func InDB(name uint64, db int) uint64 { return name ^ uint64(db)*0x9e3779b97f4a7c15 }

// Field turns a key's hash into that of one of its fields.
func Field(key uint64, field []byte) uint64 {
	return key*0x9e3779b97f4a7c15 ^ maphash.Bytes(seed, field)
}
