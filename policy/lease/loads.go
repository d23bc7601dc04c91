package lease

import "seawall/internal/status"

// CountLoad adds a database load to the total, and to the application of the connection, which may be nil.
func (c *Conn) CountLoad(total *status.Counter, unit uint64) {
	var app *App
	if c != nil {
		app = c.app.Load()
	}
	app.countLoads(total, unit, 1)
}

func (a *App) countLoads(total *status.Counter, unit, n uint64) {
	total.Add(unit, n)
	if a != nil {
		a.loads.Add(n)
	}
}

// TakeLoads returns the database loads since the last call, by the name of their application.
func (a *Apps) TakeLoads() map[string]uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	loads := map[string]uint64{}
	for name, app := range a.byName {
		if app.loads.Load() > 0 {
			loads[name] = app.loads.Swap(0)
		}
	}
	return loads
}
