package suggest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"seawall/conf"
)

// option is a setting that may help a family. It has a cost, so it is offered only as a comment.
type option struct{ key, value, evidence, cost string }

// leastStrays is the number of misses from which a crawler is worth a gate.
const leastStrays = 100

// options returns those that the family's rule does not have yet.
func (c *candidate) options(rule conf.Rule) (options []option) {
	slow := c.SlowFillTime.Round(time.Millisecond)
	tookSoLong := fmt.Sprintf("A refill has taken %s, and readers wait %s.", conf.FormatDuration(slow), conf.FormatDuration(rule.Wait))
	isSlow := slow > rule.Wait/2 && rule.Wait > 0
	if c.Races > 0 && rule.DeleteAgain == 0 {
		options = append(options, option{
			"delete_again", "1s", fmt.Sprintf("%d refills raced an update, and may have left old rows.", c.Races), "An update then costs up to two more loads.",
		})
	}
	if (isSlow || c.Advice != "") && rule.Stale == 0 {
		evidence := "Waiting readers have held up the connections that a refill needed."
		if isSlow {
			evidence = tookSoLong
		}
		options = append(options, option{"stale", "10s", evidence, "Readers can then see a value that was just deleted."})
	}
	if isSlow {
		options = append(options, option{
			"wait", conf.FormatDuration((2 * slow).Truncate(time.Second) + time.Second), tookSoLong, "Clients with a shorter timeout than that would fail.",
		})
	}
	if c.StrayMisses >= leastStrays && c.LargestID > 0 && rule.Valid == nil && rule.Bloom == nil {
		options = append(options, option{
			"valid", fmt.Sprintf("{max: %d}", 10*c.LargestID),
			fmt.Sprintf("%d misses were for ids over ten times the largest that has had a row, which is %d.", c.StrayMisses, c.LargestID),
			"It needs a placeholder, and rows with larger ids then read as missing.",
		})
	}
	return options
}

func writeOptions(out *strings.Builder, indent string, options []option) {
	for _, o := range options {
		comment(out, indent, o.key+": "+o.value)
		comment(out, indent, "  "+o.evidence)
		comment(out, indent, "  "+o.cost)
	}
}

// writeOptionsInForce offers options for the families that have a rule already.
func writeOptionsInForce(out *strings.Builder, all []candidate, inForce []conf.Rule) {
	offered := map[[2]string]bool{}
	for _, rule := range inForce {
		for _, c := range all {
			if c.Rule != rule.Match.String() || c.standing == state {
				continue
			}
			options := slices.DeleteFunc(c.options(rule), func(o option) bool { return offered[[2]string{c.Rule, o.key}] })
			if len(options) > 0 {
				out.WriteString("\n")
				comment(out, "", fmt.Sprintf("These may help %s, under the rule %s:", c.Shape, c.Rule))
				writeOptions(out, "", options)
			}
			for _, o := range options {
				offered[[2]string{c.Rule, o.key}] = true
			}
		}
	}
}
