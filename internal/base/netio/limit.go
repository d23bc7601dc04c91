package netio

import "syscall"

// DescriptorLimit returns how many files the process may have open.
func DescriptorLimit() int64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 1 << 30
	}
	return int64(min(limit.Cur, 1<<30))
}
