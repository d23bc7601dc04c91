package access

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"strings"
	"time"

	"seawall/conf"
	"seawall/internal/clock"
	"seawall/internal/control"
)

// SessionLifetime is a long shift. It also bounds how old a verdict may be and still stand during an outage.
const SessionLifetime = 12 * time.Hour

// Sessions lets a browser stay signed in without holding a password. A session is the login itself, sealed with a key
// that only this process has. So nothing is stored, and a session ends with the password or the token inside it.
type Sessions struct {
	cipher cipher.AEAD
	clock  clock.Clock
}

// NewSessions makes a new key.
func NewSessions(clk clock.Clock) *Sessions {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	// Neither of these can fail with a key of this size.
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return &Sessions{cipher: aead, clock: clk}
}

// Seal returns a session for a login. As in Basic authentication, the user's name holds no colon.
func (s *Sessions) Seal(login control.Login) string {
	plain := binary.BigEndian.AppendUint64(nil, uint64(s.clock.Now()))
	plain = append(plain, login.User+":"+string(login.Password)...)
	return base64.RawURLEncoding.EncodeToString(s.cipher.Seal(nil, nil, plain, nil))
}

// Open returns the login of a session that this process sealed, unless it is too old.
func (s *Sessions) Open(session string) (control.Login, bool) {
	sealed, err := base64.RawURLEncoding.DecodeString(session)
	if err != nil {
		return control.Login{}, false
	}
	plain, err := s.cipher.Open(nil, nil, sealed, nil)
	if err != nil || s.clock.Now().Sub(clock.Time(binary.BigEndian.Uint64(plain))) > SessionLifetime {
		return control.Login{}, false
	}
	user, password, _ := strings.Cut(string(plain[8:]), ":")
	return control.Login{User: user, Password: conf.Secret(password)}, true
}
