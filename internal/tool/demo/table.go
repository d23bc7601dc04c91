package demo

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
)

// scenesAtOnce keeps the demo short, and leaves two cores enough slack for the scenes not to disturb each other.
const scenesAtOnce = 4

// A comparison is a scene's figures on both sides.
type comparison struct {
	without, with []figure
	err           error
}

func (sc scene) compare(ctx context.Context) (c comparison) {
	sides, ctx := errgroup.WithContext(ctx)
	sides.Go(func() (err error) {
		c.without, err = sc.perform(ctx, false)
		return err
	})
	sides.Go(func() (err error) {
		c.with, err = sc.perform(ctx, true)
		return err
	})
	c.err = sides.Wait()
	return c
}

// playScenes prints each scene's rows as soon as it and those before it have ended.
func playScenes(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	var players sync.WaitGroup
	defer players.Wait()
	defer cancel()

	queue, results := make(chan int, len(scenes)), make([]chan comparison, len(scenes))
	for i := range scenes {
		results[i] = make(chan comparison, 1)
		queue <- i
	}
	close(queue)
	for range scenesAtOnce {
		players.Go(func() {
			for i := range queue {
				results[i] <- scenes[i].compare(ctx)
			}
		})
	}

	const row = "%-25s %-17s %-22s %7s %7s\n"
	fmt.Fprint(out, "A simulated shop plays each scene twice against an embedded Redis: directly, and through Seawall.\n\n")
	fmt.Fprintf(out, row, "SCENE", "DEFENCE", "MEASURED", "DIRECT", "SEAWALL")
	for i, sc := range scenes {
		c := <-results[i]
		if c.err != nil {
			return fmt.Errorf("the scene %q: %w", sc.name, c.err)
		}
		name, defence := sc.name, sc.defence
		for n, f := range c.without {
			fmt.Fprintf(out, row, name, defence, f.label, strconv.Itoa(f.value), strconv.Itoa(c.with[n].value))
			name, defence = "", ""
		}
	}
	return nil
}
