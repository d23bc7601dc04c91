// @ts-check
// The page follows the system's light or dark setting until the reader chooses.

const root = document.documentElement;
const STORED = "seawall-theme";

const chosen = localStorage.getItem(STORED);
if (chosen) root.dataset.theme = chosen;

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  if (root.dataset.theme === system) localStorage.removeItem(STORED);
  else localStorage.setItem(STORED, root.dataset.theme);
}
