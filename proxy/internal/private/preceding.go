package private

// TakePreceding returns the request that was to precede the next command, if any, and leaves it to the caller. A command
// that goes to several nodes needs it on each.
func (s *Set) TakePreceding() (request []byte) {
	request, s.next = s.next, nil
	return request
}
