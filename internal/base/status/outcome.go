package status

// Outcome is something that a defence did or, in shadow mode, would have done.
type Outcome uint8

// The outcomes. Outcomes describes each.
const (
	Jittered Outcome = iota
	DefaultTTLSet
	LeaseLed
	LeaseReread
	LeaseSecondReader
	LeaseParked
	LeaseRefilled
	LeaseRefilledBehindLock
	LeaseTimedOut
	LeaseSettled
	LeaseAbandoned
	LeaseBackedOff
	LeaseRechecked
	LeaseRedirected
	LeaseOverflow
	LeasePoolRanOut
	LeaseTryAgain
	LeaseTryAgainLate
	Vetoed
	FleetWon
	FleetLost
	FleetRefused
	RefreshedEarly
	RefreshBridged
	ServedStale
	ReplicaHit
	ReplicaMissed
	ReplicaFetched
	ReplicaInvalidated
	ReplicaFenced
	SharedRead
	Unlinked
	DelKept
	KeysScanned
	KeysKept
	GateInvalid
	GateFiltered
	GateProbed
	GateAbsent
	GateSpared
	PlaceholderCapped
	PlaceholderIgnored
	BudgetRefused
	BudgetSpared
	OutageServed
	OutageSpared
	OutageMissed
	OutageKept
	OutageAnswered
	OutageHeld
	OutageFallback
	OutageFailed
	RefillCapped
	DeletePaid
	RefillDropped
	DeleteDropped
	DeleteOwed
	OutcomeCount
	// NoOutcome is that of something in which no defence had a part.
	NoOutcome = OutcomeCount
)

// OutcomeInfo names an outcome.
type OutcomeInfo struct {
	Defence, Name string
	AvoidsLoad    bool // each one is a nil that was not handed out, and so a database query saved
	Help          string
}

