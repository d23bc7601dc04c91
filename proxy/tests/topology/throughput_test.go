package topology_test

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"seawall/internal/test/testenv"
)

// BenchmarkPipelinedGet reads 100-byte values on 50 connections, 16 at a time. One operation is one GET.
func BenchmarkPipelinedGet(b *testing.B) {
	b.Run("standalone", func(b *testing.B) { readPipelined(b, testenv.Redis(b).URL()) })
	b.Run("cluster", func(b *testing.B) { readPipelined(b, sharedCluster(b).Nodes[0].URL()) })
}

func readPipelined(b *testing.B, url string) {
	const clients, depth, pipelines = 50, 16, 2048 // enough keys for none to be hot
	wall, value := start(b, url), strings.Repeat("v", 100)
	loader, requests := wall.Dial(), make([][]byte, pipelines)
	for i := range requests {
		var writes [][]string
		for _, key := range numbered(fmt.Sprintf("k%d:", i), depth) {
			writes = append(writes, []string{"SET", key, value})
			requests[i] = append(requests[i], testenv.Encode("GET", key)...)
		}
		loader.Pipeline(writes...)
	}
	want := bytes.Repeat([]byte("$100\r\n"+value+"\r\n"), depth)
	var sent atomic.Int64
	var readers sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for range clients {
		socket, got := wall.Dial().Socket, make([]byte, len(want))
		readers.Go(func() {
			for n := sent.Add(1) - 1; n*depth < int64(b.N); n = sent.Add(1) - 1 {
				_, _ = socket.Write(requests[n%pipelines])
				if _, err := io.ReadFull(socket, got); err != nil || !bytes.Equal(got, want) {
					b.Errorf("got %.40q, %v", got, err)
					return
				}
			}
		})
	}
	readers.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "GETs/s")
}
