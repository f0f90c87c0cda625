//! A survey from its greetings to its verdict, which rank 0 leads.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use rankbench::Result;
use rankbench::diagnosis::{self, Figures, Finding, Flow, Link, Part, Question, Site, Symptom};
use rankbench::host::ports::Counts;
use rankbench::pattern::{Brief, Engine, Summary};
use rankbench::record::Measure;
use rankbench::transport::Adapter;

use super::evidence;
use super::layout::Layout;
use super::member::{self, End, Order};
use super::pace::Pace;

pub struct Survey<'a, 'b> {
    pub engine: &'b mut dyn Engine<'a>,
    pub(super) brief: Brief<'a>,
    pub(super) adapters: Vec<Adapter>,
    counts: Option<Counts>,
    /// The rest is rank 0's.
    pub site: Site,
    pub summary: Summary,
    pub(super) dead: Vec<Finding>,
    pub(super) heard: usize,
    /// By rail, or none within a host.
    pub(super) paces: IndexMap<Option<usize>, Pace>,
    pub(super) rounds: usize,
    pub(super) failures: HashMap<usize, usize>,
}

impl<'a, 'b> Survey<'a, 'b> {
    /// With `by_adapter`, each adapter that the transport offers is a port, and otherwise each rank.
    pub fn new(engine: &'b mut dyn Engine<'a>, layout: &Layout, by_adapter: bool) -> Result<Self> {
        let brief = engine.brief();
        let adapters = if by_adapter { engine.adapters()? } else { vec![] };
        let site = layout.site(brief, &adapters)?;
        let counts = brief.world.is_first_on_host(brief.world.rank).then(Counts::read);
        let (summary, dead, heard, paces, rounds, failures) = Default::default();
        Ok(Self {
            engine,
            brief,
            adapters,
            counts,
            site,
            summary,
            dead,
            heard,
            paces,
            rounds,
            failures,
        })
    }

    /// Rank 0 does the `work`, and the others what it orders.
    pub(super) fn lead(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.brief.control.rank == 0 {
            return work(self).map(|()| _ = self.order(Order::Finish));
        }
        loop {
            match self.order(Order::Finish) {
                Order::Run { flows, paces, is_timed } => {
                    _ = member::run(self.engine, &self.adapters, &flows, &paces, is_timed)?
                }
                Order::Greet { pairs, size, timeout } => {
                    _ = member::greet(self.engine, &pairs, size, timeout)?
                }
                Order::Save => self.engine.save_now(&self.summary)?,
                Order::EndInterval => {
                    self.engine.end_interval(&self.summary, Default::default())?
                }
                Order::Finish => return Ok(()),
            }
        }
    }

    /// Rank 0's order, at every rank.
    pub(super) fn order(&self, order: Order) -> Order {
        self.brief.control.broadcast(0, || order)
    }

    /// Takes note of pairs that have died since they were greeted.
    pub fn bury(&mut self, pairs: &[Flow]) {
        self.site.dead.extend(pairs);
        self.dead.extend(pairs.iter().map(|&it| Finding {
            part: Part::Pair(it),
            side: None,
            symptom: Symptom::Dead,
        }));
        if self.brief.control.rank == 0 {
            self.blame(&[]);
        }
    }

    fn figures(&self) -> Figures {
        Figures { measure: self.brief.measure, size: self.brief.size }
    }

    pub(super) fn blame(&mut self, findings: &[Finding]) {
        self.summary.suspects =
            diagnosis::suspects(&self.site, &[&self.dead, findings].concat(), self.figures());
    }

    pub(super) fn save(&mut self, findings: &[Finding]) -> Result<()> {
        self.blame(findings);
        self.order(Order::Save);
        self.engine.save_now(&self.summary)
    }

    /// Diagnoses the site, and judges the links in the summary, whose ends are ports.
    pub fn conclude(mut self) -> Result<Summary> {
        self.lead(Self::diagnose)?;
        Ok(self.with_evidence())
    }

    /// The summary, with what the ports have counted since the survey began. All ranks call this.
    pub(super) fn with_evidence(mut self) -> Summary {
        let Brief { control, measure, .. } = self.brief;
        let rises = self.counts.map(|before| Counts::read().since(&before, &control.host));
        let counters = control.gather(&rises.unwrap_or_default()).concat();
        let has_flows = measure == Measure::Rate && !self.paces.is_empty();
        if let Some(diagnosis) = self
            .summary
            .diagnosis
            .as_mut()
            .filter(|it| has_flows && (self.brief.period.is_some() || !it.hosts.is_empty()))
        {
            evidence::weigh(&mut self.summary.suspects, &counters);
            diagnosis.notes.splice(..0, evidence::carriers(&counters));
            diagnosis.counters = counters;
        }
        self.summary
    }

    fn diagnose(&mut self) -> Result<()> {
        let (Brief { measure, seed, is_work_fixed, .. }, site) = (self.brief, self.site.clone());
        let link = |it: &rankbench::record::LinkOutcome| Link {
            flow: [it.from, it.to],
            rate: it.judged_time().recip(),
            alone: None,
            is_unjudged: false,
        };
        let (mut links, limits) =
            (self.summary.links.iter().map(link).collect_vec(), self.engine.limits());
        let question = Question {
            site: &site,
            measure,
            seed,
            limits: &limits,
            links: &mut links,
            are_links_like_flows: !is_work_fixed,
        };
        let mut found = diagnosis::diagnose(self, question)?;
        for (outcome, link) in self.summary.links.iter_mut().zip(links) {
            outcome.alone_time = link.alone.filter(|&rate| rate > 0.0).map(f64::recip);
            outcome.is_unjudged = link.is_unjudged;
        }
        found.rounds = self.rounds;
        self.blame(&found.findings);
        let mut diagnosis = self.figures().diagnosis(&site, &found);
        match measure {
            Measure::Rate => diagnosis.notes.extend(site.blind_spots()),
            Measure::Latency => diagnosis.notes.clear(),
        }
        if self.summary.links.is_empty() {
            self.summary.times = diagnosis.hosts.iter().filter_map(|it| it.time).collect();
        }
        self.summary.diagnosis = Some(diagnosis);
        Ok(())
    }

    pub(super) fn ends(&self, flow: Flow) -> [End; 2] {
        flow.map(|port| (self.site.ports[port].rank, self.site.ports[port].adapter))
    }
}
