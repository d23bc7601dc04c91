package request

import "fmt"

// State says who has a request. It always goes back to Queued before it goes anywhere else:
//
//	          ┌→ Sent, Split ──────┐
//	Queued ───┼→ Redirected, Held ─┼→ Queued → Done
//	          └→ Parked, Working ──┘
type State uint8

// The states.
const (
	Done       State = iota // it has its reply, or is in the pool
	Queued                  // its session is deciding what happens next
	Sent                    // a link has it
	Split                   // its parts are under way
	Redirected              // it is to be sent again, in its turn
	Held                    // it could not be sent, and waits for Redis
	Parked                  // it waits for another reader's refill
	Working                 // a goroutine has it
)

var stateNames = [...]string{"done", "queued", "sent", "split", "redirected", "held", "parked", "working"}

func (s State) String() string { return stateNames[s] }

// State returns who has the request.
func (r *Request) State() State { return r.state }

// Move is the only way to change a request's state. It panics on a move that the diagram does not have: requests are
// pooled, so going on could give one client the reply of another.
func (r *Request) Move(next State) {
	if r.state == Done || (r.state == Queued) == (next == Queued) {
		panic(fmt.Sprintf("a request that is %v cannot become %v", r.state, next))
	}
	r.state = next
}
