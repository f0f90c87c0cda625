"use strict";

const axis = {
  gridcolor: "#e8ebee",
  zerolinecolor: "#b8c0c8",
  automargin: true,
  exponentformat: "none",
  ticklabelstandoff: 4,
};
const template = {
  layout: {
    height: 400,
    margin: { l: 56, r: 16, t: 16, b: 40 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c2630" },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", align: "left", font: { color: "#1c2630" } },
    modebar: { orientation: "v" },
    xaxis: axis,
    yaxis: axis,
  },
};
const config = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
};

// A heat map's rows, from little-endian 16-bit indices into its distinct figures.
function rows({ cells, figures, data }) {
  const bytes = atob(cells);
  const side = data[0].x.length;
  const at = (cell) => figures[bytes.charCodeAt(2 * cell) + 256 * bytes.charCodeAt(2 * cell + 1)];
  return data[0].y.map((_, row) => data[0].x.map((_, column) => at(row * side + column)));
}

// Plotly labels the steps between powers of ten with a bare digit, which reads as a wrong value.
function logTicks(data) {
  const values = data.flatMap((trace) => trace.y).filter((y) => y > 0);
  const [low, high] = [Math.min(...values), Math.max(...values)].map(Math.log10);
  if (!(high - low > 0.7)) return { tickformat: "~r" };
  const digits = high - low > 3 ? [1] : [1, 2, 5];
  const tickvals = [];
  for (let power = Math.floor(low) - 1; power <= high + 1; power++) {
    tickvals.push(...digits.map((digit) => Number(`${digit}e${power}`)));
  }
  return { tickvals, ticktext: tickvals.map(String) };
}

async function draw(card) {
  const view = card.querySelector("select")?.selectedIndex ?? 0;
  const figure = JSON.parse(card.querySelectorAll("script")[view].textContent);
  const { data, layout } = figure;
  if (figure.cells) data[0].z = rows(figure);
  if (layout.yaxis.type === "log") Object.assign(layout.yaxis, logTicks(data));
  const chart = card.querySelector(".chart");
  chart.style.height = `${layout.height ?? template.layout.height}px`;
  await Plotly.newPlot(chart, data, { ...layout, template }, config);
}

// One chart at a time, so that the page can be read and scrolled meanwhile.
(async () => {
  for (const card of document.querySelectorAll("figure")) {
    card.addEventListener("change", () => draw(card));
    await draw(card).catch((error) => {
      card.querySelector(".chart").textContent = `This chart cannot be drawn: ${error}`;
    });
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "all";
  document.dispatchEvent(new Event("drawn"));
})();
