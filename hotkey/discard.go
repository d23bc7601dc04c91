package hotkey

// Evict removes the keys that match, with all their copies, and returns how many there were.
func (r *Replica) Evict(matches func(key string) bool) int {
	return r.visit(matches, (*table).remove)
}

// Count returns how many of the keys held match.
func (r *Replica) Count(matches func(key string) bool) int {
	return r.visit(matches, func(*table, *shard, *entry) {})
}

func (r *Replica) visit(matches func(key string) bool, do func(*table, *shard, *entry)) (count int) {
	t := r.table.Load()
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		for j := len(s.entries) - 1; j >= 0; j-- {
			if e := s.entries[j]; matches(e.key) {
				do(t, s, e)
				count++
			}
		}
		s.mu.Unlock()
	}
	return count
}
