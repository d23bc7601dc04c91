package source

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"seawall/conf"
)

// BenchmarkLoadTenMillionIDs reports the process's peak memory, so run it alone and with -benchtime 1x.
func BenchmarkLoadTenMillionIDs(b *testing.B) {
	const count = 10_000_000
	path := writeFile(b, "")
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	out := bufio.NewWriter(file)
	for n := range int64(count) {
		_, _ = out.Write(append(strconv.AppendInt(out.AvailableBuffer(), 1e9+n, 10), '\n')) // Flush has any error
	}
	if err := out.Flush(); err != nil {
		b.Fatal(err)
	}
	if err := file.Close(); err != nil {
		b.Fatal(err)
	}

	var r *rig
	for b.Loop() {
		r = newRig(b, conf.Bloom{File: path})
	}
	r.expect(Ready, "1000000000", fmt.Sprint(int64(1e9+count-1)), "!1")
	b.ReportMetric(float64(r.status().Bytes)/1e6, "filter-MB")
	b.ReportMetric(peakMegabytes(b), "peak-MB")
	start := time.Now()
	const rebuilds = 2 // the second is the first to drop a layer of full size
	for n := range time.Duration(rebuilds) {
		if err := os.Chtimes(path, start, start.Add(n*time.Second)); err != nil {
			b.Fatal(err)
		}
		r.after(24 * time.Hour)
		r.after(settleTime)
	}
	b.ReportMetric(time.Since(start).Seconds()/rebuilds, "rebuild-s")
	b.ReportMetric(peakMegabytes(b), "rebuild-peak-MB")
}

func peakMegabytes(b *testing.B) float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	if runtime.GOOS == "darwin" {
		return float64(usage.Maxrss) / 1e6
	}
	return float64(usage.Maxrss) * 1024 / 1e6
}
