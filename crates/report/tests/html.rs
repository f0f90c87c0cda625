//! The HTML report, as headless Chromium draws it.

#[path = "reports/fixture.rs"]
pub mod fixture;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use rankbench_report::record::{Description, Record, Suspect};
use rankbench_report::{html, limits};
use serde_json::{Value, json};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --window-size=1400,1000 \
    --virtual-time-budget=60000 --dump-dom";

/// Once the charts are drawn, replaces the page with the answer to `QUESTION`.
const PROBE: &str = r##"<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const hover = (selector, where) => {
  Plotly.Fx.hover(all(selector)[0], where);
  return texts(`${selector} .hovertext`).join();
};
document.addEventListener("drawn", async () => {
  const answer = await (async () => (QUESTION))().catch(String);
  document.documentElement.textContent = `ANSWER${JSON.stringify(answer)}ANSWER`;
});
</script>"##;

/// The value of a JavaScript expression in the finished page.
fn ask(page: &str, question: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("report.html");
    let probe = PROBE.replace("QUESTION", question);
    fs::write(&file, page.replacen("<body>", &format!("<body>{probe}"), 1)).unwrap();
    let is_root = fs::metadata(&file).unwrap().uid() == 0;
    let run = |browser| {
        Command::new(browser)
            .args(FLAGS.split_whitespace())
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
            .arg(format!("file://{}", file.display()))
            .output()
            .ok()
    };
    let output = ["chromium", "chromium-browser"].into_iter().find_map(run);
    let output = output.expect("this test needs Chromium on PATH: apt-get install chromium");
    let dom = String::from_utf8_lossy(&output.stdout);
    let parts: Vec<_> = dom.split("ANSWER").collect();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(parts.len() == 3 && !dom.contains("<script"), "the page did not finish: {log}");
    let answer = parts[1].replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    serde_json::from_str(&answer).unwrap()
}

/// Renders the page, and keeps a copy under `target/tmp` to look at.
fn page(name: &str, runs: Vec<(&str, Record)>) -> String {
    let runs: Vec<_> = runs.into_iter().map(|(label, run)| (label.to_owned(), run)).collect();
    let page = html::render(&runs).unwrap();
    fs::write(format!("{}/{name}.html", env!("CARGO_TARGET_TMPDIR")), &page).unwrap();
    page
}

#[track_caller]
fn assert_holds(answer: &Value, text: &str) {
    assert!(answer.as_str().is_some_and(|answer| answer.contains(text)), "no {text} in {answer}");
}

#[test]
fn every_section_is_drawn_with_exact_values_on_hover() {
    let (before, mut after) = (fixture::everything(12, 1.0), fixture::everything(12, 1.4));
    after.run.mpi = "MPICH 4.0.2".into();
    after.checks = limits::check(&after, 0, &["latency < 400 us".parse().unwrap()]).unwrap();
    after.suspects.push(Suspect {
        hosts: vec!["node2".into()],
        reason: "3× the latency".into(),
        ..Suspect::default()
    });
    let answer = ask(
        &page("two-runs", vec![("before", before), ("after", after)]),
        r##"({
          sections: all("section").map((section) => section.id),
          undrawn: all(".chart").filter((chart) => !chart.querySelector(".main-svg")).length,
          badges: texts(".badge"),
          differs: texts(".differs th"),
          legend: texts("#sizes figure:first-child .legendtext"),
          steps: texts("#sizes figure:first-child .annotation-text"),
          bands: all("#sizes figure:first-child .js-fill").length,
          axes: ["xaxis", "yaxis"].map((axis) => all(".chart")[0].layout[axis].type),
          modes: texts("#zero-copy .legendtext"),
          latency: hover("#sizes .chart", [{ curveNumber: 1, pointNumber: 3 }]),
          bandwidth: hover("#sizes figure:nth-child(2) .chart", [{ curveNumber: 1, pointNumber: 20 }]),
          further: hover("#further .chart", [{ curveNumber: 0, pointNumber: 3 }]),
          furtherAxis: texts("#further .ytitle"),
          link: hover("#links .chart", { xval: 0, yval: 2 }),
          directed: hover("#links figure:nth-child(3) .chart", { xval: 1, yval: 0 }),
          slow: all("#ranks .chart")[0].data[1].y,
          switched: await (async (card) => {
            card.querySelector("select").selectedIndex = 1;
            await draw(card);
            return card.querySelector(".ytitle").textContent;
          })(all("#sizes figure")[1]),
          fetched: performance.getEntriesByType("resource").length,
        })"##,
    );
    let sections = "verdicts sizes scaling tails ranks links zero-copy further figures setup";
    assert_eq!(answer["sections"], json!(Vec::from_iter(sections.split(' '))), "{answer}");
    assert_eq!(answer["undrawn"], 0);
    assert_eq!(answer["badges"], json!(["No limits set", "✗ Fail"]));
    assert_eq!(answer["differs"], json!(["MPI library (differs)"]));
    assert_eq!(answer["legend"], json!(["before", "after"]));
    assert_eq!(answer["steps"], json!(["7.7× the time at 4 KiB", "7.7× the time at 4 KiB"]));
    assert_eq!(answer["bands"], 2);
    assert_eq!(answer["axes"], json!(["log", "log"]));
    assert_holds(&answer["modes"][1], "mode=copy-out");
    assert_holds(&answer["latency"], "0.1108 µs (95%: 0.1053 to 0.1197)");
    assert_holds(&answer["bandwidth"], "16355 MB/s");
    assert_holds(&answer["further"], "27.70 ns");
    assert_eq!(answer["furtherAxis"], json!(["gap spread (ns)"]));
    assert_holds(&answer["link"], "node2 (2)↔ node0 (0)3.102 µs");
    assert_holds(&answer["directed"], "node0 (0)→ node1 (1)10310 MB/s");
    assert_eq!(answer["slow"], json!(["node2 (2)"]));
    assert_eq!(answer["switched"], "message rate (M msg/s)");
    assert_eq!(answer["fetched"], 0);
}

