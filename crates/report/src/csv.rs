//! A row for each point, in seconds and bytes.

use std::io;

use itertools::Itertools;

use crate::options::name_of;
use crate::record::{Outcome, Record, plain};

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
    for name in all.clone().flat_map(|it| &it.counters).map(|counter| &counter.name).unique() {
        let cell = move |it: &Outcome| it.counters.iter().find(|it| it.name == *name)?.per_message;
        columns.push(number(&format!("{name} per message"), cell));
    }
    let mut writer = csv::Writer::from_writer(to);
    writer.write_record(columns.iter().map(|(title, _)| title))?;
    for outcome in all {
        writer.write_record(columns.iter().map(|(_, cell)| cell(outcome).unwrap_or_default()))?;
    }
    writer.flush()
}
