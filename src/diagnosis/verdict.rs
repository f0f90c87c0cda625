//! Findings and figures in the record's words.

use indexmap::IndexMap;
use itertools::Itertools;

use super::findings::{Finding, Part, Side, Symptom};
use super::procedure::Conclusion;
use super::site::{Port, Site};
use crate::record::{
    Diagnosis, Direction, HostOutcome, Measure, Suspect, SuspectKind, UplinkOutcome,
};
use crate::report::hostlist;
use crate::units::{counted, number, some_of};

/// What a rate is of.
#[derive(Clone, Copy)]
pub struct Figures {
    pub measure: Measure,
    pub size: usize,
}

impl Figures {
    /// A rate in the unit that people quote, as it is printed, so that ratios can be worked out again.
    fn shown(self, rate: f64) -> (f64, &'static str) {
        let (value, unit) = match (self.measure, self.size) {
            (Measure::Latency, _) => (1e6 / rate, "µs"),
            (Measure::Rate, 0) => (rate / 1e6, "M msg/s"),
            (Measure::Rate, size) => (rate * size as f64 / 1e6, "MB/s"),
        };
        (number(value).parse().unwrap_or(value), unit)
    }

    /// `5.980 MB/s, 0.50× the 11.95 MB/s`.
    fn against(self, rate: f64, usual: f64) -> String {
        let [(own, unit), (usual, _)] = [rate, usual].map(|it| self.shown(it));
        let digits = if own < 0.05 * usual { 3 } else { 2 };
        format!("{} {unit}, {:.digits$}× the {} {unit}", number(own), own / usual, number(usual))
    }

    /// The record's account of a diagnosis, without the ports' counters.
    pub fn diagnosis(self, site: &Site, found: &Conclusion) -> Diagnosis {
        let bytes = |rate: f64| rate * self.size as f64;
        let hosts = found.ends.iter().map(|end| {
            let Port { host, name, .. } = &site.ports[end.port];
            HostOutcome {
                host: host.clone(),
                adapter: name.clone(),
                direction: direction([end.side]),
                time: end.rate.filter(|&rate| rate > 0.0).map(f64::recip),
                bytes_per_second: end.rate.map(bytes),
                loaded_bytes_per_second: end.loaded.map(bytes),
                resent: (end.losses.packets > 0)
                    .then(|| end.losses.resent as f64 / end.losses.packets as f64),
                is_suspect: end.is_blamed,
            }
        });
        let uplinks = found.uplinks.iter().map(|it| UplinkOutcome {
            leaf: site.ports[it.port].leaf.clone().unwrap_or(site.ports[it.port].host.clone()),
            adapter: site.ports[it.port].name.clone(),
            direction: direction([Some(it.side)]),
            hosts: it.flows,
            bytes_per_second: bytes(it.rate),
            is_suspect: it.is_thin,
        });
        Diagnosis {
            rounds: found.rounds,
            noise: found.noise,
            smallest_loss: found.smallest_loss,
            oversubscription: found.oversubscription,
            hosts: hosts.collect(),
            uplinks: uplinks.collect(),
            notes: [site.notes.clone(), found.notes.clone()].concat(),
            counters: vec![],
        }
    }
}

fn direction(sides: impl IntoIterator<Item = Option<Side>>) -> Direction {
    match sides.into_iter().all_equal_value() {
        Ok(Some(Side::Out)) => Direction::Out,
        Ok(Some(Side::In)) => Direction::In,
        _ => Direction::Both,
    }
}

/// One suspect for each part, with all that was found of it in any direction and on any rail.
pub fn suspects(site: &Site, findings: &[Finding], figures: Figures) -> Vec<Suspect> {
    let mut parts = IndexMap::<_, Vec<&Finding>>::new();
    for finding in findings {
        let kind = match finding.part {
            Part::Port(_) => SuspectKind::Host,
            Part::Group(_) => SuspectKind::Group,
            Part::Pair(_) => SuspectKind::Pair,
        };
        let hosts = finding.part.ports().iter().map(|&port| &site.ports[port].host).unique();
        parts.entry((kind, hosts.sorted().collect_vec())).or_default().push(finding);
    }
    let parts = parts.into_iter().sorted_by_key(|((kind, _), _)| *kind);
    parts.map(|((kind, _), findings)| suspect(site, kind, &findings, figures)).collect()
}

