package simulation

import (
	"fmt"
	"sync"
	"time"
)

const (
	firstWave = 200 * ms
	// waveLength lets everything that a wave began come to its end.
	waveLength = 10 * time.Second
)

const product, related = "product:1", "product:2"

// shop is the application and its database.
type shop struct {
	version     int // of every row
	committedAt time.Duration
	loads       []int // in each wave
	locks       int   // callers that hold the lock
	winners     map[string]int
	callers     sync.WaitGroup
}

func row(key string, version int) string { return fmt.Sprint(key, "@", version) }

// start has a caller of some pod act after a time.
func (r *run) start(index int, after time.Duration, act func(*caller)) {
	c := &caller{pod: r.processes[index%len(r.processes)], turn: r.newTurn(ofClients)}
	r.shop.callers.Go(func() {
		c.sleep(after)
		act(c)
		r.Lock()
		defer r.Unlock()
		if r.style == own && c.own != nil {
			c.own.close()
		}
	})
}

// wave starts a crowd, the update that it follows, and the traffic beside it.
func (r *run) wave(why cause) {
	wave := len(r.loads)
	r.loads = append(r.loads, 0)
	lead := 10 * ms // for a delete to arrive
	for i := range r.scenario.callers {
		r.start(i, lead+r.spread*time.Duration(i)/time.Duration(r.scenario.callers), func(c *caller) { c.browse(wave, i) })
	}
	r.start(0, waveLength/2, func(c *caller) { c.browse(wave, 1) })
	for i := range r.bystanders {
		r.start(i, time.Duration(i)*(r.query+50*ms)/time.Duration(r.bystanders), func(c *caller) {
			c.do(fmt.Sprint("ECHO ", wave, "-", i))
			c.do(fmt.Sprintf("SET product:claim:%d claimed NX", wave))
		})
	}
	commit := func(c *caller) {
		c.sleep(lead + r.commit)
		r.Lock()
		defer r.Unlock()
		r.version, r.committedAt = r.version+1, r.now()
	}
	switch why {
	case deleteFirst:
		r.start(0, 0, func(c *caller) { c.do("DEL " + product); commit(c) })
	case deleteSecond:
		r.redis.remove(product)
		r.start(0, 0, func(c *caller) { commit(c); c.do("DEL " + product) })
	case put:
		r.redis.remove(product)
		r.start(0, 0, func(c *caller) { commit(c); c.do("SET " + product + " " + row(product, c.version) + " PX 3600000") })
	case eviction:
		r.redis.remove(product)
		r.redis.remove(related)
	}
}

func (c *caller) browse(wave, index int) {
	if c.fault == hangUps && index%3 == 0 && c.style == own {
		time.AfterFunc(c.turn.after(c.query/2)+1, func() {
			c.Lock()
			defer c.Unlock()
			c.own.close()
		})
	}
	keys := []string{product}
	if c.loader == pipeline {
		keys = [][]string{{product, related}, {related, product}}[index%2]
	}
	var reads []string
	for _, key := range keys {
		reads = append(reads, "GET "+key)
	}
	for i, reply := range c.pipeline(reads...) {
		switch {
		case reply != null:
		case c.loader == locked:
			c.loadUnderLock(wave)
		default:
			c.load(wave, keys[i])
		}
	}
}

// load reads the row as its query begins, as a snapshot does.
func (c *caller) load(wave int, key string) {
	c.Lock()
	c.loads[wave]++
	version := c.version
	if c.now()-c.committedAt < c.lag {
		version = max(version-1, 0)
	}
	c.Unlock()
	c.sleep(c.query / 2)
	if c.loader == nested {
		c.do("GET settings")
	}
	c.sleep(c.query / 2)
	if c.loader != never && (c.loader != failing || wave > 0) {
		ttl := time.Hour
		if wave < len(c.causes) && c.causes[wave] == expiry {
			ttl = firstWave + time.Duration(wave+1)*waveLength - 100*ms - c.now()
		}
		c.do(fmt.Sprint("SET ", key, " ", row(key, version), " PX ", max(ttl.Milliseconds(), 1)))
	}
}

func (c *caller) loadUnderLock(wave int) {
	hold := func(change int) {
		c.Lock()
		defer c.Unlock()
		if c.locks += change; c.locks > 1 {
			c.fail("two callers hold the lock")
		}
	}
	for range 8 {
		if c.do("SET lock:"+product+" taken NX") == "OK" {
			hold(1)
			if c.do("GET "+product) == null {
				c.load(wave, product)
			}
			hold(-1)
			c.do("DEL lock:" + product)
			return
		}
		if c.sleep(c.query / 4); c.do("GET "+product) != null {
			return
		}
	}
}