// Outcomes describes every outcome.
var Outcomes = [OutcomeCount]OutcomeInfo{
	Jittered:                {"jitter", "jittered", false, "A TTL was spread."},
	DefaultTTLSet:           {"jitter", "default_ttl", false, "A refill without a TTL was given default_ttl."},
	LeaseLed:                {"lease", "led", false, "A reader got nil and the lease."},
	LeaseReread:             {"lease", "reread", false, "One more reader got nil, in case it was the loader reading again."},
	LeaseSecondReader:       {"lease", "second_reader", false, "One more reader was let through, in case the holder was gone."},
	LeaseParked:             {"lease", "parked", false, "A reader waited for another's refill."},
	LeaseRefilled:           {"lease", "refilled", true, "A waiting reader got the refill."},
	LeaseRefilledBehindLock: {"lease", "refilled_behind_lock", false, "A waiting reader got the refill, in a framework whose own lock may have kept it from loading."},
	LeaseTimedOut:           {"lease", "timed_out", false, "A waiting reader got nil, as the refill did not come in time."},
	LeaseSettled:            {"lease", "settled", false, "A waiting read got nil because of a later command on its connection."},
	LeaseAbandoned:          {"lease", "abandoned", false, "A waiting reader disconnected."},
	LeaseBackedOff:          {"lease", "backed_off", false, "A reader did not wait, because nobody refilled the key last time."},
	LeaseRedirected:         {"lease", "redirected", false, "A reader was sent to the waiting room."},
	LeaseRechecked:          {"lease", "rechecked", false, "One reader loaded a deleted key again, in case the first load read its row before the commit."},
	LeaseOverflow:           {"lease", "overflow", false, "A reader did not wait, because too many are waiting already."},
	LeasePoolRanOut:         {"lease", "pool_ran_out", false, "Waiters were let go because their application had no connection left for the refill."},
	LeaseTryAgain:           {"lease", "try_again", true, "A reader got TRYAGAIN while another refilled."},
	LeaseTryAgainLate:       {"lease", "try_again_late", false, "A later reader got TRYAGAIN, and may be one that had it before."},
	Vetoed:                  {"veto", "state", false, "A declared key was left alone, because it is state."},
	FleetWon:                {"fleet", "won", false, "This proxy got the shared lease."},
	FleetLost:               {"fleet", "lost", false, "Another proxy holds the shared lease."},
	FleetRefused:            {"fleet", "refused", false, "Redis refused a lease or an update's marker, so other proxies did not learn of it."},
	RefreshedEarly:          {"early_refresh", "refreshed_early", false, "One reader got nil shortly before expiry."},
	RefreshBridged:          {"early_refresh", "bridged", true, "A reader got the value while an early refill ran."},
	ServedStale:             {"stale", "served_stale", true, "A reader got the last value while another refilled."},
	ReplicaHit:              {"replica", "hit", false, "A read was answered from a copy."},
	ReplicaMissed:           {"replica", "missed", false, "A read that a copy could have answered found no fresh one."},
	ReplicaFetched:          {"replica", "fetched", false, "A reply was kept as a copy."},
	ReplicaInvalidated:      {"replica", "invalidated", false, "A write dropped a key's copies."},
	ReplicaFenced:           {"replica", "fenced", false, "A read waited for the invalidations of a script or an unknown write."},
	SharedRead:              {"shared_read", "shared", false, "A read was answered by another's backend command."},
	Unlinked:                {"unlink", "unlinked", false, "A DEL was sent as UNLINK."},
	DelKept:                 {"unlink", "kept", false, "A DEL stayed a DEL."},
	KeysScanned:             {"scan_keys", "scanned", false, "A KEYS was answered from a SCAN."},
	KeysKept:                {"scan_keys", "kept", false, "A KEYS of declared keys went to Redis, as the SCAN was refused or failed."},
	GateInvalid:             {"gate", "invalid", false, "A key that fails valid got the placeholder."},
	GateFiltered:            {"gate", "filtered", false, "A key that is not in the Bloom filter got the placeholder."},
	GateProbed:              {"gate", "probed", false, "A key that is not in the Bloom filter passed anyway."},
	GateAbsent:              {"gate", "absent", false, "A key remembered as absent got the placeholder."},
	GateSpared:              {"gate", "spared", true, "A placeholder was not followed by a refill."},
	PlaceholderIgnored:      {"gate", "ignored", false, "The application loaded a key though it got the placeholder or the fallback."},
	BudgetSpared:            {"budget", "spared", true, "A fallback was not followed by a refill."},
	OutageMissed:            {"outage", "missed", false, "A read got a miss while Redis was down."},
	OutageKept:              {"outage", "kept", false, "A refill was kept as a copy while Redis was down."},
	OutageAnswered:          {"outage", "answered", false, "Seawall answered a handshake while Redis was down."},
	OutageHeld:              {"outage", "held", false, "A command waited for Redis to come back."},
	DeleteOwed:              {"outage", "delete_owed", false, "A delete that failed was queued for Redis's return."},
	PlaceholderCapped:       {"gate", "placeholder_capped", false, "The application's own placeholder had its TTL capped."},
	BudgetRefused:           {"budget", "refused", false, "A miss over loads_per_second got the fallback."},
	OutageServed:            {"outage", "served", false, "A copy was served while Redis was down."},
	OutageSpared:            {"outage", "spared", true, "A copy was served while Redis was down, to a framework that takes an error for a miss."},
	OutageFallback:          {"outage", "fallback", false, "A read got the fallback while Redis was down."},
	OutageFailed:            {"outage", "failed", false, "A command got an error because Redis was down."},
	RefillCapped:            {"delete_again", "queued", false, "A refill that may hold an old row was stored with a short TTL."},
	DeletePaid:              {"delete_again", "repeated", false, "An owed delete was carried out."},
	RefillDropped:           {"delete_again", "suspect", false, "A refill that may have raced an update was dropped."},
	DeleteDropped:           {"delete_again", "dropped", false, "An owed delete was lost: too many were owed, or Redis refused it."},
}
