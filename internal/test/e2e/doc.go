// Package e2e runs a proxy inside a test, and has relays that disturb its network. The suites in proxy/tests use it.
package e2e
