package policy

import (
	"seawall/internal/command"
	"seawall/internal/status"
	"seawall/policy/expiry"
)

// expiryTable tells the forecast what a Write shows of a TTL.
type expiryTable struct{ expiry.Forecast }

func (t *expiryTable) record(hash uint64, w *Write) {
	switch key := (expiry.Key{Hash: hash}); {
	case !w.Changed:
	case w.Store.TTL > 0:
		t.Set(key, w.Store.TTL, w.Now)
	case w.Store.ValueArg != 0 || w.Spec.Has(command.Remove):
		t.Clear(key)
	}
}

// Expiries lists the seconds ahead in which keys expire.
func (e *Engine) Expiries() []status.Expiry { return e.expiries.Seconds(e.Clock.Now()) }
