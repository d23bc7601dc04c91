package access

// Sessions end with their process. So a browser that has signed in with the token also gets a ticket, which it trades for
// a new session after a restart. The ticket is signed with the token, and is of no use to the process that gave it out.

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"seawall/conf"
)

func ticket(token conf.Secret, issuer, until int64) string {
	claim, mac := fmt.Sprintf("%d %d ", issuer, until), hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("seawall ticket " + claim))
	return claim + hex.EncodeToString(mac.Sum(nil))
}

// NewTicket returns one from the process that started at a time. It lasts as long as a session.
func NewTicket(token conf.Secret, started, now time.Time) string {
	return ticket(token, started.UnixNano(), now.Add(SessionLifetime).Unix())
}

// AcceptsTicket reports whether another process with the same token gave it out, and it still lasts.
func AcceptsTicket(offered string, token conf.Secret, started, now time.Time) bool {
	var issuer, until int64
	_, err := fmt.Sscan(offered, &issuer, &until)
	return err == nil && token != "" && issuer != started.UnixNano() && now.Unix() < until && hmac.Equal([]byte(offered), []byte(ticket(token, issuer, until)))
}
