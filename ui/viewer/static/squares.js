// A square of ground in the audit: a person clicks the damaged buildings that have no outline.

import { base, element } from "./page.js";
import { live } from "./state.js";

export function squareOf(square, spotsBefore, send) {
  const spots = new Set(spotsBefore); // each in shares of the picture's width and height
  const button = element("button", { id: "send", className: "primary" });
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
    button.textContent = spots.size ? `Send: ${spots.size} missed` : "Send: none is missed";
  }

  button.onclick = () => send([...spots]);
  show();
  const advice = "Count a building if its middle is in the picture. Leave out what cloud hides.";
  const footer = element(
    "div",
    { className: "line ends" },
    element("span", { className: "quiet" }, advice),
    button,
  );
  return { pair: element("div", { className: "pair" }, ...figures), footer, button };
}
