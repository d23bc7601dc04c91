package auth

import (
	"context"
	"errors"

	"seawall/internal/backend/breaker"
	"seawall/internal/backend/link"
	"seawall/internal/base/resp"
)

// OwnLogin is what came of signing in with the backend URL's credentials.
type OwnLogin struct {
	NeedsPassword bool   // a client without credentials is refused
	Problem       string // Redis's refusal of the credentials, or of their absence
	Refused       bool   // the URL has credentials, and Redis did not take them
}

// Own is the credentials of Seawall's own work. The password is not among them: each connection signs in with the one
// that is current.
var Own = Credentials{Own: true}

// Open connects for Seawall's own work. Credentials that Redis refuses are no error: clients bring their own.
func Open(ctx context.Context, d *link.Dialer, addr string) (*link.Wire, OwnLogin, error) {
	w, err := d.Dial(ctx, addr)
	if err != nil {
		return nil, OwnLogin{}, err
	}
	login, err := signIn(ctx, d, w)
	if err != nil {
		_ = w.Close()
		return nil, OwnLogin{}, err
	}
	if hasCertificate(d) && !login.NeedsPassword { // the certificate may have been one
		reply, err := PingAsStranger(ctx, d, addr)
		login.NeedsPassword = err != nil || resp.IsError(reply)
	}
	return w, login, nil
}

func signIn(ctx context.Context, d *link.Dialer, w *link.Wire) (login OwnLogin, _ error) {
	reply, err := link.First(w.Exchange(ctx, ping))
	if err != nil {
		return login, err
	}
	if err := Unready(reply); err != nil {
		return login, err
	}
	login.NeedsPassword = resp.HasPrefix(reply, "-NOAUTH")
	if login.NeedsPassword {
		login.Problem = "Redis needs a password, and the backend URL has none"
	}
	for i, form := range forms(d.Settings.Username, string(d.Settings.CurrentPassword())) {
		replies, err := w.Exchange(ctx, []byte(form.Command), ping)
		if err != nil {
			return login, err
		}
		if err := Unready(replies[1]); err != nil { // NOAUTH hid it
			return login, err
		}
		login.Refused = resp.IsError(replies[0])
		if !login.Refused {
			login.Problem = ""
			break
		}
		if i == 0 {
			login.Problem = resp.WithoutArguments(errors.New(string(resp.Text(replies[0])))).Error()
		}
	}
	return login, nil
}

// assumeOwn refuses a connection on which no work could be done, so that the next one tries the password again.
func assumeOwn(ctx context.Context, d *link.Dialer, w *link.Wire) error {
	login, err := signIn(ctx, d, w)
	if err == nil && login.NeedsPassword && login.Problem != "" {
		return &link.Refusal{Reply: resp.Error("NOAUTH Seawall could not sign in: " + login.Problem)}
	}
	return err
}

// forms lists the ways to send the credentials. Huawei DCS takes an account as one argument.
func forms(user, password string) (all []Credentials) {
	if user != "" {
		all = append(all, FromArguments(user, password), FromArguments(user+":"+password))
	}
	if password != "" && (user == "" || user == "default") {
		all = append(all, FromArguments(password))
	}
	return all
}

// Unready returns why a server takes no commands now, if the reply says so.
func Unready(reply []byte) error {
	switch {
	case resp.HasPrefix(reply, "-LOADING"):
		return breaker.ErrLoading
	case link.IsPassing(reply) || resp.HasPrefix(reply, "-DENIED"):
		return &link.Refusal{Reply: reply}
	}
	return nil
}
