// Types of the page's own parts, for the type checker.

type Child = Node | string | number | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined>;

/** A class that sets --tone in css/theme.css. */
type Tone = "good" | "warn" | "bad" | "accent" | "quiet" | "shadow" | "teal" | "blue" | "violet" | "green" | "rose" | "slate" | "orange";
type Label = [tone: Tone, text: string];

type Column<Row> = [label: string, cell: (row: Row) => Child, kind?: string];

/** Why a call failed. Only a refusal by the server has a status and a reason. */
interface Failure extends Error {
  status?: number;
  reason?: string;
}

/** What every view is given. */
interface Shown {
  overview: Overview;
  samples: Sample[];
  actions: Action[];
  ended: Action[];
  fleet: Fleet;
  windowSeconds: number;
}

type Need = [path: string, secondsBetweenFetches: number];

interface View<Resources = object> {
  id: string;
  title: string;
  /** Set if it cannot show the fleet's sum. */
  local?: boolean;
  badge?(data: Shown): Label | false;
  needs: Record<keyof Resources, Need>;
  render(data: Shown & Resources): Child;
}

/** What the dialog shows. */
interface Panel {
  label: string;
  /** Called before it is first drawn, and then each second. */
  load?(): Promise<void>;
  title(): Child;
  content(): Child;
}

interface Scale {
  ticks: number[];
  /** Where a value falls between 0 and 1. */
  at(value: number): number;
}

/** The pixel bounds of the area inside a chart's axes. */
interface Frame {
  left: number;
  right: number;
  top: number;
  bottom: number;
  y(value: number): number;
}

interface LegendEntry {
  tone: Tone;
  label: string;
  text?: string;
}

interface Plot {
  label: string;
  scale: Scale;
  format(value: number): string;
  draw(frame: Frame): Child;
  xTicks(frame: Frame): [x: number, text: string][];
  hover(frame: Frame, x: number): { x: number; title: string; rows: LegendEntry[] } | undefined;
}

interface Series {
  label: string;
  tone: Tone;
  /** NaN where there is none. */
  value(sample: Sample): number;
}
