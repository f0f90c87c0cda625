//! A row for each point, in seconds and bytes.

use std::io;

use itertools::Itertools;

use crate::options::name_of;
use crate::record::{Outcome, Record, plain};

type Cell<'a> = Box<dyn Fn(&Outcome) -> Option<String> + 'a>;

/// A spreadsheet would run text that starts like a formula.
fn inert(text: &str) -> String {
    let quote = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    format!("{quote}{text}")
}

/// The fixed columns come first, then one for each parameter, figure and counter in the record.
pub fn write(record: &Record, to: impl io::Write) -> io::Result<()> {
    let text = |title: &str, cell: fn(&Outcome) -> Option<String>| {
        (title.to_owned(), Box::new(move |it: &Outcome| cell(it).map(|it| inert(&it))) as Cell)
    };
    let number = |title: &str, cell: fn(&Outcome) -> Option<f64>| {
        (
            title.to_owned(),
            Box::new(move |it: &Outcome| cell(it).map(|it| format!("{it:e}"))) as Cell,
        )
    };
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
        ("slowest_host".into(), Box::new(|it| Some(inert(record.host(it.slowest_rank?))))),
        number("sustained_messages_per_second", |it| it.sustained_messages_per_second),
        number("sustained_bytes_per_second", |it| it.sustained_bytes_per_second),
        text("verified_messages", |it| Some(it.verified_messages?.to_string())),
    ];
    let all = record.results.iter();
    for name in all
        .clone()
        .flat_map(|it| it.params.keys())
        .filter(|&name| name != "measure")
        .sorted()
        .dedup()
    {
        columns.push((inert(name), Box::new(move |it| Some(inert(&plain(it.params.get(name)?))))));
    }
    for name in all.clone().flat_map(|it| it.figures.keys()).sorted().dedup() {
        columns
            .push((inert(name), Box::new(move |it| Some(format!("{:e}", it.figures.get(name)?)))));
    }
    for name in all.clone().flat_map(|it| &it.counters).map(|counter| &counter.name).unique() {
        let cell = move |it: &Outcome| {
            Some(format!("{:e}", it.counters.iter().find(|it| it.name == *name)?.per_message?))
        };
        columns.push((inert(&format!("{name} per message")), Box::new(cell)));
    }
    let mut writer = csv::Writer::from_writer(to);
    writer.write_record(columns.iter().map(|(title, _)| title))?;
    for outcome in all {
        writer.write_record(columns.iter().map(|(_, cell)| cell(outcome).unwrap_or_default()))?;
    }
    writer.flush()
}