#[test]
fn names_stay_text() {
    let mut record = fixture::everything(4, 1.0);
    record.ranks[2].host = fixture::MARKUP.into();
    record.run.mpi = fixture::MARKUP.into();
    for Description { figures, contest, .. } in
        record.results.iter_mut().map(|it| &mut it.description)
    {
        figures.iter_mut().for_each(|figure| figure.title = fixture::MARKUP.into());
        contest.iter_mut().for_each(|contest| contest.sides[0] = fixture::MARKUP.into());
    }
    let answer = ask(
        &page("markup", vec![(fixture::MARKUP, record), ("other", fixture::everything(4, 2.0))]),
        r##"({
          images: all("img").length,
          legend: texts("#sizes .legendtext")[0],
          tick: texts("#links .xtick text")[2],
          hover: hover("#links .chart", { xval: 0, yval: 2 }),
          setup: texts("#setup td")[0],
          axis: texts("#further .ytitle")[0],
          column: texts("#figures th")[7],
          contest: texts("nav a")[6],
        })"##,
    );
    assert_eq!(answer["images"], 0, "{answer}");
    for place in ["legend", "tick", "hover", "setup", "axis", "column", "contest"] {
        assert_holds(&answer[place], fixture::MARKUP);
    }
}

#[test]
fn a_thousand_hosts_make_a_modest_page() {
    let page = page("thousand-hosts", vec![("cluster", fixture::everything(1000, 1.0))]);
    assert!(page.len() < 12_000_000, "{} bytes", page.len());
    let answer = ask(
        &page,
        r##"[all("#links .hm image").length, hover("#links .chart", { xval: 999, yval: 2 })]"##,
    );
    assert_eq!(answer[0], 2, "{answer}");
    assert_holds(&answer[1], "node2 (2)↔ node999 (999)3.21 µs");
}

#[test]
fn a_timed_run_is_drawn_over_time_and_by_host_and_load_has_its_impact() {
    let record = fixture::record(2, vec![fixture::over_time(fixture::MARKUP)]);
    let answer = ask(
        &page("over-time", vec![("soak", record)]),
        r##"({
          lines: texts("#time .legendtext"),
          shaded: all("#time .shapelayer path").length,
          cell: hover("#time figure:nth-child(2) .chart", { xval: Date.UTC(2027, 0, 2, 12, 0, 3, 500), yval: 1 }),
          spell: texts("#verdicts li")[0],
          impact: hover("#load .chart", [{ curveNumber: 0, pointNumber: 0 }]),
          images: all("img").length,
        })"##,
    );
    assert_eq!(answer["lines"], json!(["all ranks", "worst rank", "p99", "max"]), "{answer}");
    assert_eq!([&answer["shaded"], &answer["images"]], [1, 0]);
    [fixture::MARKUP, "10 µs"].into_iter().for_each(|text| assert_holds(&answer["cell"], text));
    assert_holds(&answer["spell"], "0.10× the usual speed, 10.00 µs at worst");
    assert_holds(&answer["impact"], "incast");
}
