// The export's files, from any page of it.

export const root = new URL("..", document.currentScript.src).href;
const loaded = new Map();

/** The value of one script in data/. */
export function load(name) {
  if (!loaded.has(name)) {
    const script = Object.assign(document.createElement("script"), { src: `${root}data/${name}.js` });
    loaded.set(name, new Promise((resolve) => script.addEventListener("load", () => resolve(script.data))));
    document.head.append(script);
  }
  return loaded.get(name);
}
