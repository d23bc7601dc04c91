package proxy

import (
	"seawall/hotkey"
	"seawall/internal/keyhash"
	"seawall/internal/resp"
)

// prefetchPipeline has the memory for the keys of this command and the next ones fetched together. It changes no reply.
// A hot key's memory is at hand already.
func (s *session) prefetchPipeline() {
	if s.in.prefetched > 0 || s.srv.detector.IsHot(s.scratch.key.Hash) {
		s.in.prefetched = max(s.in.prefetched-1, 0)
		return
	}
	var space [hotkey.PrefetchBatch]uint64
	hashes := append(space[:0], s.scratch.key.NameHash)
	for key, rest := resp.PeekKey(s.in.rest); key != nil && len(hashes) < len(space); key, rest = resp.PeekKey(rest) {
		hashes = append(hashes, keyhash.Name(key))
	}
	s.in.prefetched = len(hashes) - 1
	s.prefetch(hashes)
}

// prefetchKeys does so for the keys of an MGET, when it has come to the first of a batch.
func (s *session) prefetchKeys(req *resp.Request, position int) {
	if (position-1)%hotkey.PrefetchBatch != 0 {
		return
	}
	var space [hotkey.PrefetchBatch]uint64
	hashes := space[:min(len(space), req.Len()-position)]
	for i := range hashes {
		hashes[i] = keyhash.Name(req.Arg(position + i))
	}
	s.prefetch(hashes)
}

func (s *session) prefetch(nameHashes []uint64) {
	s.srv.detector.Prefetch(nameHashes, s.who.group.Identity.DB)
	if !s.srv.copies.Empty() {
		s.srv.copies.Prefetch(nameHashes)
	}
}
