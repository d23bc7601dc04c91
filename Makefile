# Extra arguments for `go test`, as in: make test TESTFLAGS='-run Lease -v'
TESTFLAGS ?=
# Most packages spend their time waiting for servers, so more of them run at once than there are cores. The linters include vet.
go_test := go test -race -vet=off -p $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN))))

.PHONY: build test test-all simulate test-servers test-tools apps lint lint-web lint-apps dist

build:
	CGO_ENABLED=0 go build -trimpath -o seawall .

# The tests that need only Go and Redis, under the race detector.
test:
	@scripts/install-test-tools.sh
	$(go_test) $(TESTFLAGS) ./...

# Those, and the ones that need a database, a browser or an application.
test-all: test-tools simulate
	$(go_test) -tags alltests $(TESTFLAGS) ./...

# A thousand scenarios on a simulated clock and network. The race detector would make them much slower.
simulate:
	go test -count=1 ./proxy/internal/simulation -run Seeds -seeds 1000

# The end-to-end tests against other releases of Redis and Valkey, and the databases' against MySQL. Needs micromamba.
test-servers: test-tools
	scripts/test-servers.sh $(TESTFLAGS)

test-tools:
	@scripts/install-test-tools.sh all

lint:
	scripts/golangci-lint.sh run ./...

lint-web: test-tools
	scripts/lint-web.sh

# The libraries and builds of the applications in bench/apps; some of them, as in: make apps APPS='spring3 django'
apps: test-tools
	$(MAKE) -C bench/apps $(APPS)

lint-apps: test-tools
	$(MAKE) -C bench/apps lint

dist:
	scripts/dist.sh
