package resp

// Peek returns the name of the request that begins buf, the argument after it if there is one, and what follows the
// request. It is for hints, and checks little: for an unusual or incomplete request it returns nothing.
func Peek(buf []byte) (name, key, rest []byte) {
	count, pos := shortNumber(buf)
	if count < 1 || buf[0] != '*' {
		return nil, nil, nil
	}
	for i := range count {
		size, header := shortNumber(buf[pos:])
		start := pos + header
		if header == 0 || size > int64(len(buf)-start-2) {
			return nil, nil, nil
		}
		if pos = start + int(size) + 2; i == 0 {
			name = buf[start : pos-2]
		} else if i == 1 {
			key = buf[start : pos-2]
		}
	}
	return name, key, buf[pos:]
}

// PeekKey is Peek for a request that must have a key.
func PeekKey(buf []byte) (key, rest []byte) {
	if _, key, rest = Peek(buf); key == nil {
		return nil, nil
	}
	return key, rest
}
