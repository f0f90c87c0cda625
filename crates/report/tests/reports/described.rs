//! What an outcome says of itself reaches every report, under names that no report knows.

use std::collections::BTreeMap;

use rankbench_report::compare::{Comparison, Verdict, compare};
use rankbench_report::limits::{self, Limit};
use rankbench_report::record::{Better, Contest, Figure, Links, Outcome, Record, Unit};
use rankbench_report::{csv, html, table};
use serde_json::json;

use crate::fixture::{JITTER, all_pairs, point, record, with_figure, with_param, with_ranks};
use crate::{assert_fits, assert_holds, assert_refused};

const GOODPUT: Figure =
    Figure::new("useful_bytes", "goodput", Unit::BytesPerSecond, Better::Higher);
const LOCKS: Figure = Figure::new("locks_per_second", "lock rate", Unit::PerSecond, Better::Higher);
const RETRIES: Figure = Figure::new("retries", "retries", Unit::Number, Better::Neither);

fn lock(figures: &[(Figure, f64)]) -> Outcome {
    let add = |outcome, (figure, value): &(Figure, f64)| with_figure(outcome, figure, *value);
    figures.iter().fold(point("lock", 8, 1e-6), add)
}

fn of_every_unit() -> Outcome {
    lock(&[(JITTER, 2.5e-6), (GOODPUT, 3e9), (LOCKS, 4e6), (RETRIES, 1234.0)])
}

fn text(results: Vec<Outcome>) -> String {
    let text = table::record(&record(6, results), table::Style::default());
    assert_fits(&text);
    text
}

/// The first row, by the titles of its columns.
fn csv_row(outcome: Outcome) -> BTreeMap<String, String> {
    let mut bytes = Vec::new();
    csv::write(&record(2, vec![outcome]), &mut bytes).unwrap();
    ::csv::Reader::from_reader(&bytes[..]).deserialize().next().unwrap().unwrap()
}

#[test]
fn figures_reach_the_table_in_their_units() {
    let few = text(vec![lock(&[(JITTER, 2.5e-6)])]);
    assert_holds(&few, "gap spread");
    assert_holds(&few, "1.000 2.500");
    assert_holds(
        text(vec![of_every_unit()]),
        "gap spread goodput lock rate size µs MB/s M/s retries 8 B 2.500 3000 4.000 1234",
    );
}

#[test]
fn figures_reach_the_csv_by_their_keys() {
    let row = csv_row(of_every_unit());
    let cells =
        ["jitter_seconds", "useful_bytes", "locks_per_second", "retries"].map(|it| &row[it]);
    assert_eq!(cells, ["2.5e-6", "3e9", "4e6", "1.234e3"]);
}

#[test]
fn no_name_takes_a_csv_column_or_starts_a_formula() {
    let named = |key| Figure::new(key, "title", Unit::Number, Better::Lower);
    let outcome = lock(&[(named("median"), 7.0), (named("=1+1"), -2.0), (named("nan"), f64::NAN)]);
    let row = csv_row(with_param(outcome, "messages", 50));
    let titles = ["median", "figures.median", "messages", "params.messages", "'=1+1", "nan"];
    assert_eq!(titles.map(|title| &row[title]), ["1e-6", "7e0", "0", "50", "-2e0", ""]);
}

#[test]
fn figures_reach_the_page_as_a_chart_and_a_column() {
    let page = html::render(&[("run".into(), record(2, vec![of_every_unit()]))]).unwrap();
    for part in ["<option>goodput</option>", "goodput (MB/s)", "<th>goodput</th>"] {
        assert!(page.contains(part), "no {part}");
    }
    assert!(page.contains("<td>2.500 µs</td><td>3000 MB/s</td><td>4.000 M/s</td><td>1234</td>"));
}

#[test]
fn a_limit_names_a_figure_by_its_key_or_title() {
    let record = record(2, vec![of_every_unit()]);
    for (limit, passed, worst) in [
        ("jitter_seconds < 3 us", true, "2.500 us"),
        ("Gap  Spread < 2000ns", false, "2500 ns"),
        ("gap-spread=<=2.5us", true, "2.500 us"),
        ("goodput > 25 Gbit/s", false, "24.00 Gbit/s"),
        ("lock rate > 3M", true, "4.000 M"),
        ("retries < 1000", false, "1234"),
    ] {
        let limit: Limit = limit.parse().unwrap();
        assert_eq!(limit.admit(&record.results), Ok(()));
        let checks = limits::check(&record, 0, &[limit]).unwrap();
        assert_eq!((checks.len(), checks[0].passed, &*checks[0].worst), (1, passed, worst));
    }
}

#[test]
fn a_wrong_name_or_unit_is_refused_before_the_run_with_the_fix() {
    let twin = Figure::new("other_bytes", "goodput", Unit::BytesPerSecond, Better::Higher);
    let Outcome { pattern, measure, description, .. } = with_figure(of_every_unit(), &twin, 1.0);
    let planned = [Outcome { pattern, measure, description, ..Outcome::default() }];
    for (limit, fix) in [
        ("jiter < 2 us", "measures: bandwidth, rate, jitter_seconds (gap spread), useful_bytes"),
        ("latency < 2 us", "no result of lock"),
        ("gap spread < 2 MB/s", "needs a unit of time"),
        ("useful_bytes > 5", "such as MB/s"),
        ("lock rate > 5 us", "needs a unit of rate"),
        ("retries < 5 us", "bare number"),
        ("goodput > 1 GB/s", "write useful_bytes or other_bytes"),
    ] {
        assert_refused(limit.parse::<Limit>().unwrap().admit(&planned), fix);
    }
}

