/** What a voxel can be, by the server's codes, and the names of the sequences. */

export const BACKGROUND = 10;

export const REGIONS = [
  { code: 1, key: "necrotic_core", name: "Necrotic or non-enhancing core", short: "Core", colour: "#ff5d5d" },
  { code: 2, key: "edema", name: "Edema", short: "Edema", colour: "#3ddc84" },
  { code: 3, key: "enhancing_tumor", name: "Enhancing tumour", short: "Enhancing", colour: "#ffd23f" },
  { code: BACKGROUND, key: "background", name: "Background", short: "Background", colour: "#6f8bff" },
  { code: 11, key: "whole_tumor", name: "Whole tumour", short: "Tumour", colour: "#e879f9" },
];

export const BRUSHES = REGIONS.slice(0, 4);

export const COLOURS: Record<number, string> = Object.fromEntries(
  REGIONS.map(({ code, colour }) => [code, colour]),
);

export const SEQUENCES: Record<string, string> = { flair: "FLAIR", t1ce: "T1ce", t2: "T2", t1: "T1" };
