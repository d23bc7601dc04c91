package keytemplate

import (
	"slices"
	"strings"
	"testing"
)

func TestFieldsAreFilledAndDoubledBracesKept(t *testing.T) {
	values := [][]byte{[]byte("7"), []byte("\xff{x}")}
	for text, want := range map[string]string{
		"product:{id}":            "product:7",
		"{ shop }:{sku}:price":    "7:\xff{x}:price",
		"cart:{{{user}}}:items":   "cart:{7}:items",
		"{{catalog}}:商品:{id}{id}": "{catalog}:商品:7\xff{x}",
	} {
		template, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := string(template.Append(nil, values)); got != want {
			t.Errorf("%s gave %q, want %q", text, got, want)
		}
	}
}

func TestBadTemplatesNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":              "same key",
		"product:{{x}}": "hash tag",
		"product:{id":   "not closed",
		"a:{b{c}}":      "not closed",
		"product:id}":   "closes nothing",
		"product:{}":    "names no column",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestPositionsIgnoreCaseUnlessItMatters(t *testing.T) {
	template, err := Parse("{id}:{shop}")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := template.Positions([]string{"SHOP", "ID", "id"}); err != nil || !slices.Equal(got, []int{2, 0}) {
		t.Errorf("got %v, %v", got, err)
	}
	for want, columns := range map[string][]string{
		`no column is called "shop"`: {"id"},
		"more than one":              {"id", "shop", "id"},
	} {
		if _, err := template.Positions(columns); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", columns, err, want)
		}
	}
}