#[test]
fn a_figure_that_is_no_number_fails_its_limit_and_leaves_the_record_readable() {
    let live = record(2, vec![lock(&[(GOODPUT, f64::INFINITY)])]);
    let saved: Record = serde_json::from_value(json!(live)).unwrap();
    for record in [live, saved] {
        let checks = limits::check(&record, 0, &["goodput > 1 MB/s".parse().unwrap()]).unwrap();
        assert_eq!((checks[0].passed, &*checks[0].worst), (false, "not measured"));
    }
}

/// Five launches a side with one headline, and figures that change by `factor`.
fn compared(factor: f64) -> Comparison {
    let [old, new] = [1.0, factor].map(|factor| {
        [1.0, 1.01, 0.99, 1.005, 0.995].map(|noise| {
            let mut outcome = of_every_unit();
            outcome.figures.values_mut().for_each(|value| *value *= factor * noise);
            record(2, vec![outcome])
        })
    });
    compare(&old, &new, 0.05).unwrap()
}

#[test]
fn compare_judges_each_figure_its_own_way_and_only_headlines_regress() {
    use Verdict::{Better, Same, Worse};
    for (factor, lower, higher) in [(1.2, Worse, Better), (0.8, Better, Worse), (1.0, Same, Same)] {
        let comparison = compared(factor);
        let verdicts = Vec::from_iter(comparison.figures.iter().map(|it| it.verdict));
        assert_eq!(verdicts, [Some(lower), Some(higher), Some(higher), None]);
        for change in &comparison.figures {
            let (ratio, [low, high]) = change.ratio.zip(change.interval).unwrap();
            assert!((ratio - factor).abs() < 1e-9 && low < ratio && ratio < high, "{change:?}");
        }
        assert!(!comparison.regressed());
    }
    let text = compared(0.8).to_string();
    assert_fits(&text);
    assert_holds(&text, "goodput, 8 B 3000 MB/s 2400 MB/s 0.800 0.791 to 0.809 worse");
    assert_holds(&text, "Worse: 2 further figures. Only the headlines decide the exit status.");
}

#[test]
fn compare_gives_no_ratio_of_zero() {
    let change = &compared(0.0).figures[1];
    assert_eq!((change.values, change.ratio), ([3e9, 0.0], None));
    assert_eq!(change.verdict, Some(Verdict::CannotTell));
}

#[test]
fn the_fairness_of_a_rank_alone_is_not_shown() {
    for (senders, is_shown) in [(1, false), (2, true)] {
        let ranks: [(_, &[_], _); 2] = [(1, &[0], 1e-6), (2, &[0], 1e-6)];
        let mut outcome = with_ranks(lock(&[(Figure::FAIRNESS, 1.0)]), &ranks[..senders]);
        outcome.per_rank.iter_mut().for_each(|rank| rank.share = Some(1.0 / senders as f64));
        assert_eq!(text(vec![outcome.clone()]).contains("fairness"), is_shown);
        let side = [record(3, vec![outcome])];
        assert_eq!(compare(&side, &side, 0.05).unwrap().figures.len(), usize::from(is_shown));
    }
}

#[test]
fn notes_and_sizes_reach_the_header() {
    let mut outcome = with_param(with_param(lock(&[]), "table", 4096), "region", 4096);
    outcome.description.sizes = vec!["table".into()];
    outcome.description.notes = vec!["locks are never released".into()];
    let text = text(vec![outcome]);
    assert_holds(&text, "region 4096, table 4 KiB");
    assert_holds(&text, "note locks are never released");
}

#[test]
fn links_are_read_as_described() {
    let [_, mut outcome] = all_pairs(4);
    assert_holds(text(vec![outcome.clone()]), "Each link's bandwidth");
    outcome.description.links = Some(Links::WorstPairing);
    assert_holds(text(vec![outcome]), "The slowest pairs of the worst pairing");
}

#[test]
fn a_contest_says_where_each_side_wins() {
    let contest = Contest {
        param: "wait".into(),
        sides: ["spin".into(), "sleep".into()],
        axes: vec!["threads".into(), "waiters".into()],
        sized: "Locks".into(),
    };
    let times = [1u32, 2, 4, 8].map(|n| [("spin", n, f64::from(n)), ("sleep", n, 4.0)]);
    let results = times.as_flattened().iter().map(|&(side, waiters, micros)| {
        let mut outcome = point("lock", 8, micros * 1e-6);
        outcome.description.contest = Some(contest.clone());
        with_param(with_param(outcome, "wait", side), "waiters", waiters)
    });
    assert_holds(
        text(results.collect()),
        "Locks of 8 B on mpi: spin wins at waiters 1 to 2 (by up to 4.00×); sleep wins at waiters 8 \
         (by up to 2.00×); neither clearly wins at waiters 4.",
    );
}
