package defence

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"seawall/internal/base/status"
	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

// sendsAs returns the command that Redis runs for a line that deletes the key a.
func (s *stage) sendsAs(conn *testenv.Conn, line, want string) string {
	s.t.Helper()
	s.run(s.direct, "SET a v")
	before := s.redis.Calls("del")
	if s.expect(conn, line, want); s.redis.Calls("del") > before {
		return "DEL"
	}
	return "UNLINK"
}

func (s *stage) expectSentAs(conn *testenv.Conn, line, reply, want string) {
	s.t.Helper()
	if got := s.sendsAs(conn, line, reply); got != want {
		s.t.Errorf("%s was sent as %s", line, got)
	}
}

func TestDelIsSentAsUnlinkAndAnswersAsDel(t *testing.T) {
	s := newStage(t)
	s.expectSentAs(s.conn, "del a absent", "1", "UNLINK")
	s.expectSentAs(s.conn, "MULTI; DEL a; EXEC", "[1]", "UNLINK")
	e2e.ExpectError(t, s.conn.Do("DEL"), "'del'")
	s.expectCount(status.Unlinked, 2)
}

func TestDelKeepsToItsUsersRights(t *testing.T) {
	s := newStage(t)
	onlyDel := s.dialAs("del", "~* +@all -unlink")
	s.expectSentAs(onlyDel, "DEL a", "1", "DEL")
	s.expectSentAs(onlyDel, "MULTI; DEL a; EXEC", "[1]", "DEL")
	e2e.ExpectError(t, s.dialAs("unlink", "~* +@all -del").Do("DEL", "a"), "NOPERM")

	demoted := s.dialAs("demoted", "~* +@all")
	s.expectSentAs(demoted, "DEL a", "1", "UNLINK")
	s.run(s.direct, "ACL SETUSER demoted -unlink")
	s.expectSentAs(demoted, "DEL a", "1", "DEL")
}

func TestDelStaysWhereUnlinkIsMissingOffOrUnproven(t *testing.T) {
	for name, c := range map[string]struct {
		hidden       []string
		config, line string
	}{
		"missing":        {[]string{"UNLINK"}, "", "DEL a"},
		"turned off":     {nil, "defences: {unlink: false}", "DEL a"},
		"vendor's proxy": {[]string{"INFO", "CLIENT"}, "", "DEL a b"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var options []string
			for _, command := range c.hidden {
				options = append(options, "--rename-command", command, "")
			}
			redis := testenv.Redis(t, options...)
			s := stageOn(t, redis, redis.URL(), c.config)
			s.run(s.direct, "SET a v")
			s.expect(s.conn, c.line, "1")
			s.expectCount(status.Unlinked, 0)
		})
	}
}

func TestDelStaysOnAServerThatIsNearlyFull(t *testing.T) {
	s := newStage(t)
	s.run(s.direct, "SETRANGE ballast 30000000 x")
	used, _ := strconv.Atoi(s.redis.Info("memory", "used_memory"))
	s.run(s.direct, fmt.Sprint("CONFIG SET maxmemory-policy noeviction; CONFIG SET maxmemory ", used+used/20))
	testenv.Eventually(t, "DEL to stay", func() bool { return s.sendsAs(s.conn, "DEL a", "1") == "DEL" })
	s.run(s.direct, "CONFIG SET maxmemory-policy allkeys-lru")
	testenv.Eventually(t, "UNLINK to return", func() bool { return s.sendsAs(s.conn, "DEL a", "1") == "UNLINK" })
}

func TestBigKeysAreFoundFromTraffic(t *testing.T) {
	s := newStage(t)
	large, members := strings.Repeat("x", 10<<10+1), ""
	for i := range 5001 {
		members += fmt.Sprintf(" %d %[1]d", i)
	}
	s.run(s.direct, "SET read "+large+"; HSET hash"+members+"; ZADD zset"+members+"; SADD set"+members)
	s.run(s.conn, "SET written "+large+"; SET small "+large[1:]+"; SET deleted "+large+"; DEL deleted; GET read; GET small")
	s.run(s.conn, "RPUSH list"+members+"; HGETALL hash; ZRANGE zset 0 -1 WITHSCORES; SCARD set")
	got := map[string]string{}
	for _, key := range s.BigKeys() {
		got[key.Key] = fmt.Sprint(key.Type, " ", key.Elements)
	}
	want := map[string]string{"read": "string 0", "written": "string 0", "list": "list 10002", "hash": "hash 5001", "zset": "zset 5001", "set": "set 5001"}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
