//! The answer of scatter-gather: for each record size, where zero-copy wins.

use itertools::Itertools;

use super::sheet::Page;
use crate::record::{Outcome, plain};
use crate::report::points;
use crate::units;

/// A smaller gain, or one inside the intervals, is a tie.
const MARGIN: f64 = 1.03;

#[derive(Clone, Copy, PartialEq)]
enum Winner {
    ZeroCopy,
    CopyOut,
    Neither,
}

pub(super) fn write(page: &mut Page, outcomes: &[&Outcome]) {
    let varies =
        |name: &str| outcomes.iter().filter_map(|it| it.params.get(name)).unique().count() > 1;
    let axis = if varies("deltas") && !varies("chunks") { "deltas" } else { "chunks" };
    let series = |it: &&Outcome| {
        let others = it
            .params
            .iter()
            .filter(|(name, _)| !["mode", axis].contains(&&name[..]) && varies(name));
        let others = others.map(|(name, value)| format!(", {name} {}", plain(value)));
        format!(
            "Records of {} on {}{}",
            units::bytes(it.size),
            it.transport,
            others.collect::<String>()
        )
    };
    let with_axis = outcomes.iter().copied().filter(|it| it.params.contains_key(axis));
    for (name, all) in points::grouped(with_axis, series) {
        let contests = points::grouped(all, |it| it.params[axis].as_u64().unwrap_or(0)).into_iter();
        let contests = contests
            .filter_map(|(count, modes)| Some((count, contest(&modes)?)))
            .sorted_by_key(|it| it.0)
            .collect_vec();
        let words = [
            (Winner::ZeroCopy, "zero-copy wins"),
            (Winner::CopyOut, "copy-out wins"),
            (Winner::Neither, "neither clearly wins"),
        ];
        let clauses = words.into_iter().filter_map(|(winner, words)| {
            let runs = contests.chunk_by(|a, b| a.1.0 == b.1.0).filter(|run| run[0].1.0 == winner);
            let counts = runs
                .map(|run| [run[0].0, run[run.len() - 1].0].iter().dedup().join(" to "))
                .join(", ");
            let gain =
                contests.iter().filter(|it| it.1.0 == winner).map(|it| it.1.1).reduce(f64::max)?;
            let gain = if winner == Winner::Neither {
                String::new()
            } else {
                format!(" (by up to {gain:.2}×)")
            };
            Some(format!("{words} at {axis} {counts}{gain}"))
        });
        let never = contests
            .iter()
            .all(|it| it.1.0 != Winner::ZeroCopy)
            .then(|| "zero-copy never wins".to_owned());
        if !contests.is_empty() {
            page.paragraph(&format!("{name}: {}.", never.into_iter().chain(clauses).join("; ")));
        }
    }
}

/// Who wins between the two modes of one point, and by what factor.
fn contest(modes: &[&Outcome]) -> Option<(Winner, f64)> {
    let time = |mode: &str| {
        modes.iter().find(|it| it.params.get("mode").is_some_and(|it| it == mode))?.time
    };
    let (zero, copy) = (time("zero-copy")?, time("copy-out")?);
    let (winner, quick, slow) = if zero.median < copy.median {
        (Winner::ZeroCopy, zero, copy)
    } else {
        (Winner::CopyOut, copy, zero)
    };
    let is_apart =
        quick.ci95.map_or(quick.max, |[_, high]| high) < slow.ci95.map_or(slow.min, |[low, _]| low);
    let gain = slow.median / quick.median;
    Some((if is_apart && gain > MARGIN { winner } else { Winner::Neither }, gain))
}
