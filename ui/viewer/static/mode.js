// What the person is doing. The screen is drawn from this, and keys and clicks are read by it.
//
//   tool       the pressed button of the toolbar
//   corners    of what is being drawn: the area, or else an `edit` of an outline, { kind, id }
//   selection  the buildings in a box: { box, places, skipped, version }
//   card       what the card shows: { kind, title, parts }. A question also has its `queue`, and
//              `takeKey` if keys answer it. Without parts, the card waits for its next content.

const USUAL = { tool: "inspect", corners: [], edit: null, selection: null, card: null };
export const mode = { ...USUAL };
const views = [];

export const onMode = (view) => views.push(view);

// Nothing of the mode before is kept, so nothing can act once it has left the screen.
export function enter(next = {}) {
  Object.assign(mode, USUAL, next);
  for (const view of views) view();
  return next.card ?? null;
}
