//! A diagnosis in a few lines, however many hosts there are: the spread, the worst, and the load.

use itertools::Itertools;

use super::sheet::{Column, Page};
use crate::options::name_of;
use crate::points::{self, Quantity};
use crate::record::{Diagnosis, HostOutcome, Measure, Outcome};
use crate::stats::median;
use crate::units::{bytes, counted, number};

const WORST_SHOWN: usize = 4;
const MOST_ADAPTERS_SHOWN: usize = 4;

/// With `lists_all`, every host and every uplink gets a row.
pub(super) fn write(page: &mut Page, outcome: &Outcome, lists_all: bool) {
    let Some(diagnosis) = &outcome.diagnosis else { return };
    let rows = points::against_like(diagnosis);
    if rows.is_empty() {
        return;
    }
    let quantity = Quantity::of(outcome);
    let spread = |rows: &[&HostOutcome]| {
        let times = rows.iter().filter_map(|it| it.time).sorted_by(f64::total_cmp).collect_vec();
        let value = |seconds: Option<f64>| {
            seconds.map_or("-".into(), |it| number(quantity.value(outcome, it)))
        };
        let [best, middle, worst] =
            [times.first().copied(), median(&times), times.last().copied()].map(value);
        format!("median {middle} {}, worst {worst}, best {best}", quantity.unit())
    };
    let adapters = points::grouped(&diagnosis.hosts, |it| &it.adapter);
    let spreads = match adapters.len() {
        2..=MOST_ADAPTERS_SHOWN => adapters
            .iter()
            .map(|(name, rows)| format!("{} {}", name.as_deref().unwrap_or(""), spread(rows)))
            .join("; "),
        _ => spread(&diagnosis.hosts.iter().collect_vec()),
    };
    let what =
        format!("{} alone on {}, {}", quantity.name(), outcome.transport, bytes(outcome.size));
    page.paragraph(&format!("Each host's {what}: {spreads}."));
    if outcome.measure == Measure::Rate || lists_all {
        page.table(columns(
            outcome,
            &rows[..if lists_all { rows.len() } else { rows.len().min(WORST_SHOWN) }],
        ));
    }
    if lists_all {
        page.table(uplinks(diagnosis));
    }
    let notes = load(diagnosis).into_iter().chain(diagnosis.notes.iter().cloned());
    let text = notes.map(|note| note + ".").join(" ");
    if !text.is_empty() {
        page.paragraph(&text);
    }
}

fn megabytes(rate: f64) -> String {
    number(rate / 1e6)
}

fn columns(outcome: &Outcome, rows: &[(&HostOutcome, f64)]) -> Vec<Column> {
    let quantity = Quantity::of(outcome);
    let is_rate = outcome.measure == Measure::Rate;
    vec![
        Column::key("worst\nhosts", rows, |(it, _)| Some(it.host.clone())),
        Column::words("adapter", rows, |(it, _)| it.adapter.clone()),
        Column::words("direction", rows, |(it, _)| is_rate.then(|| name_of(&it.direction))),
        Column::figures(&format!("alone\n{}", quantity.unit()), rows, |(it, _)| {
            Some(number(quantity.value(outcome, it.time?)))
        }),
        Column::figures("under load\nMB/s", rows, |(it, _)| {
            it.loaded_bytes_per_second.map(megabytes)
        }),
        Column::figures("packets\nresent %", rows, |(it, _)| {
            Some(format!("{:.2}", 100.0 * it.resent?))
        }),
        Column::words("", rows, |(it, _)| it.is_suspect.then(|| "suspect".into())),
    ]
}

fn uplinks(Diagnosis { uplinks, .. }: &Diagnosis) -> Vec<Column> {
    vec![
        Column::key("leaf", uplinks, |it| Some(it.leaf.clone())),
        Column::words("adapter", uplinks, |it| it.adapter.clone()),
        Column::words("direction", uplinks, |it| Some(name_of(&it.direction))),
        Column::figures("hosts", uplinks, |it| Some(it.hosts.to_string())),
        Column::figures("uplink\nMB/s", uplinks, |it| Some(megabytes(it.bytes_per_second))),
        Column::words("", uplinks, |it| it.is_suspect.then(|| "suspect".into())),
    ]
}

/// What the fabric does under load, which is its design and no fault.
fn load(diagnosis: &Diagnosis) -> Option<String> {
    /// Below this, noise could be all there is to it.
    const OVERSUBSCRIBED: f64 = 1.15;
    let sound = diagnosis.uplinks.iter().filter(|it| !it.is_suspect).collect_vec();
    if !sound.is_empty() {
        let rate = megabytes(median(&sound.iter().map(|it| it.bytes_per_second).collect_vec())?);
        let hosts = counted(
            median(&sound.iter().map(|it| it.hosts as f64).collect_vec())? as usize,
            "host",
        );
        let design = diagnosis.oversubscription.map(|ratio| match ratio < OVERSUBSCRIBED {
            true => ": no oversubscription".into(),
            false => format!(
                ": {ratio:.1}:1 oversubscription, which the leaves share and is the fabric's design"
            ),
        });
        let design = design.unwrap_or_default();
        return Some(format!(
            "Under load, the median leaf's uplink carries {rate} MB/s for {hosts}{design}"
        ));
    }
    let rates =
        diagnosis.hosts.iter().filter_map(|it| it.loaded_bytes_per_second.zip(it.bytes_per_second));
    let (loaded, alone) = rates.fold((0.0, 0.0), |sums, it| (sums.0 + it.0, sums.1 + it.1));
    (alone > 0.0).then(|| {
        format!(
            "With all hosts sending and receiving at random, a flow keeps {:.0}% of its rate",
            100.0 * loaded / alone
        )
    })
}
