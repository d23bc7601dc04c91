package apps

import (
	"slices"
	"strconv"
	"time"

	"seawall/internal/test/testenv"
)

// runtime is what an application runs on: a program in another language, or a replay in this process.
type runtime interface {
	// target is what the Makefile beside this file must have made.
	target() string
	// start readies the application for any number of cells, and returns the way to open it for one.
	start(t testenv.T, db *database) opener
}

// processes is how many an application runs as. Its callers take turns among them.
const processes = 2

// opener opens the application on a Redis, with no state from earlier cells, until t's cleanup.
type opener func(t testenv.T, with setup) []caller

// setup is all that an application is told. It cannot tell whether the port is Redis's or Seawall's.
type setup struct {
	callers  int
	topology topology
	port     int
	ttl      time.Duration
}

func (s setup) addr() string { return "127.0.0.1:" + strconv.Itoa(s.port) }

// caller is one thread or worker of an application. It serves one request at a time.
type caller interface {
	// get returns a product's name, or "" if the application says that there is no such product.
	get(id int) (string, error)
	evict(id int) error
	// visit reads a user's login from Redis, and renews it.
	visit(user int) error
}

// replay sends a library's commands from Go, where the library itself cannot be installed.
type replay func(t testenv.T, db *database, with setup) caller

func (replay) target() string { return "replay" }

func (open replay) start(_ testenv.T, db *database) opener {
	return func(t testenv.T, with setup) []caller {
		return slices.Repeat([]caller{open(t, db, with), open(t, db, with)}, with.callers)[:with.callers]
	}
}
