package topology

import (
	"bytes"
	"net"
	"slices"
	"strconv"
	"strings"

	"seawall/internal/base/resp"
)

// Slots is the number of hash slots in a cluster.
const Slots = 16384

// Slot returns a key's hash slot: the CRC-16 (XMODEM) of its hash tag or, without one, of all of it.
func Slot(key []byte) int {
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		if length := bytes.IndexByte(key[open+1:], '}'); length > 0 {
			key = key[open+1 : open+1+length]
		}
	}
	var crc uint16
	for _, c := range key {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^c]
	}
	return int(crc % Slots)
}

var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
		table[i] = crc
	}
	return table
}()

func parseRedirection(asked string, reply []byte) (slot int, addr string, ok bool) {
	words := strings.Fields(string(resp.Text(reply)))
	if len(words) != 3 {
		return 0, "", false
	}
	slot, err := strconv.Atoi(words[1])
	colon := strings.LastIndexByte(words[2], ':')
	if err != nil || slot < 0 || slot >= Slots || colon < 0 {
		return 0, "", false
	}
	return slot, memberAddr(asked, strings.Trim(words[2][:colon], "[]"), words[2][colon+1:]), true
}

// A node that is set to announce its host name, and has none, is given as unknownHost.
const (
	unknownHost = "?"
	unknownAddr = "?:0"
)

func hasUnknownHost(addr string) bool { return strings.HasPrefix(addr, unknownHost+":") }

// memberAddr completes an address that a member gave. No host means the one that was asked.
func memberAddr(asked, host, port string) string {
	if host == "" {
		host, _, _ = net.SplitHostPort(asked)
	}
	return net.JoinHostPort(host, port)
}

// parseSlotRange reads one entry of CLUSTER SLOTS. The primary's address comes first.
func parseSlotRange(asked string, entry []byte) (first, last int, addrs []string) {
	fields := resp.Elements(entry)
	if len(fields) < 3 {
		return 0, 0, nil
	}
	for _, member := range fields[2:] {
		if endpoint := resp.Elements(member); len(endpoint) >= 2 {
			addrs = append(addrs, endpointAddr(asked, endpoint))
		}
	}
	from, _ := resp.Header(fields[0])
	to, _ := resp.Header(fields[1])
	return int(min(max(from, 0), Slots)), int(min(max(to, -1), Slots-1)), addrs
}

// endpointAddr reads a node of CLUSTER SLOTS: its host, port, id and a map of its other names.
func endpointAddr(asked string, endpoint [][]byte) string {
	host, port := string(resp.Text(endpoint[0])), string(resp.Text(endpoint[1]))
	if host != unknownHost {
		return memberAddr(asked, host, port)
	}
	if len(endpoint) > 3 {
		for pair := range slices.Chunk(resp.Elements(endpoint[3]), 2) {
			if len(pair) == 2 && string(resp.Text(pair[0])) == "ip" {
				return memberAddr(asked, string(resp.Text(pair[1])), port)
			}
		}
	}
	return unknownAddr
}
