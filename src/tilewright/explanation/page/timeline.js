// Draws the tracks on a canvas, as there may be tens of thousands of spans. Times are in nanoseconds.
const timeline = (() => {
  const LABELS = 130;
  const RULER = 22;
  let data, hues, root, row, selected, from, to;

  const width = () => root.clientWidth - LABELS;
  const xOf = (time) => LABELS + ((time - from) / (to - from)) * width();
  const timeAt = (x) => from + (Math.max(0, x - LABELS) / width()) * (to - from);
  const spelt = (time, unit = time) =>
    unit >= 1e6 ? `${+(time / 1e6).toFixed(3)} ms` : `${+(time / 1e3).toFixed(3)} µs`;

  function cleared(name, height) {
    const canvas = root.querySelector(name);
    const scale = Math.min(devicePixelRatio, 16000 / height);
    Object.assign(canvas, { width: root.clientWidth * scale, height: height * scale });
    canvas.style.height = `${height}px`;
    const pen = canvas.getContext("2d");
    pen.scale(scale, scale);
    return Object.assign(pen, { font: "11px system-ui", textBaseline: "middle", fillStyle: getComputedStyle(root).color });
  }

  function drawRuler() {
    const pen = cleared(".ruler", RULER);
    const power = 10 ** Math.floor(Math.log10((to - from) / 6));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => (to - from) / each <= 8);
    for (let time = Math.ceil(from / step) * step; time < to; time += step) {
      pen.fillRect(xOf(time), 6, 1, RULER - 6);
      const [label, left] = [spelt(time, to), xOf(time) + 4];
      if (left + pen.measureText(label).width < root.clientWidth) pen.fillText(label, left, 11);
    }
  }

  function draw() {
    if (!root?.clientWidth) return;
    drawRuler();
    const pen = cleared(".tracks", Math.max(1, data.tracks.length) * row);
    const ink = pen.fillStyle;
    data.tracks.forEach(([core, unit, spans], place) => {
      const top = place * row;
      Object.assign(pen, { fillStyle: ink, globalAlpha: 1 });
      pen.fillText(unit, 82, top + row / 2);
      if (core !== data.tracks[place - 1]?.[0]) {
        pen.fillText(core, 0, top + row / 2, 78);
        pen.globalAlpha = 0.25;
        pen.fillRect(0, top, root.clientWidth, 1);
      }
      for (const [start, length, launch, , busy] of spans) {
        if (start + length < from || start > to) continue;
        const [left, right] = [xOf(Math.max(start, from)), xOf(Math.min(start + length, to))];
        const shade = launch === selected ? "0.62 0.17" : "0.78 0.1";
        pen.fillStyle = launch < 0 ? "gray" : `oklch(${shade} ${hues[launch]})`;
        pen.globalAlpha = 0.2 + (0.8 * busy) / 100;
        pen.fillRect(left, top + 2, right - left > 4 ? right - left - 1 : Math.max(right - left, 0.4), row - 3);
      }
    });
  }

  function spanAt({ offsetX, offsetY }) {
    const [time, slack] = [timeAt(offsetX), (to - from) / width()];
    const spans = data.tracks[Math.floor(offsetY / row)]?.[2] ?? [];
    return spans.find(([start, length]) => start - slack <= time && time <= start + length + slack);
  }

  function listen(canvas, range, onSelect) {
    let anchor;
    canvas.onpointerdown = (event) => {
      anchor = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const [, length, launch, label] = spanAt(event) ?? [];
      const names = [launch >= 0 && `launch${launch}`, data.labels[label], length >= 0 && spelt(length)];
      canvas.title = names.filter(Boolean).join(", ");
      range.hidden = anchor === undefined;
      range.style.left = `${Math.min(anchor, event.offsetX)}px`;
      range.style.width = `${Math.abs(event.offsetX - anchor)}px`;
    };
    canvas.onpointerup = (event) => {
      const [first, last] = [anchor, event.offsetX].map(timeAt).sort((a, b) => a - b);
      if (Math.abs(event.offsetX - anchor) > 4 && last - first >= 10) [from, to] = [first, last];
      else if (spanAt(event)?.[2] >= 0) onSelect(spanAt(event)[2]);
      [anchor, range.hidden] = [undefined, true];
      draw();
    };
    canvas.ondblclick = () => {
      [from, to] = [0, data.length || 1];
      draw();
    };
  }

  return {
    attach(view, onSelect) {
      if (root) return;
      [data, hues] = ["#spans", "#hues"].map((name) => JSON.parse(view.querySelector(name).textContent));
      [root, from, to] = [view.querySelector(".timeline"), 0, data.length || 1];
      row = data.tracks.length > 16 ? 14 : 34;
      listen(root.querySelector(".tracks"), root.querySelector(".range"), onSelect);
      addEventListener("resize", draw);
    },
    select(launch) {
      selected = launch;
      draw();
    },
  };
})();
