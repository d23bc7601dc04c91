// The admin API's JSON, as far as the page reads it, for the type checker. internal/service/admin/api is the source.

interface KeyName { key: string; exact?: string; cut?: boolean; db: number }

interface ClientShare { addr: string; name: string; share: number }

interface HotKey extends KeyName {
  reads: number; writes: number; local: number; shared: number; bytes: number;
  node: string; rule: string; since?: string; clients: ClientShare[]; trend?: number[];
  state?: boolean; no_copy?: string;
}

interface PastHotKey extends HotKey { until: string }

interface BigKey extends KeyName {
  type: string; bytes: number; elements: number; node: string; seen?: string; advice: string; estimated?: boolean; changed?: boolean;
}

interface Family {
  shape: string; rule: string; hits: number; misses: number; leases: number; refills: number;
  fill_ms: number; slow_fill_ms: number; ttl_ms: number;
  verdict: string; kind: string; evidence: string[]; protected: boolean; why: string;
  vetoed: boolean; framework: string; ignores_placeholder: boolean;
  lately: { readers: number; keys: number; loads: number };
  raced_refills: number; latest_races: Race[];
}

interface Race { key: string; at: string; reader: string; updater: string }

interface Suggestions { rules: number; yaml: string }

interface Rule { match: string; cache: boolean; matched: boolean; commands: number; settings: string[]; hidden_by?: string }

interface Filter { rule: string; active: boolean; state: string; problem: string; ids: number; capacity: number; bytes: number; loaded?: string }

interface Binlog { following: boolean; problem: string; position: string; lag_seconds: number; rows: number; deletes: number }

interface Rules { rules: Rule[]; filters: Filter[]; binlog: Binlog | null }

interface Expiry { at: string; in_seconds: number; span_seconds: number; keys: number; peak: number; defended_peak: number }

interface Explanation extends KeyName {
  shadow: boolean; declared: boolean; veto: string; rule: Rule | null; shape: string; family: Family | null; actions: string[];
  hot: boolean; heat: HotKey | null; no_copy: string; in_force: Action[]; copy: string; lease: string; node: string; namesakes: KeyName[];
}

interface SlowCommand { at: string; ms: number; command: string; key: string; client: string }

interface Health {
  read?: string; info_problem?: string; slow_problem?: string;
  commands: number | null; hit_rate: number | null; expired: number | null; evicted: number | null; cpu: number | null;
  memory_bytes: number | null; max_memory_bytes: number | null; clients: number | null; blocked_clients: number | null; keys: number | null;
  eviction_policy: string; role: string;
  replicas: { addr: string; state: string; lag_seconds: number; lag_bytes: number }[];
  slow: SlowCommand[];
}

interface Primary {
  addr: string; up: boolean; since?: string; problem: string; trips: number; slots: number;
  server: string; version: string; probed: boolean; tracking: boolean;
  health?: Health; silent_seconds?: number; refusal?: string;
}

interface Backend {
  topology: string; ready: boolean; nodes: Primary[];
  control_problem?: string; blind?: boolean; cross_slot?: Record<string, number>;
}

interface Latency { p50_ms: number; p99_ms: number }

interface Stage extends Latency { usual_p99_ms: number; state: string }

type StageName = "proxy" | "redis" | "database";

interface Sample extends Partial<Record<StageName, Latency>> {
  seq: number; unix_ms: number; requests: number; clients: number;
  errors?: number; hits?: number; misses?: number; local?: number; copy_hits?: number; copy_misses?: number;
  loads?: number; avoided?: Record<string, number>; parked?: number;
}

interface Outcome { defence: string; name: string; help: string; avoids_load: boolean; count: number }

interface Overview {
  version: string; started: string; now: string; shadow: boolean; draining: boolean; backend: Backend;
  thresholds: { hot_reads: number; big_bytes: number; big_collection_bytes: number; big_elements: number };
  totals: { loads: number; avoided: number; outcomes: Outcome[]; copies: number; replica_bytes: number; replica_limit: number };
  stages: Record<StageName, Stage>;
  alarms: { kind: string; rate: number }[];
  hot_keys: number; samples: Sample[];
  reload_problem?: string; needs_restart?: string[];
}

interface Usage { commands: number; bytes_in: number; bytes_out: number; errors: number; misses: number; loads: number; blocked: number; delayed: number }

interface Notable { kind: string; command: string; count: number; at: string; key: string; ms?: number }

interface Application {
  addr: string; name: string; library: string; other?: boolean; connections: number; seen?: string;
  rates: Usage; totals: Usage; notable: Notable[];
}

type Verb = "block" | "limit" | "pin" | "evict";

interface Order { do: Verb; key?: string; literal?: boolean; client?: string; command?: string; per_second?: number; for?: string }

interface Action {
  id: string; do: Verb; key: string; client: string; command: string; per_second: number;
  since: string; until: string; seconds_left: number; by: string; local: boolean; matched: number; refused: number;
  ended?: string; undone?: boolean; elsewhere?: boolean;
}

interface NameMatches { name: string; per_second: number }

interface Preview {
  action: Action; seconds: number; per_second: number; share: number; clients: ClientShare[]; commands: NameMatches[]; keys: NameMatches[];
  more_clients: number; copies: number; members: number; warnings: string[];
}

interface Member {
  id: string; host: string; listen: string; self: boolean; version: string; started: string; age_seconds: number; shadow: boolean;
  clients: number; requests: number; errors: number; loads: number; differences: { kind: string; match: string }[];
}

interface Fleet { state: string; detail?: string; members: Member[]; unreadable: number }
