package resp

// PeekKey returns the argument after the name of the request that begins buf, and what follows the request. It is for
// hints, and checks little: for an unusual or incomplete request it returns nothing.
func PeekKey(buf []byte) (key, rest []byte) {
	count, pos := shortNumber(buf)
	if count < 2 || buf[0] != '*' {
		return nil, nil
	}
	for i := range count {
		size, header := shortNumber(buf[pos:])
		start := pos + header
		if header == 0 || size > int64(len(buf)-start-2) {
			return nil, nil
		}
		if pos = start + int(size) + 2; i == 1 {
			key = buf[start : pos-2]
		}
	}
	return key, buf[pos:]
}
