package scripts

import "testing"

func TestAScriptWritesOnlyItsKeysIfThatIsPlainToSee(t *testing.T) {
	for text, want := range map[string]bool{
		`return 1`: true,
		`if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call("del", KEYS[1]) end`: true,
		`redis.pcall('hset', KEYS[i], ARGV[1], ARGV[2])`:                                      true,
		`redis.call('set', 'product:1', 'x')`:                                                 false,
		`redis.call('set', KEYS[1] .. ':more', 'x')`:                                          false,
		`redis.call('del', KEYS[1], ARGV[1])`:                                                 false,
		`redis.call('rename', KEYS[1], ARGV[1])`:                                              false,
		`local call = redis.call; call('set', ARGV[1], 'x')`:                                  false,
		`redis.call(ARGV[1], KEYS[1])`:                                                        false,
	} {
		if got := writesOnlyItsKeys([]byte(text)); got != want {
			t.Errorf("%s: %t", text, got)
		}
	}
}
