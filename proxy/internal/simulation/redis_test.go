package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"seawall/internal/base/resp"
)

// redis is a model of the few commands that the applications and the proxy's checks need, with client tracking.
type redis struct {
	*world
	values  map[string]value
	readers map[string][]*session // that track the key
	clients []*session

	down, paused bool
	starts       int
	infoCalls    int
}

type value struct {
	text      string
	expiresAt time.Duration // 0 for never
}

type session struct {
	end
	input         []byte
	resp3, tracks bool
}

func (r *redis) accept(e end) {
	s := &session{end: e}
	r.clients = append(r.clients, s)
	e.in.receive = func(data []byte) {
		s.input = append(s.input, data...)
		r.serve(s)
		if data == nil {
			e.out.send(nil)
		}
	}
}

func (r *redis) serve(s *session) {
	for frame, rest := resp.Cut(s.input); frame != nil && !r.paused && !s.out.ended; frame, rest = resp.Cut(rest) {
		var args []string
		for _, arg := range resp.Elements(frame) {
			args = append(args, string(resp.Text(arg)))
		}
		s.input = rest
		s.out.send(r.run(s, strings.ToUpper(args[0]), args[1:]))
	}
}

func (r *redis) resume() {
	r.paused = false
	for _, s := range r.clients {
		r.serve(s)
	}
}

func (r *redis) crash() {
	r.down, r.starts = true, r.starts+1
	for _, s := range r.clients {
		s.out.send(nil)
	}
	r.clients = nil
	clear(r.readers)
}

func (r *redis) run(s *session, name string, args []string) []byte {
	switch {
	case name == "PING":
		return []byte("+PONG\r\n")
	case name == "HELLO":
		s.resp3 = true
		return []byte("%1\r\n+proto\r\n:3\r\n")
	case name == "INFO":
		r.infoCalls++
		return resp.Bulk(fmt.Sprintf("redis_version:7.2.0\r\nrun_id:%d\r\nrole:master\r\ncmdstat_info:calls=%d,usec=0\r\n", r.starts, r.infoCalls))
	case len(args) == 0:
	case name == "CLIENT":
		s.tracks = s.tracks || args[0] == "TRACKING"
		return resp.OK
	case name == "ECHO":
		return resp.Bulk(args[0])
	case name == "GET":
		if v, found := r.read(s, args[0]); found {
			return resp.Bulk(v.text)
		}
		return resp.Nil(s.resp3)
	case name == "PTTL":
		v, found := r.read(s, args[0])
		return resp.AppendInt(nil, map[bool]int64{false: -2, true: max((v.expiresAt - r.now()).Milliseconds(), -1)}[found])
	case name == "SET":
		return r.set(s, args[0], args[1], args[2:])
	case name == "DEL":
		before := len(r.values)
		for _, key := range args {
			r.remove(key)
		}
		return resp.AppendInt(nil, int64(before-len(r.values)))
	}
	return resp.Error("ERR unknown command '" + name + "'")
}

func (r *redis) read(s *session, key string) (v value, found bool) {
	if s.tracks && !slices.Contains(r.readers[key], s) {
		r.readers[key] = append(r.readers[key], s)
	}
	v, found = r.values[key]
	return v, found
}

func (r *redis) set(s *session, key, text string, options []string) []byte {
	if _, found := r.values[key]; found && slices.Contains(options, "NX") {
		return resp.Nil(s.resp3)
	}
	v := value{text: text}
	if at := slices.Index(options, "PX"); at >= 0 {
		ms, _ := strconv.Atoi(options[at+1])
		ttl := s.in.turn.after(time.Duration(ms)*time.Millisecond) + 1
		v.expiresAt = r.now() + ttl
		time.AfterFunc(ttl, func() {
			r.Lock()
			defer r.Unlock()
			if r.values[key] == v {
				r.remove(key)
			}
		})
	}
	r.values[key] = v
	r.invalidate(key)
	return resp.OK
}

func (r *redis) remove(key string) {
	if _, found := r.values[key]; found {
		delete(r.values, key)
		r.invalidate(key)
	}
}

func (r *redis) invalidate(key string) {
	for _, s := range r.readers[key] {
		s.out.send(slices.Concat([]byte(">2\r\n"), resp.Bulk("invalidate"), resp.Array(resp.Bulk(key))))
	}
	delete(r.readers, key)
}
