//! The order of a diagnosis, and what comes of it.

use std::collections::HashSet;

use itertools::Itertools;

use super::fabric::{Fabric, Reading};
use super::findings::{Finding, Part, Side, Symptom};
use super::inquiry::Inquiry;
use super::norm::{Norm, mean, median};
use super::pairs::Link;
use super::rounds::{self, Desk};
use super::site::Site;
use super::uplinks::Uplink;
use crate::record::Measure;
use crate::{Result, seed};

/// With fewer ports, a group cannot be told from its hosts without a topology.
const FEWEST_TO_INFER: usize = 6;

pub struct Question<'a> {
    pub site: &'a Site,
    pub measure: Measure,
    pub seed: u64,
    /// Whether a rate meets the limits.
    pub limits: &'a dyn Fn(f64) -> bool,
    /// The links of a full map, if there is one, and whether they had as much work as a flow has.
    pub links: &'a mut [Link],
    pub are_links_like_flows: bool,
}

/// One direction of a port.
pub struct EndFigures {
    pub port: usize,
    pub side: Option<Side>,
    /// Where nothing disturbed it, and its mean flow across a loaded fabric.
    pub rate: Option<f64>,
    pub loaded: Option<f64>,
    pub losses: Reading,
    pub is_cleared: bool,
    pub is_blamed: bool,
}

#[derive(Default)]
pub struct Conclusion {
    pub findings: Vec<Finding>,
    pub rounds: usize,
    pub ends: Vec<EndFigures>,
    pub(super) uplinks: Vec<Uplink>,
    /// What the ports of a sound leaf could send, over what its uplink carries.
    pub oversubscription: Option<f64>,
    /// The smallest loss of a host that would have shown, and the noise of one reading.
    pub smallest_loss: Option<f64>,
    pub noise: f64,
    pub notes: Vec<String>,
}

/// The loss that is never a fault. Hops add to latency; within a host, sockets and caches differ.
fn tolerance(measure: Measure, is_within_host: bool) -> f64 {
    match (measure, is_within_host) {
        (Measure::Rate, false) => 0.07,
        (Measure::Latency, false) => 0.5,
        (Measure::Rate, true) => 2.0 / 3.0,
        (Measure::Latency, true) => 0.8,
    }
}

pub fn diagnose(fabric: &mut dyn Fabric, question: Question) -> Result<Conclusion> {
    let Question { site, measure, seed, limits, .. } = question;
    let rails = site.rails().into_iter().filter(|rail| rail.len() > 1).collect_vec();
    let desks = rails.iter().map(|_| Desk::default()).collect_vec();
    let inquiries = rails.into_iter().zip(&desks).zip(0..).map(|((ports, desk), number)| {
        let mut inquiry = Inquiry::new(desk, site, ports, limits, seed::derive([seed, number]));
        inquiry.is_two_way = measure == Measure::Latency;
        examine(inquiry, site, tolerance(measure, false))
    });
    let (examined, rounds) = rounds::conduct(fabric, &desks, inquiries)?;
    let mut found =
        Conclusion { findings: rounds::findings(&desks), rounds, ..Conclusion::default() };
    let examined = examined.into_iter().flatten().collect_vec();
    let mut ratios = vec![];
    let norm = examined.first().map(|(inquiry, _)| inquiry.norm.clone());
    for (inquiry, uplinks) in examined {
        found.ends.extend(ends(&inquiry));
        found.noise = found.noise.max(inquiry.norm.noise);
        found.smallest_loss =
            Some(inquiry.norm.smallest_loss().max(found.smallest_loss.unwrap_or(0.0)));
        // Where the hosts are the limit, that says nothing of the design.
        let sound = uplinks.iter().filter(|it| !it.is_thin && inquiry.norm.is_steady());
        ratios.extend(sound.map(|it| it.flows as f64 * inquiry.norm.rate / it.rate));
        found
            .uplinks
            .extend(uplinks.into_iter().map(|it| Uplink { port: inquiry.ports[it.port], ..it }));
    }
    found.oversubscription = (!ratios.is_empty()).then(|| median(&ratios));
    found.notes.extend(site.unpaired().filter(|_| question.links.is_empty()));
    judge_links(fabric, question, norm, &mut found)?;
    Ok(found)
}

/// None if the rail carries nothing.
async fn examine<'a>(
    mut inquiry: Inquiry<'a>,
    site: &Site,
    tolerance: f64,
) -> Option<(Inquiry<'a>, Vec<Uplink>)> {
    inquiry.find_norm(tolerance).await.then_some(())?;
    let has_topology = inquiry.ports.iter().any(|&port| site.ports[port].leaf.is_some());
    let mut uplinks = vec![];
    if has_topology || inquiry.is_two_way || inquiry.size() < FEWEST_TO_INFER {
        inquiry.clear().await;
        if has_topology && !inquiry.is_two_way {
            uplinks = inquiry.compare_uplinks().await;
        }
        inquiry.measure_spread().await;
    } else {
        let load = inquiry.load_all().await;
        inquiry.infer_from_load(&load).await;
        inquiry.clear().await;
        inquiry.measure_spread().await;
        inquiry.infer_from_open_ends(&load).await;
    }
    inquiry.confirm().await;
    inquiry.look_for_loss().await;
    Some((inquiry, uplinks))
}

