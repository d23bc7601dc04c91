package resp

import "bytes"

// ContentSize returns how many bytes of a reply are the content of its strings, as opposed to protocol. head is the
// reply, or the start of one of size bytes. What follows head is then taken to be like it.
func ContentSize(head []byte, size int64) int64 {
	var content, read int64
	for read < int64(len(head)) {
		line := head[read:]
		end := bytes.IndexByte(line, '\n')
		if end < 2 {
			break
		}
		read += int64(end + 1)
		switch line[0] {
		case '$', '=':
			if length, _ := ParseInt(line[1 : end-1]); length >= 0 {
				content, read = content+length, read+length+2
			}
		case ',': // a score, which RESP2 gives as a string
			content += int64(end - 2)
		}
	}
	if read == 0 || read >= size {
		return content
	}
	return int64(float64(content) / float64(read) * float64(size))
}
