package fleet

// Whatever a member leaves in Redis is one record:
//
//	format (1 byte) | salt (24 bytes) | AES-256-GCM of the value in gob, deflated and padded
//
// The record's place in Redis is authenticated with it, so that it cannot be copied to another. gob keeps key names as the
// bytes that they are, and skips fields that it does not know. So adding a field needs no new format; renaming one does.

import (
	"bytes"
	"compress/flate"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"sync"

	"seawall/conf"
	"seawall/internal/service/action"
)

const (
	format    = 1
	saltBytes = 24
	// stretching slows down whoever reads a record and tries tokens on it.
	stretching = 100_000
	// padding blurs what the size of a compressed record tells of the names in it.
	padding = 256
)

var errUnreadable = errors.New("the record is of another token or format")

// secret is what the members derive from their token.
type secret struct {
	key  []byte
	name string // tells fleets on one Redis apart
}

func newSecret(token conf.Secret) secret {
	derived := must(pbkdf2.Key(sha256.New, string(token), []byte("seawall fleet"), stretching, sha256.Size))
	return secret{key: derived, name: hex.EncodeToString(must(hkdf.Expand(sha256.New, derived, "name", 8)))}
}

// must is for calls that fail only on a size, where the size is a constant.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// cipher gives each record a key of its own. Under one key, a large fleet would use up GCM's random nonces in a year.
func (s secret) cipher(header []byte) cipher.AEAD {
	return must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(must(hkdf.Expand(sha256.New, s.key, string(header), 32))))))
}

// deflaters are kept, as each takes most of a megabyte.
var deflaters = sync.Pool{New: func() any { return must(flate.NewWriter(nil, flate.DefaultCompression)) }}

type record interface{ Summary | action.Action }

func seal[T record](s secret, place string, value *T) ([]byte, error) {
	var plain bytes.Buffer
	deflater, _ := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(deflater)
	deflater.Reset(&plain)
	if err := errors.Join(gob.NewEncoder(deflater).Encode(value), deflater.Close()); err != nil {
		return nil, err
	}
	plain.Write(make([]byte, padding-1-(plain.Len()-1)%padding))
	header := make([]byte, 1+saltBytes)
	header[0] = format
	_, _ = rand.Read(header[1:]) // it never fails
	return s.cipher(header).Seal(header, nil, plain.Bytes(), []byte(place)), nil
}

func open[T record](s secret, place string, sealed []byte) (value T, err error) {
	if len(sealed) <= 1+saltBytes || sealed[0] != format {
		return value, errUnreadable
	}
	plain, err := s.cipher(sealed[:1+saltBytes]).Open(nil, nil, sealed[1+saltBytes:], []byte(place))
	if err != nil || gob.NewDecoder(flate.NewReader(bytes.NewReader(plain))).Decode(&value) != nil {
		return value, errUnreadable
	}
	return value, nil
}
