
(() => {
  const data = JSON.parse(document.getElementById("data").textContent);
  const views = {};

  async function draw(element) {
    const name = element.dataset.chart;
    if (name in views || element.closest("details:not([open])")) return;
    views[name] = null;
    const spec = { ...data.specs[name], width: "container", autosize: { type: "fit-x", contains: "padding" } };
    if (name === "biplot" || name.startsWith("projection")) spec.datasets = structuredClone(data.datasets);
    views[name] = (await vegaEmbed(element, spec, { config: data.config, actions: false, renderer: "svg" })).view;
  }

  async function drawAll() {
    for (const element of document.querySelectorAll("[data-chart]")) await draw(element);
    document.body.dataset.drawn = "yes";
  }

  function chooseAxes(changed) {
    const selects = [...document.querySelectorAll("[data-axis]")];
    const other = selects.find((select) => select !== changed);
    if (other.value === changed.value) other.value = changed.value === "0" ? "1" : "0";
    for (const select of selects) views.biplot.signal(select.dataset.axis, Number(select.value));
    views.biplot.runAsync();
  }

  const fold = (text) => text.normalize("NFKC").toLowerCase();

  function listRanking(query) {
    const { ranking } = data;
    const table = document.getElementById("ranking");
    const wanted = fold(query.trim());
    const exact = (row) => Number(fold(ranking[row][1]) === wanted);
    const period = wanted ? undefined : document.getElementById("period")?.value;
    const inPeriod = (row) => period === undefined || ranking[row][2] === period;
    const matches = [...ranking.keys()].filter((row) => inPeriod(row) && fold(ranking[row][1]).includes(wanted));
    if (wanted) matches.sort((one, other) => exact(other) - exact(one));
    const ends = !wanted && matches.length > 30;
    const shown = ends ? [...matches.slice(0, 15), null, ...matches.slice(-10)] : matches.slice(0, 50);
    const headings = table.tHead.rows[0].cells;
    table.tBodies[0].replaceChildren();
    for (const row of shown) {
      const line = table.tBodies[0].insertRow();
      for (const [column, value] of (row === null ? ["⋮"] : ranking[row]).entries()) {
        Object.assign(line.insertCell(), { textContent: value, className: headings[column].className });
      }
    }
    document.getElementById("found").textContent = wanted
      ? `${matches.length.toLocaleString("en")} found.`
      : ends ? "Search to see the rows in between." : "";
  }

  for (const folded of document.querySelectorAll("details")) folded.addEventListener("toggle", drawAll);
  for (const select of document.querySelectorAll("[data-axis]")) {
    select.addEventListener("change", () => chooseAxes(select));
  }
  if (data.ranking) {
    document.getElementById("search").addEventListener("input", (event) => listRanking(event.target.value));
    document.getElementById("period")?.addEventListener("change", () => {
      document.getElementById("search").value = "";
      listRanking("");
    });
    listRanking("");
  }
  drawAll();
})();
