//! Descriptions for records that were saved without any. Only this file knows patterns by name.

use crate::record::Better::{Higher, Neither};
use crate::record::Unit::{BytesPerSecond, Number, PerSecond, Seconds};
use crate::record::{Contest, Figure, Links, Measure, Osu, OsuLayout, Outcome, Record};

const ALGORITHM: &str = "algorithm_bytes_per_second";
const BUS: &str = "bus_bytes_per_second";
const FIGURES: [Figure; 12] = [
    Figure::FAIRNESS,
    Figure::RANK_MEAN,
    Figure::new(ALGORITHM, "algorithm", BytesPerSecond, Higher),
    Figure::new(BUS, "bus", BytesPerSecond, Higher),
    Figure::new("successes", "successes", Number, Neither),
    Figure::new("successes_per_second", "success rate", PerSecond, Higher),
    Figure::new("pair_bytes_per_second", "mean pair", BytesPerSecond, Higher),
    Figure::new("records_per_second", "records", PerSecond, Higher),
    Figure::new("build_seconds", "build", Seconds, Neither),
    Figure::new("copy_seconds", "copy", Seconds, Neither),
    Figure::new("post_seconds", "post", Seconds, Neither),
    Figure::new("wait_seconds", "wait", Seconds, Neither),
];

pub fn described(mut record: Record) -> Record {
    if !std::mem::replace(&mut record.is_described, true) {
        record.results.iter_mut().for_each(describe);
    }
    record
}

fn describe(outcome: &mut Outcome) {
    // A barrier was saved with a bus bandwidth of zero.
    let has_bus = outcome.figures.contains_key(BUS) && outcome.pattern != "barrier";
    let Outcome { pattern, params, resolved, figures, description, .. } = outcome;
    figures.extend(outcome.bytes_per_second.filter(|_| has_bus).map(|it| (ALGORITHM.into(), it)));
    let applies = |it: &Figure| figures.contains_key(&*it.key) && (has_bus || it.key != BUS);
    description.figures = FIGURES.into_iter().filter(applies).collect();
    let is_set = |name: &String| params.contains_key(name) || resolved.contains_key(name);
    let sizes = ["region", "bound", "delta_size", "inline"].map(String::from);
    description.sizes = sizes.into_iter().filter(is_set).collect();
    description.both_ways = params.get("bidirectional").is_some_and(|it| it == true);
    if params.get("persist").is_some_and(|it| it == "none") {
        description.notes = vec!["persist none: not durable".into()];
    }
    description.links = match pattern.as_str() {
        "all-pairs" => Some(Links::All),
        "bisection" => Some(Links::WorstPairing),
        _ => None,
    };
    description.contest = (pattern == "scatter-gather").then(|| Contest {
        param: "mode".into(),
        sides: ["zero-copy".into(), "copy-out".into()],
        axes: vec!["chunks".into(), "deltas".into()],
        sized: "Records".into(),
    });
    outcome.description.osu = osu(outcome);
}

fn osu(outcome: &Outcome) -> Option<Osu> {
    use Measure::Rate;
    use OsuLayout::{Bandwidth, Barrier, Collective, Latency, MessageRate};
    let is_multi = outcome.per_rank.iter().filter(|rank| !rank.peers.is_empty()).count() > 2;
    let both_ways = outcome.description.both_ways;
    let (title, layout) = match (outcome.pattern.as_str(), outcome.measure) {
        ("bandwidth", Rate) if both_ways => ("MPI Bi-Directional Bandwidth", Bandwidth),
        ("bandwidth", Rate) if is_multi => ("MPI Multiple Bandwidth / Message Rate", MessageRate),
        ("bandwidth", Rate) => ("MPI Bandwidth", Bandwidth),
        ("write", Rate) => ("MPI_Put Bandwidth", Bandwidth),
        ("read", Rate) => ("MPI_Get Bandwidth", Bandwidth),
        (_, Rate) => return None,
        ("ping-pong", _) if is_multi => ("MPI Multi Latency", Latency),
        ("ping-pong", _) => ("MPI Latency", Latency),
        ("write", _) => ("MPI_Put Latency", Latency),
        ("read", _) => ("MPI_Get latency", Latency),
        ("cas", _) => ("MPI_Compare_and_swap latency", Latency),
        ("fetch-add", _) => ("MPI_Fetch_and_op latency", Latency),
        ("barrier", _) => ("MPI Barrier Latency", Barrier),
        ("broadcast", _) => ("MPI Broadcast Latency", Collective),
        ("reduce", _) => ("MPI Reduce Latency", Collective),
        ("allreduce", _) => ("MPI Allreduce Latency", Collective),
        ("gather", _) => ("MPI Gather Latency", Collective),
        ("scatter", _) => ("MPI Scatter Latency", Collective),
        ("allgather", _) => ("MPI Allgather Latency", Collective),
        ("reduce-scatter", _) => ("MPI Reduce_scatter Latency", Collective),
        ("alltoall", _) => ("MPI All-to-All Personalized Exchange Latency", Collective),
        _ => return None,
    };
    Some(Osu { title: title.into(), layout })
}
