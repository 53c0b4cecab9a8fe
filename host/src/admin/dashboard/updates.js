// Lets any module ask for the page to be drawn again, without knowing who draws it.

let draw = () => {};
let isDue = false;

/** @param {() => void} listener */
export function onUpdate(listener) {
  draw = listener;
}

/** Changes that come together are drawn once. */
export function update() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}
