//! The parts of the page that are text: verdicts, figures and the set-up.

use maud::{Html, html};

use super::card::{Point, outcomes};
use crate::points::{self, Quantity, distinct, grouped};
use crate::record::{Check, Measure, Record, flag};
use crate::units::{self, counted, some_of};
use crate::{figures, limits, series, setup, verdict};

/// A banner for each run, then what failed, then what to bear in mind.
pub fn verdicts(records: &[(String, Record)]) -> Html {
    html! {
        @for (label, record) in records {
            @let (passed, failed): (Vec<_>, Vec<_>) = record.checks.iter().partition(|c| c.passed);
            @let (class, word) = match () {
                () if !failed.is_empty() || !record.suspects.is_empty() => ("fail", "✗ Fail"),
                () if !record.complete => ("fail", "✗ Incomplete"),
                () if passed.is_empty() => ("plain", "No limits set"),
                () => ("pass", "✓ Pass"),
            };
            article.verdict.(class) {
                h3 { span.badge { (word) } (label) small { (tally(record)) } }
                @if let Some(why) = points::incompleteness(record) { p.alarm { "Warning: " (why) } }
                @for suspect in &record.suspects {
                    p.alarm { "Suspect " b { (suspect.hosts.join(", ")) } ": " (verdict::sentences(suspect)) }
                }
                @if let Some(command) = verdict::exclude_command(record) {
                    p { "To leave them out: " code { (command) } }
                }
                @if let Some(text) = verdict::all_clear(record) { p { (text) } }
                @for outcome in record.results.iter().filter(|it| !it.spells.is_empty()) {
                    details open[outcome.spells.len() <= 8] {
                        summary { (series::summary(outcome).unwrap_or_default()) }
                        ul { @for spell in &outcome.spells { li { (series::spell(outcome, spell)) } } }
                    }
                }
                @if !failed.is_empty() { (checks(record, &failed)) }
                @if !passed.is_empty() {
                    details open[failed.is_empty() && passed.len() <= 8] {
                        summary { (counted(passed.len(), "check")) " passed" }
                        (checks(record, &passed))
                    }
                }
                ul { @for caveat in caveats(record) { li { (caveat) } } }
            }
        }
    }
}

fn tally(record: &Record) -> String {
    let mut parts = Vec::from_iter((!record.checks.is_empty()).then(|| limits::summary(record)));
    parts.extend([counted(record.results.len(), "point"), points::extent(record)]);
    parts.join(" · ")
}

fn caveats(record: &Record) -> Vec<String> {
    let measured = record.results.iter().filter(|outcome| outcome.skipped.is_none());
    let words = measured.flat_map(|outcome| {
        outcome.flags.iter().map(String::as_str).chain((!outcome.verified).then_some("unverified"))
    });
    let flagged = grouped(words, |&word| word).into_iter().map(|(word, points)| {
        let meaning = match word {
            flag::UNSTABLE => ": the machine changed speed during the run",
            flag::IMPRECISE => ": the interval is missing, or wider than was asked for",
            flag::OVERSUBSCRIBED => ": there were fewer CPUs than busy threads",
            flag::STALLS => ": the mean time is over 10% above the median",
            flag::SPELLS => ": at times, some hosts were much slower than usual",
            flag::SHARED_CORE => ": two busy threads were on one core",
            flag::SHARED_CPU => ": something else kept taking a rank's CPU",
            flag::SAME_HOST => ": ranks that talk share a host, and may not use the network",
            _ => "",
        };
        format!("{} {word}{meaning}", counted(points.len(), "point"))
    });
    let skipped = (record.results.iter())
        .filter_map(|it| Some((&it.pattern, &it.transport, it.skipped.as_ref()?)));
    let skipped =
        grouped(skipped, |&key| key).into_iter().map(|((pattern, transport, why), all)| {
            format!("{} of {pattern} on {transport} skipped: {why}", counted(all.len(), "point"))
        });
    let notes = record
        .results
        .iter()
        .filter_map(|it| it.diagnosis.as_ref())
        .flat_map(|it| it.notes.clone());
    flagged.chain(skipped).chain(distinct(notes)).collect()
}

fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Html {
    html! {
        .scroll { table {
            thead { tr { @for name in header { th { (name) } } } }
            tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
        } }
    }
}

fn checks(record: &Record, checks: &[&Check]) -> Html {
    let rows = checks.iter().map(|check| limits::cells(record, check).into());
    table(&["Limit", "Worst", "Point", "Hosts"], rows)
}

/// Every headline and further figure, in a folded table for each pattern.
pub fn figures(points: &[Point]) -> Html {
    html! {
        @for (pattern, points) in grouped(points.iter().copied(), |point| &point.outcome.pattern) {
            details {
                summary { (pattern) ", " (counted(points.len(), "point")) }
                (figures_of(&points))
            }
        }
    }
}

fn figures_of(points: &[Point]) -> Html {
    let further = figures::measured(&outcomes(points));
    let row = |point: &Point| {
        let (outcome, quantity) = (point.outcome, Quantity::of(point.outcome));
        let mut cells = vec![
            Some(format!("{} · {}", point.label, outcome.transport)),
            Some(outcome.param_words().join(" ")),
            Some(units::bytes(outcome.size)),
            (outcome.measure == Measure::Rate).then(|| quantity.show(outcome, point.seconds)),
            points::median(outcome).map(|median| quantity.show(outcome, median)),
            quantity.interval(outcome).map(|ends| ends.map(units::number).join(" to ")),
            Some(outcome.flags.join(", ")),
        ];
        cells.extend(further.iter().map(|it| Some(it.show(outcome.figure(it.figure)?))));
        cells.into_iter().map(Option::unwrap_or_default).collect()
    };
    let mut header =
        vec!["Run", "Parameters", "Size", "Sustained", "Median", "95% within the launch", "Flags"];
    header.extend(further.iter().map(|it| &*it.figure.title));
    table(&header, points.iter().map(row))
}

/// A column for each run, with the facts in which they differ marked.
pub fn setup(records: &[(String, Record)]) -> Html {
    html! {
        .scroll { table {
            thead { tr { th {} @for (label, _) in records { th { (label) } } } }
            tbody {
                @for fact in &setup::FACTS {
                    @let values = Vec::from_iter(records.iter().map(|run| (fact.read)(&run.1)));
                    @let differs = distinct(&values).len() > 1;
                    tr.differs[differs] {
                        th { (fact.name) @if differs { " (differs)" } }
                        @for value in &values { td { (some_of(value)) } }
                    }
                }
                tr { th { "started" } @for (_, record) in records { td { (record.run.started) } } }
                tr {
                    th { "command" }
                    @for (_, record) in records { td { code { (record.run.command.join(" ")) } } }
                }
                tr { th { "steps" } @for (_, record) in records { td { (steps(record)) } } }
            }
        } }
    }
}

fn steps(record: &Record) -> Html {
    html! {
        @for step in &record.run.steps {
            p {
                code { (step.arguments.join(" ")) }
                br; (step.timed)
            }
        }
    }
}