fn suspect(site: &Site, kind: SuspectKind, findings: &[&Finding], figures: Figures) -> Suspect {
    let ports = findings[0].part.ports().iter().map(|&port| &site.ports[port]);
    let mut hosts = ports.clone().map(|port| port.host.clone()).unique().collect_vec();
    if kind == SuspectKind::Group || findings[0].side.is_none() {
        hosts.sort_by_key(|it| (it.len(), it.clone()));
    }
    let names = findings.iter().filter_map(|it| site.ports[it.part.ports()[0]].name.clone());
    let names = names.unique().collect_vec();
    let on = if names.is_empty() { String::new() } else { format!(" ({})", some_of(&names)) };
    let leaf = ports.map(|port| port.leaf.as_ref()).all_equal_value().ok().flatten();
    let is_everyone = site.ports.iter().map(|port| &port.host).unique().count() == hosts.len();
    let who = match (kind, &hosts[..], leaf) {
        (SuspectKind::Pair, [only], _) => {
            let [from, to] = [0, 1].map(|end| site.ports[findings[0].part.ports()[end]].rank);
            format!("on {only}, the link from rank {from} to rank {to}")
        }
        (SuspectKind::Pair, [a, b], _) if findings[0].side.is_some() => {
            format!("the link from {a} to {b}{on}")
        }
        (SuspectKind::Pair, [a, b], _) => format!("the link between {a} and {b}{on}"),
        (SuspectKind::Group, ..) if is_everyone => {
            format!("the network between {}{on}", hostlist::compress(&hosts))
        }
        (SuspectKind::Group, _, Some(leaf)) => {
            format!("the uplink of {leaf}{on}, with {},", hostlist::compress(&hosts))
        }
        (SuspectKind::Group, ..) => format!("the uplink of {}{on}", hostlist::compress(&hosts)),
        _ => format!("{}{on}", hosts[0]),
    };
    // Of several rails, the first speaks for all.
    let is_reversed =
        |it: &Finding| kind == SuspectKind::Pair && site.ports[it.part.ports()[0]].host != hosts[0];
    let side =
        |it: &Finding| it.side.map(|side| if is_reversed(it) { side.opposite() } else { side });
    let distinct = findings.iter().unique_by(|it| (side(it), std::mem::discriminant(&it.symptom)));
    let clauses = distinct.map(|it| clause(kind, side(it), it, leaf.is_some(), figures));
    let alone = findings.iter().filter_map(|it| match it.symptom {
        Symptom::Slow { rate, .. } | Symptom::Thin { alone: rate, .. } => Some(rate),
        Symptom::Dead | Symptom::Narrow | Symptom::Patchy { .. } => Some(0.0),
        Symptom::Fitful { .. } | Symptom::Lossy { .. } | Symptom::Down => None,
    });
    let mut advice = findings
        .iter()
        .map(|it| advice(kind, it.symptom, hosts.len(), is_everyone, leaf.is_some()))
        .unique();
    Suspect {
        reason: format!("{who} {}", clauses.unique().join(", and ")),
        hosts: hosts.clone(),
        kind: Some(kind),
        adapters: names,
        direction: Some(direction(findings.iter().map(|it| side(it)))),
        advice: Some(advice.join(". ")),
        messages_per_second: alone.min_by(f64::total_cmp),
        result: None,
    }
}

