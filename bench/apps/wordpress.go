package apps

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"seawall/internal/test/testenv"
)

// wordPressTimeout is the plugin's default, both to connect and to read.
const wordPressTimeout = time.Second

// unsetOptions stand for the options that a site does not have. WordPress asks Redis for each on every page, finds it
// in its list of missing options, and so neither queries nor refills.
var unsetOptions = []string{"WPLANG", "site_logo", "can_compress_scripts", "medium_crop", "large_crop"}

// wordPress replays a page view with the Redis Object Cache plugin, set to fail gracefully and given a maximum TTL.
type wordPress struct {
	t  testenv.T
	db *database
	setup
}

func openWordPress(t testenv.T, db *database, with setup) caller { return wordPress{t, db, with} }

func (w wordPress) get(id int) (string, error) {
	page := w.connect()
	defer page.close()
	for _, option := range unsetOptions {
		page.do("GET", "wp:options:"+option)
	}
	if cached := page.do("GET", postKey(id)); cached != "" {
		return cached, nil
	}
	name, err := w.db.product(id)
	if name != "" {
		page.do("SET", postKey(id), name, "NX", "EX", strconv.Itoa(int(w.ttl.Seconds())))
	}
	return name, err
}

func (w wordPress) evict(id int) error {
	page := w.connect()
	defer page.close()
	page.do("DEL", postKey(id))
	return page.err
}

func (w wordPress) visit(user int) error {
	page, key := w.connect(), fmt.Sprint("wp:user_sessions:", user)
	defer page.close()
	page.do("GET", key)
	page.do("SETEX", key, "1800", "signed in")
	return nil
}

func postKey(id int) string { return fmt.Sprint("wp:posts:", id) }

// pageView is one request's connection. After its first error, the request goes on without Redis.
type pageView struct {
	conn *testenv.Conn
	err  error
}

func (w wordPress) connect() *pageView {
	socket, err := net.DialTimeout("tcp", w.addr(), wordPressTimeout)
	if err != nil {
		return &pageView{err: err}
	}
	page := &pageView{conn: testenv.Wrap(w.t, socket)}
	page.do("PING")
	page.do("INFO")
	return page
}

// do returns the reply's text, or "" for a nil or a failure.
func (p *pageView) do(command ...string) string {
	if p.err == nil {
		p.err = p.conn.TryWrite(testenv.Encode(command...))
	}
	if p.err != nil {
		return ""
	}
	reply, err := p.conn.TryRead(wordPressTimeout)
	p.err = err
	if reply.IsError() {
		p.err = errors.New(reply.Text)
		return ""
	}
	return reply.Text
}

func (p *pageView) close() {
	if p.conn != nil {
		p.conn.Close()
	}
}
