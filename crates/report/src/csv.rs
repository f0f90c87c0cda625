//! A row for each point, and for each direction of a host that `diagnose` has measured, in seconds and bytes.

use std::io;

use itertools::Itertools;

use crate::options::name_of;
use crate::record::{HostOutcome, Links, Outcome, Record, Time, plain};

/// A title, and the cell of an outcome.
type Column<'a> = (String, Box<dyn Fn(&Outcome) -> Option<String> + 'a>);

fn text<'a>(title: &str, cell: impl Fn(&Outcome) -> Option<String> + 'a) -> Column<'a> {
    (inert(title), Box::new(move |it| Some(inert(&cell(it)?))))
}

fn number<'a>(title: &str, cell: impl Fn(&Outcome) -> Option<f64> + 'a) -> Column<'a> {
    (inert(title), Box::new(move |it| Some(format!("{:e}", cell(it)?))))
}

/// A spreadsheet would run text that starts like a formula.
fn inert(text: &str) -> String {
    let quote = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    format!("{quote}{text}")
}

/// Of two columns with one title, a reader would silently take one for the other.
fn unused(columns: &[Column], field: &str, name: &str) -> String {
    let is_taken = columns.iter().any(|(title, _)| *title == inert(name));
    if is_taken { format!("{field}.{name}") } else { name.into() }
}

/// The fixed columns come first, then one for each parameter, figure and counter in the record.
pub fn write(record: &Record, to: impl io::Write) -> io::Result<()> {
    let mut columns = vec![
        text("pattern", |it| Some(it.pattern.clone())),
        text("transport", |it| Some(it.transport.clone())),
        text("size", |it| Some(it.size.to_string())),
        text("measure", |it| Some(name_of(&it.measure))),
        number("median", |it| Some(it.time?.median)),
        number("ci95_low", |it| Some(it.time?.ci95?[0])),
        number("ci95_high", |it| Some(it.time?.ci95?[1])),
        number("mean", |it| Some(it.time?.mean)),
        number("min", |it| Some(it.time?.min)),
        number("max", |it| Some(it.time?.max)),
        number("p99", |it| Some(it.tail?.p99)),
        number("p999", |it| it.tail?.p999),
        number("messages_per_second", |it| it.messages_per_second),
        number("bytes_per_second", |it| it.bytes_per_second),
        text("samples", |it| Some(it.samples.to_string())),
        text("messages", |it| Some(it.messages.to_string())),
        text("verified", |it| Some(it.verified.to_string())),
        text("flags", |it| Some(it.flags.join(" "))),
        text("skipped", |it| it.skipped.clone()),
        text("slowest_rank", |it| Some(it.slowest_rank?.to_string())),
        text("slowest_host", |it| Some(record.host(it.slowest_rank?).into())),
        number("sustained_messages_per_second", |it| it.sustained_messages_per_second),
        number("sustained_bytes_per_second", |it| it.sustained_bytes_per_second),
        text("verified_messages", |it| Some(it.verified_messages?.to_string())),
    ];
    let all = record.results.iter();
    let params = all.clone().flat_map(|it| it.params.keys()).filter(|&name| name != "measure");
    for name in params.sorted().dedup() {
        let title = unused(&columns, "params", name);
        columns.push(text(&title, move |it| it.params.get(name).map(plain)));
    }
    for key in all.clone().flat_map(|it| it.figures.keys()).sorted().dedup() {
        let cell = move |it: &Outcome| it.figures.get(key).copied().filter(|it| it.is_finite());
        columns.push(number(&unused(&columns, "figures", key), cell));
    }
    for key in all.clone().flat_map(|it| it.figures_ci95.keys()).sorted().dedup() {
        for (end, name) in ["low", "high"].into_iter().enumerate() {
            let title = unused(&columns, "figures", &format!("{key}_ci95_{name}"));
            columns.push(number(&title, move |it| Some(it.figures_ci95.get(key)?[end])));
        }
    }
    for name in all.clone().flat_map(|it| &it.counters).map(|counter| &counter.name).unique() {
        let cell = move |it: &Outcome| it.counters.iter().find(|it| it.name == *name)?.per_message;
        columns.push(number(&format!("{name} per message"), cell));
    }
    let has_hosts = all.clone().any(|it| !hosts(it).is_empty());
    let mut writer = csv::Writer::from_writer(to);
    let titles = columns.iter().map(|(title, _)| &title[..]);
    writer.write_record(titles.chain(HOST_COLUMNS.into_iter().filter(|_| has_hosts)))?;
    for outcome in all {
        let cells = |row: &Outcome| columns.iter().map(|(_, cell)| cell(row)).collect_vec();
        let blank = std::iter::repeat_n(None, if has_hosts { HOST_COLUMNS.len() } else { 0 });
        writer
            .write_record(cells(outcome).into_iter().chain(blank).map(Option::unwrap_or_default))?;
        for host in hosts(outcome) {
            let row = cells(&as_point(outcome, host)).into_iter().chain(host_cells(host));
            writer.write_record(row.map(Option::unwrap_or_default))?;
        }
    }
    writer.flush()
}

const HOST_COLUMNS: [&str; 6] =
    ["host", "adapter", "direction", "loaded_bytes_per_second", "resent", "suspect"];

fn hosts(outcome: &Outcome) -> &[HostOutcome] {
    let diagnosis =
        outcome.diagnosis.as_ref().filter(|_| outcome.description.links == Some(Links::Hosts));
    diagnosis.map_or(&[], |it| &it.hosts)
}

fn host_cells(host: &HostOutcome) -> [Option<String>; 6] {
    let [loaded, resent] =
        [host.loaded_bytes_per_second, host.resent].map(|it| Some(format!("{:e}", it?)));
    let names = [Some(&host.host), host.adapter.as_ref()].map(|it| Some(inert(it?)));
    let [name, adapter] = names;
    [
        name,
        adapter,
        Some(name_of(&host.direction)),
        loaded,
        resent,
        Some(host.is_suspect.to_string()),
    ]
}

/// The point's identity, with the host's figures.
fn as_point(outcome: &Outcome, host: &HostOutcome) -> Outcome {
    let rate = host.time.map(f64::recip);
    let is_rate = outcome.sustained_messages_per_second.is_some();
    Outcome {
        pattern: outcome.pattern.clone(),
        transport: outcome.transport.clone(),
        size: outcome.size,
        measure: outcome.measure,
        params: outcome.params.clone(),
        verified: outcome.verified,
        time: host.time.map(|it| Time { mean: it, median: it, min: it, max: it, ci95: None }),
        messages_per_second: rate,
        bytes_per_second: host.bytes_per_second,
        sustained_messages_per_second: rate.filter(|_| is_rate),
        sustained_bytes_per_second: host.bytes_per_second.filter(|_| is_rate),
        ..Outcome::default()
    }
}
