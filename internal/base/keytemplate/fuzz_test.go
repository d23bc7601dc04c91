package keytemplate

import (
	"bytes"
	"testing"
)

func FuzzEveryFieldOfATemplateReachesItsKey(f *testing.F) {
	f.Add("product:{id}")
	f.Add("{{{shop}}}:{id}:{id}")
	f.Fuzz(func(t *testing.T, text string) {
		template, err := Parse(text)
		if err != nil {
			return
		}
		values := make([][]byte, len(template.Fields()))
		blank := template.Append(nil, values)
		for i := range values {
			values[i] = []byte("v")
			key := template.Append(nil, values)
			if len(key) <= len(blank) || !bytes.Contains(key, values[i]) {
				t.Fatalf("field %d of %q is not in %q", i, text, key)
			}
			blank = key
		}
	})
}