fn ends(inquiry: &Inquiry) -> Vec<EndFigures> {
    let sides = Side::BOTH.into_iter().take(if inquiry.is_two_way { 1 } else { 2 });
    let figures = |(port, side): (usize, Side)| {
        let end = inquiry.end(port, side);
        EndFigures {
            port: inquiry.ports[port],
            side: (!inquiry.is_two_way).then_some(side),
            rate: inquiry.own_rate(port, side),
            loaded: (!end.loaded.is_empty()).then(|| mean(&end.loaded)),
            losses: inquiry.losses(port, side),
            is_cleared: inquiry.is_cleared(port, side),
            is_blamed: end.is_blamed,
        }
    };
    (0..inquiry.size()).cartesian_product(sides).map(figures).collect()
}

/// Links across hosts are held to the rails' `norm`, and those within a host to each other.
fn judge_links(
    fabric: &mut dyn Fabric,
    question: Question,
    norm: Option<Norm>,
    found: &mut Conclusion,
) -> Result<()> {
    let Question { site, measure, seed, limits, links, are_links_like_flows } = question;
    let desk = [Desk::default()];
    desk[0].findings.replace(std::mem::take(&mut found.findings));
    let explains = explanation(site, &desk[0].findings.borrow(), norm.as_ref());
    let open: HashSet<_> =
        found.ends.iter().filter(|it| !it.is_cleared).map(|it| (it.port, it.side)).collect();
    let is_open = |flow: [usize; 2]| {
        flow.into_iter()
            .zip(Side::BOTH)
            .any(|(port, side)| [Some(side), None].iter().any(|&it| open.contains(&(port, it))))
    };
    let (within, across): (Vec<_>, Vec<_>) = links
        .iter_mut()
        .partition(|link| link.flow.iter().map(|&it| &site.ports[it].host).all_equal());
    for (mut links, norm) in [(across, norm), (within, None)] {
        let is_within_host = links
            .first()
            .is_some_and(|it| it.flow.iter().map(|&it| &site.ports[it].host).all_equal());
        links.retain_mut(|link| {
            link.is_unjudged = !is_within_host && explains(link.flow);
            !link.is_unjudged
        });
        let rates =
            links.iter().map(|link| link.rate).sorted_by(|a, b| b.total_cmp(a)).collect_vec();
        let Some(&quick) = rates.get(rates.len() / 4) else { continue };
        let mut inquiry =
            Inquiry::new(&desk[0], site, (0..site.ports.len()).collect(), limits, seed);
        inquiry.is_two_way = measure == Measure::Latency;
        inquiry.norm = norm
            .unwrap_or_else(|| Norm::without_repeats(quick, tolerance(measure, is_within_host)));
        let enough =
            if are_links_like_flows { inquiry.norm.rate } else { inquiry.norm.rate.min(quick) };
        let judging = std::iter::once(inquiry.judge_links(&mut links, enough, &is_open));
        let (notes, rounds) = rounds::conduct(fabric, &desk, judging)?;
        found.rounds += rounds;
        let loss = found.smallest_loss.filter(|_| !is_within_host);
        found.smallest_loss =
            loss.map(|it| it.max(inquiry.norm.smallest_loss())).or(found.smallest_loss);
        found.notes.extend(notes.into_iter().flatten());
    }
    found.findings = rounds::findings(&desk);
    Ok(())
}

/// Whether a host or a group makes a flow slow even when it runs alone.
fn explanation(
    site: &Site,
    findings: &[Finding],
    norm: Option<&Norm>,
) -> impl Fn([usize; 2]) -> bool + use<> {
    let is_slow = |finding: &&Finding| match finding.symptom {
        Symptom::Thin { alone, .. } => norm.is_some_and(|it| alone < it.bar() * it.rate),
        symptom => matches!(symptom, Symptom::Slow { .. } | Symptom::Lossy { .. }),
    };
    let parts = findings
        .iter()
        .filter(is_slow)
        .map(|it| (it.part.clone(), site.with_spares(it.part.ports()), it.side));
    let parts: Vec<(_, HashSet<_>, _)> = parts.collect();
    move |flow| {
        parts.iter().any(|(part, ports, side)| {
            match (part, flow.map(|port| ports.contains(&port))) {
                (Part::Pair(pair), ends) => *pair == flow || (side.is_none() && ends == [true; 2]),
                (_, [true, false]) => *side != Some(Side::In),
                (_, [false, true]) => *side != Some(Side::Out),
                _ => false,
            }
        })
    }
}
