package glob

// Covers is true only when p matches every key that narrow does. It matches narrow as if that were a key, in which a
// star can be taken only by a star. So it can miss a cover that rests on counting, such as that of *a by ?*.
func (p Pattern) Covers(narrow Pattern) bool {
	if p.program == nil || narrow.program == nil {
		return false
	}
	wide, rest := p.program.pieces, narrow.program.pieces
	first, last := &wide[0], &wide[len(wide)-1]
	end := &rest[len(rest)-1]
	if len(wide) == 1 {
		return len(rest) == 1 && first.width() == end.width() && first.coversAt(end, 0)
	}
	if !first.coversAt(&rest[0], 0) {
		return false
	}
	at := first.width() // in rest[0]
	for i := 1; i < len(wide)-1; i++ {
		for !wide[i].coversAt(&rest[0], at) {
			if at++; at <= rest[0].width() {
				continue
			}
			if rest, at = rest[1:], 0; len(rest) == 0 {
				return false
			}
		}
		at += wide[i].width()
	}
	if len(rest) > 1 {
		at = 0
	}
	start := end.width() - last.width()
	return start >= at && last.coversAt(end, start)
}

// coversAt reports whether p allows every byte that other does, from the given place in other on.
func (p *piece) coversAt(other *piece, at int) bool {
	if at+p.width() > other.width() {
		return false
	}
	for i := range p.literal {
		allowed := p.setAt(i)
		for word, bits := range other.setAt(at + i) {
			if bits&^allowed[word] != 0 {
				return false
			}
		}
	}
	return true
}

func (p *piece) setAt(i int) (set byteSet) {
	if p.sets != nil {
		return p.sets[i]
	}
	set.add(p.literal[i])
	return set
}

// Example returns a key that the pattern matches, with 0 for each wildcard, and how many of its bytes are fixed. A
// class in brackets is taken as text.
func (p Pattern) Example() (key []byte, fixed int) {
	for text, i := p.String(), 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '*' || b == '?':
			key = append(key, '0')
			continue
		case b == '\\' && i+1 < len(text):
			i++
		}
		key, fixed = append(key, text[i]), fixed+1
	}
	return key, fixed
}
