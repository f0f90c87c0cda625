//! The answer to a contest: for each size, where its first side wins.

use itertools::Itertools;

use super::sheet::Page;
use crate::record::{Contest, Outcome, plain};
use crate::{figures, points, units};

/// A smaller gain, or one inside the intervals, is a tie.
const MARGIN: f64 = 1.03;

/// The two sides at one count of the axis.
struct Match {
    count: u64,
    /// The index of a side, or none for a tie.
    winner: Option<usize>,
    gain: f64,
}

pub(super) fn write(page: &mut Page, outcomes: &[&Outcome]) {
    let Some((contest, axis)) = figures::contest(outcomes) else { return };
    let is_other =
        |name: &str| name != contest.param && Some(name) != axis && figures::varies(outcomes, name);
    let series = |it: &&Outcome| {
        let others = it.params.iter().filter(|(name, _)| is_other(name));
        let others = others.map(|(name, value)| format!(", {name} {}", plain(value))).join("");
        format!("{} of {} on {}{others}", contest.sized, units::bytes(it.size), it.transport)
    };
    let count = |it: &&Outcome| axis.map_or(Some(0), |axis| it.params.get(axis)?.as_u64());
    for (name, all) in points::grouped(outcomes.iter().copied(), series) {
        let counts = points::grouped(all, count).into_iter().sorted_by_key(|it| it.0);
        let matches = counts.filter_map(|(count, sides)| judge(contest, count?, &sides));
        let matches = matches.collect_vec();
        let never = matches.iter().all(|it| it.winner != Some(0));
        let never = never.then(|| format!("{} never wins", contest.sides[0]));
        let clauses = [Some(0), Some(1), None].map(|side| clause(contest, axis, &matches, side));
        if !matches.is_empty() {
            let clauses = never.into_iter().chain(clauses.into_iter().flatten()).join("; ");
            page.paragraph(&format!("{name}: {clauses}."));
        }
    }
}

/// Where one side wins, or neither does.
fn clause(
    contest: &Contest,
    axis: Option<&str>,
    all: &[Match],
    side: Option<usize>,
) -> Option<String> {
    let gain = all.iter().filter(|it| it.winner == side).map(|it| it.gain).reduce(f64::max)?;
    let runs = all.chunk_by(|a, b| a.winner == b.winner).filter(|run| run[0].winner == side);
    let span = |run: &[Match]| [run[0].count, run[run.len() - 1].count].iter().dedup().join(" to ");
    let at =
        axis.map(|axis| format!(" at {axis} {}", runs.map(span).join(", "))).unwrap_or_default();
    Some(match side {
        Some(side) => format!("{} wins{at} (by up to {gain:.2}×)", contest.sides[side]),
        None => format!("neither clearly wins{at}"),
    })
}

fn judge(contest: &Contest, count: u64, outcomes: &[&Outcome]) -> Option<Match> {
    let time = |side: &String| {
        outcomes
            .iter()
            .find(|it| it.params.get(&contest.param).map(plain).as_ref() == Some(side))?
            .time
    };
    let times = [time(&contest.sides[0])?, time(&contest.sides[1])?];
    let winner = usize::from(times[0].median >= times[1].median);
    let (quick, slow) = (times[winner], times[1 - winner]);
    let is_apart =
        quick.ci95.map_or(quick.max, |[_, high]| high) < slow.ci95.map_or(slow.min, |[low, _]| low);
    let gain = slow.median / quick.median;
    Some(Match { count, winner: (is_apart && gain > MARGIN).then_some(winner), gain })
}
