// A square of ground: a person clicks each damaged building on it, with an outline or without.

import { base, element } from "./page.js";
import { live } from "./state.js";

export function squareOf(square, spotsBefore, send) {
  const spots = new Set(spotsBefore); // each in shares of the picture's width and height
  const sender = element("button", { id: "send", className: "primary" });
  const figures = Object.keys(live.about.scenes).map((date) => {
    const src = `${base}/squares/${square}/${date}?${live.state.version}`;
    const image = element("img", { src, alt: `The ground ${date}`, draggable: false });
    image.onclick = ({ offsetX, offsetY }) => {
      spots.add([offsetX / image.clientWidth, offsetY / image.clientHeight]);
      show();
    };
    const caption = element("figcaption", {}, date === "after" ? "After" : "Before");
    return element("figure", {}, image, caption, element("div"));
  });

  function dot(spot) {
    const style = `left: ${100 * spot[0]}%; top: ${100 * spot[1]}%`;
    const onclick = () => {
      spots.delete(spot);
      show();
    };
    return element("button", { className: "spot", style, ariaLabel: "Take it back", onclick });
  }

  function show() {
    for (const figure of figures) figure.lastChild.replaceChildren(...[...spots].map(dot));
    sender.textContent = spots.size ? `Send: ${spots.size} damaged` : "Send: none is damaged";
  }

  sender.onclick = () => send([...spots]);
  show();
  const advice = "Click those with an outline too: one that you leave counts as not damaged.";
  const footer = element(
    "div",
    { className: "line ends" },
    element("span", { className: "quiet" }, advice),
    sender,
  );
  return {
    pair: element("div", { className: "pair", style: `--pictures: ${figures.length}` }, ...figures),
    footer,
    sender,
  };
}
