// What the person is doing. The screen is drawn from this, and keys and clicks are read by it.
//
//   tool       the pressed button of the toolbar
//   corners    of the area that is being drawn
//   selection  the buildings in a box: { box, places, skipped, version }
//   card       what the card shows: { kind, title, parts }. A question also has its `queue`, and
//              `takeKey` if keys answer it. Without parts, the card waits for its next content.

export const mode = { tool: "inspect", corners: [], selection: null, card: null };
const views = [];

export const onMode = (view) => views.push(view);

// Nothing of the mode before is kept, so nothing can act once it has left the screen.
export function enter({ tool = "inspect", corners = [], selection = null, card = null } = {}) {
  Object.assign(mode, { tool, corners, selection, card });
  for (const view of views) view();
  return card;
}
