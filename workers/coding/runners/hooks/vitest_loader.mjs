// Hands vitest's main class, which it doesn't export, to `vitest.cjs` as its module loads.

export function withHook(url, loaded) {
  if (!url.includes("/vitest/dist/") || loaded.format !== "module") return loaded;
  const source = Buffer.from(loaded.source).toString();
  if (!/^(class Vitest|(var|let|const) Vitest = class) /m.test(source)) return loaded;
  return { ...loaded, source: `${source}\n;globalThis[Symbol.for("mission.vitest")](Vitest);` };
}

export async function load(url, context, nextLoad) {
  return withHook(url, await nextLoad(url, context));
}