fn clause(
    kind: SuspectKind,
    side: Option<Side>,
    finding: &Finding,
    has_leaf: bool,
    figures: Figures,
) -> String {
    let verb = match (kind, side) {
        (_, None) => "answers in",
        (SuspectKind::Pair, Some(Side::Out)) => "carries",
        (SuspectKind::Pair, Some(Side::In)) => "carries back",
        (_, Some(Side::Out)) => "sends",
        (_, Some(Side::In)) => "receives",
    };
    match finding.symptom {
        Symptom::Slow { rate: 0.0, .. } => "has stopped carrying messages".into(),
        Symptom::Slow { rate, healthy } => {
            format!("{verb} {} of a healthy flow", figures.against(rate, healthy))
        }
        Symptom::Thin { rate, usual, .. } => {
            let like = match has_leaf {
                true => "like leaves".into(),
                false => {
                    format!("{} under load elsewhere", counted(finding.part.ports().len(), "host"))
                }
            };
            format!("{verb} {} of {like}", figures.against(rate, usual))
        }
        Symptom::Fitful { seconds, rate, usual } => format!(
            "{} as little as {} that is usual (slow for {seconds:.1} s in all)",
            side.map_or("carries", |_| verb),
            figures.against(rate, usual),
        ),
        Symptom::Lossy { packets, resent } => format!(
            "loses what it {verb}: {resent} of {packets} packets ({:.1}%) were sent again",
            100.0 * resent as f64 / packets as f64
        ),
        Symptom::Down => "is down".into(),
        Symptom::Dead if kind == SuspectKind::Host => "reaches no other host".into(),
        Symptom::Dead => "carries nothing".into(),
        Symptom::Narrow => "passes small messages but no large ones".into(),
        Symptom::Patchy { failed, tried, is_narrow } => {
            let what = if is_narrow { "passes only small messages to" } else { "cannot talk to" };
            format!("{what} {failed} of {tried} hosts")
        }
    }
}

fn advice(
    kind: SuspectKind,
    symptom: Symptom,
    hosts: usize,
    is_everyone: bool,
    has_leaf: bool,
) -> &'static str {
    match (kind, symptom) {
        (_, Symptom::Narrow | Symptom::Patchy { is_narrow: true, .. }) => {
            "Compare the MTU of the adapters and of every switch port on the way; if the library \
             uses several adapters, one may be dead"
        }
        (SuspectKind::Group, Symptom::Fitful { .. }) if is_everyone => {
            "No one host explains it. Read the switches' logs for the times of the spells; with \
             --topology, a leaf's uplink can be named"
        }
        (SuspectKind::Host, Symptom::Fitful { .. }) => {
            "Read its log for the times of the spells, and check its adapter's temperature; then \
             swap its cable or adapter"
        }
        (SuspectKind::Pair, _) if hosts == 1 => {
            "Check where the two ranks are bound, and what else runs there"
        }
        (SuspectKind::Pair, Symptom::Dead) => {
            "Check the routes, firewalls and partitions between the two"
        }
        (SuspectKind::Pair, _) => "Trace the route between the two, and check its switch ports",
        (SuspectKind::Group, _) if is_everyone => {
            "Check the firewalls and the routes, and that the adapter is one that leads to the others"
        }
        (SuspectKind::Group, Symptom::Thin { .. }) if !has_leaf => {
            "Check the cables between their switch and the next level; the hosts are not at fault. \
             If it has more of the job's hosts than other switches, judge it again with --topology"
        }
        (SuspectKind::Group, _) => {
            "Check the cables between their switch and the next level; the hosts are not at fault"
        }
        (_, Symptom::Down) => "Check its cable and its switch port, or bring it up",
        (_, Symptom::Dead | Symptom::Patchy { .. } | Symptom::Slow { rate: 0.0, .. }) => {
            "Check its cable, switch port, address and firewall"
        }
        (_, Symptom::Lossy { .. }) => "Clean or replace its cable, then try another switch port",
        _ => {
            "Check its link's rate and its PCIe slot (rankbench doctor), then swap its cable or adapter"
        }
    }
}
