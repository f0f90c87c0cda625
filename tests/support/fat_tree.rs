//! A simulated fat tree of two levels, whose flows share each cable fairly, with seeded faults.

use std::collections::HashMap;

use itertools::Itertools;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_mt::Mt64;
use rankbench::diagnosis::{
    self, Fabric, Figures, Fits, Flow, Greeter, Port, Question, Reach, Reading, Rings, Site,
};
use rankbench::record::{Diagnosis, Direction, Measure, Suspect, SuspectKind};
use rankbench::{Result, seed};

const NOISE: f64 = 0.02;
/// A sound cable carries one message of this size a second.
pub const SIZE: usize = 1_000_000_000;
const PACKETS: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Routing {
    /// The destination chooses the cable.
    Static,
    Hashed,
    /// An uplink's cables are one.
    Adaptive,
}

#[derive(Clone, Copy, Debug)]
pub struct Design {
    pub hosts: usize,
    pub leaf: usize,
    /// Whether a job has only some of the hosts of some leaves.
    pub is_uneven: bool,
    pub oversubscription: usize,
    pub routing: Routing,
    pub rails: usize,
    pub has_topology: bool,
}

/// On one rail.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Slow {
        host: usize,
        share: f64,
        direction: Direction,
    },
    /// Either some of its cables are gone, or each is slower.
    Thin {
        leaf: usize,
        share: f64,
        direction: Direction,
        lacks_cables: bool,
    },
    Lossy {
        host: usize,
        direction: Direction,
    },
    DeadHost(usize),
    DeadPair([usize; 2]),
    SmallMtu(usize),
}

pub struct FatTree {
    pub design: Design,
    pub faults: Vec<(usize, Fault)>,
    /// The chance that a lost packet stalls one flow of a round, and that it holds back half of them.
    pub mishaps: f64,
    /// Each host's leaf, and its place there. Hosts are listed in any order.
    places: Vec<(usize, usize)>,
    random: Mt64,
}

fn affects(direction: Direction, end: usize) -> bool {
    direction == Direction::Both || direction == [Direction::Out, Direction::In][end]
}

pub fn name(host: usize) -> String {
    format!("n{host:04}")
}

impl Design {
    /// Any 36 in a row have every oversubscription and routing, even and uneven leaves, with and
    /// without the topology.
    pub fn numbered(hosts: usize, number: usize) -> Self {
        Self {
            hosts,
            leaf: [4, 8, 16, 32][[32, 128, 512].partition_point(|&most| most < hosts)],
            has_topology: number.is_multiple_of(2),
            oversubscription: [1, 2, 4][number / 2 % 3],
            routing: [Routing::Static, Routing::Hashed, Routing::Adaptive][number / 6 % 3],
            is_uneven: number / 18 % 2 == 1,
            rails: [1, 2, 4, 8, 1][number % 5],
        }
    }
}

impl FatTree {
    pub fn new(design: Design, seed: u64) -> Self {
        let (mut random, mut places) = (Mt64::new(seed), vec![]);
        for leaf in 0.. {
            let size = if design.is_uneven {
                random.random_range(design.leaf * 3 / 4..=design.leaf)
            } else {
                design.leaf
            };
            places.extend((0..size).map(|place| (leaf, place)));
            if places.len() >= design.hosts {
                break;
            }
        }
        places.truncate(design.hosts);
        places.shuffle(&mut random);
        Self { design, faults: vec![], mishaps: 0.0, places, random }
    }

    pub fn hosts_on(&self, leaf: usize) -> Vec<usize> {
        self.places.iter().positions(|place| place.0 == leaf).collect()
    }

    fn faults_on(&self, port: usize) -> impl Iterator<Item = Fault> {
        self.faults.iter().filter(move |it| it.0 == port / self.design.hosts).map(|it| it.1)
    }

    /// The cable of its leaf's uplink that a flow takes at one of its ends, and what that carries.
    fn cable(&self, flow: Flow, end: usize) -> ([usize; 3], f64) {
        let Design { hosts, leaf: size, oversubscription, routing, .. } = self.design;
        let (leaf, (_, place)) = (self.places[flow[end] % hosts].0, self.places[flow[1] % hosts]);
        let (mut cables, mut each) = ((size / oversubscription).max(1), 1.0);
        for fault in self.faults_on(flow[0]) {
            match fault {
                Fault::Thin { leaf: thin, share, direction, lacks_cables }
                    if thin == leaf && affects(direction, end) =>
                {
                    match (cables as f64 * share) as usize {
                        left @ 1.. if lacks_cables => cables = left,
                        _ => each = share,
                    }
                }
                _ => {}
            }
        }
        let (cable, rate) = match routing {
            Routing::Static => (place % cables, each),
            Routing::Hashed => {
                (seed::derive([flow[0] as u64, flow[1] as u64]) as usize % cables, each)
            }
            Routing::Adaptive => (0, cables as f64 * each),
        };
        ([flow[0] / hosts * 2 + end, leaf, cable], rate)
    }

    /// What the flow's own two cables carry.
    fn ceiling(&self, flow: Flow) -> f64 {
        let share = |(fault, end): (Fault, usize)| match fault {
            Fault::Slow { host, share, direction }
                if host == flow[end] % self.design.hosts && affects(direction, end) =>
            {
                share
            }
            _ => 1.0,
        };
        self.faults_on(flow[0]).cartesian_product(0..2).map(share).fold(1.0, f64::min)
    }

    /// Max-min fair: all rates rise together, and each stops when one of its cables is full.
    fn rates(&self, flows: &[Flow]) -> Vec<f64> {
        let (mut numbers, mut room, mut routes) = (HashMap::new(), vec![], vec![]);
        for &flow in flows {
            let [from, to] = flow.map(|port| self.places[port % self.design.hosts].0);
            let mut route = vec![room.len()];
            room.push(self.ceiling(flow));
            for (cable, rate) in (0..2).filter(|_| from != to).map(|end| self.cable(flow, end)) {
                route.push(*numbers.entry(cable).or_insert_with(|| {
                    room.push(rate);
                    room.len() - 1
                }));
            }
            routes.push(route);
        }
        let (mut rates, mut rising) = (vec![0.0; flows.len()], (0..flows.len()).collect_vec());
        let mut users = vec![0.0; room.len()];
        routes.iter().flatten().for_each(|&cable| users[cable] += 1.0);
        while !rising.is_empty() {
            let share = |flow: usize| {
                routes[flow].iter().map(|&it| room[it] / users[it]).fold(f64::MAX, f64::min)
            };
            let level = rising.iter().map(|&flow| share(flow)).fold(f64::MAX, f64::min);
            for flow in rising.extract_if(.., |flow| share(*flow) <= level + 1e-9).collect_vec() {
                rates[flow] = level;
                routes[flow]
                    .iter()
                    .for_each(|&it| (room[it], users[it]) = (room[it] - level, users[it] - 1.0));
            }
        }
        rates
    }

    fn site(&self) -> Site {
        let Design { hosts, rails, has_topology, .. } = self.design;
        let port = |(rail, host): (usize, usize)| Port {
            host: name(host),
            name: Some(format!("rail{rail}")),
            rail,
            leaf: has_topology.then(|| format!("leaf{}", self.places[host].0)),
            ..Port::default()
        };
        Site {
            ports: (0..rails).cartesian_product(0..hosts).map(port).collect(),
            ..Site::default()
        }
    }

    /// A minute of a burn-in, in which the faults are there for 2 s in every 20.
    pub fn soak(&mut self) -> Vec<Suspect> {
        const ROUND: f64 = 0.25;
        let (site, faults) = (self.site(), self.faults.clone());
        let (mut rings, mut fits) = (Rings::new(self.random.random()), Fits::new(&site));
        for round in 0..240 {
            self.faults = if (20..28).contains(&(round % 80)) { faults.clone() } else { vec![] };
            let flows = rings.draw(&site, |_| true);
            fits.add(&flows, &self.run(&flows).unwrap(), ROUND);
            fits.end_interval();
        }
        diagnosis::suspects(&site, &fits.findings(), Figures { measure: Measure::Rate, size: SIZE })
    }

    pub fn diagnose(&mut self) -> (Diagnosis, Vec<Suspect>) {
        let mut site = self.site();
        let reach = Reach::new(self, &site, &diagnosis::neighbours(&site).0, |_| false).unwrap();
        reach.apply(&mut site);
        let (measure, seed) = (Measure::Rate, self.random.random());
        let question = Question {
            site: &site,
            measure,
            seed,
            limits: &|_| true,
            links: &mut [],
            are_links_like_flows: true,
        };
        let (found, figures) =
            (diagnosis::diagnose(self, question).unwrap(), Figures { measure, size: SIZE });
        let findings = [&reach.findings[..], &found.findings].concat();
        (figures.diagnosis(&site, &found), diagnosis::suspects(&site, &findings, figures))
    }

    /// What a right verdict says of a fault.
    fn expected(&self, fault: Fault) -> (SuspectKind, Vec<String>, Direction) {
        let (kind, hosts, direction) = match fault {
            Fault::Slow { host, direction, .. } | Fault::Lossy { host, direction } => {
                (SuspectKind::Host, vec![host], direction)
            }
            Fault::Thin { leaf, direction, .. } => {
                (SuspectKind::Group, self.hosts_on(leaf), direction)
            }
            Fault::DeadHost(host) | Fault::SmallMtu(host) => {
                (SuspectKind::Host, vec![host], Direction::Both)
            }
            Fault::DeadPair(hosts) => (SuspectKind::Pair, hosts.into(), Direction::Both),
        };
        (kind, hosts.into_iter().map(name).sorted().collect(), direction)
    }

    /// Up to three faults on different hosts, of which at most one in eight leaves is thin.
    fn plant(&mut self) {
        let Design { hosts, rails, has_topology, leaf: size, .. } = self.design;
        let (mut victims, mut leaves) = ((0..hosts).collect_vec(), vec![]);
        victims.shuffle(&mut self.random);
        for _ in 0..self.random.random_range(1..=3) {
            let (host, other) = (victims.pop().unwrap(), victims.pop().unwrap());
            let (leaf, count) = (self.places[host].0, self.hosts_on(self.places[host].0).len());
            let random = &mut self.random;
            let direction =
                *[Direction::Out, Direction::In, Direction::Both].choose(random).unwrap();
            let may_be_thin = leaves.len() < (hosts / size / 8).max(1)
                && !leaves.contains(&leaf)
                && 4 * count >= 3 * size;
            let fault = match random.random_range(0..12) {
                0..4 if may_be_thin => {
                    leaves.push(leaf);
                    let share = if has_topology && random.random() { 0.5 } else { 0.25 };
                    Fault::Thin { leaf, share, direction, lacks_cables: random.random() }
                }
                4 => Fault::Lossy { host, direction },
                5 => *[Fault::DeadHost(host), Fault::SmallMtu(host)].choose(random).unwrap(),
                6 if hosts <= 256 => Fault::DeadPair([host, other]),
                _ => Fault::Slow {
                    host,
                    share: *[0.1, 0.5, 0.8, 0.9].choose(random).unwrap(),
                    direction,
                },
            };
            self.faults.push((random.random_range(0..rails), fault));
        }
    }
}

impl Fabric for FatTree {
    fn run(&mut self, flows: &[Flow]) -> Result<Vec<Reading>> {
        assert!(
            (0..2).all(|end| flows.iter().map(|it| it[end]).all_unique())
                && flows.iter().all(|&it| self.passes(it, true))
        );
        let mut readings = vec![];
        let [is_stalled, is_late] =
            [(); 2].map(|()| self.mishaps > 0.0 && self.random.random_bool(self.mishaps));
        let together = if is_late { flows.len().div_ceil(2) } else { flows.len() };
        let rails = flows.chunk_by(|a, b| a[0] / self.design.hosts == b[0] / self.design.hosts);
        for flows in rails.flat_map(|it| it.chunks(together)).collect_vec() {
            for (flow, rate) in flows.iter().zip(self.rates(flows)) {
                let loses = |(fault, end): (Fault, usize)| matches!(fault, Fault::Lossy { host, direction } if host == flow[end] % self.design.hosts && affects(direction, end));
                let is_lossy = self.faults_on(flow[0]).cartesian_product(0..2).any(loses);
                let rate =
                    rate * (1.0 + NOISE * self.random.sample::<f64, _>(rand_distr::StandardNormal));
                let seconds = if is_stalled && readings.is_empty() { 4.0 } else { 1.0 };
                readings.push(Reading {
                    rate: rate / seconds,
                    seconds,
                    is_late,
                    packets: PACKETS,
                    resent: if is_lossy { PACKETS / 100 } else { 0 },
                });
            }
        }
        Ok(readings)
    }
}

impl FatTree {
    fn passes(&self, pair: Flow, is_large: bool) -> bool {
        let hosts = pair.map(|port| port % self.design.hosts);
        !self.faults_on(pair[0]).any(|fault| match fault {
            Fault::DeadHost(host) => hosts.contains(&host),
            Fault::SmallMtu(host) => is_large && hosts.contains(&host),
            Fault::DeadPair(pair) => pair.iter().all(|host| hosts.contains(host)),
            _ => false,
        })
    }
}

impl Greeter for FatTree {
    fn greet(&mut self, pairs: &[Flow], is_large: bool, _: bool) -> Result<Vec<Flow>> {
        Ok(pairs.iter().copied().filter(|&pair| !self.passes(pair, is_large)).collect())
    }
}

/// What a campaign has come to.
#[derive(Debug, Default)]
pub struct Score {
    pub faults: usize,
    pub found: usize,
    /// Hosts that were named, and have no part in any fault.
    pub healthy_blamed: usize,
    pub false_alarms: usize,
    /// Of each run on a sound fabric, and on a faulty one.
    pub rounds: [Vec<usize>; 2],
    /// What went wrong.
    pub log: Vec<String>,
}

/// Diagnoses each design that these numbers stand for, sound and with faults.
pub fn campaign(hosts: usize, numbers: std::ops::Range<usize>) -> Score {
    let mut score = Score::default();
    for (number, is_faulty) in numbers.cartesian_product([false, true]) {
        let seed = seed::derive([hosts as u64, number as u64, is_faulty.into()]);
        let mut tree = FatTree::new(Design::numbered(hosts, number), seed);
        if is_faulty {
            tree.plant();
        }
        let (diagnosis, suspects) = tree.diagnose();
        score.rounds[usize::from(is_faulty)].push(diagnosis.rounds);
        // A host that is dead or slow itself may not be placed behind its uplink.
        let is_unsure = |rail: usize, host: &String| {
            let mut own =
                tree.faults.iter().filter(|it| it.0 == rail).map(|it| tree.expected(it.1));
            own.any(|it| it.0 == SuspectKind::Host && it.1 == [host.as_str()])
        };
        let is_found = |&&(rail, fault): &&(usize, Fault)| {
            let (kind, hosts, direction) = tree.expected(fault);
            let may_lack = |host| kind == SuspectKind::Group && is_unsure(rail, host);
            suspects.iter().any(|it| {
                (it.kind, it.direction, &it.adapters[..])
                    == (Some(kind), Some(direction), &[format!("rail{rail}")])
                    && it.hosts.iter().all(|host| hosts.contains(host))
                    && hosts.iter().all(|host| it.hosts.contains(host) || may_lack(host))
            })
        };
        let found = tree.faults.iter().filter(is_found).count();
        let guilty = tree.faults.iter().map(|it| tree.expected(it.1)).collect_vec();
        let named = suspects.iter().flat_map(|it| it.hosts.iter().map(|host| (it.kind, host)));
        let healthy = named
            .filter(|&(kind, host)| {
                !guilty.iter().any(|it| Some(it.0) == kind && it.1.contains(host))
            })
            .count();
        (score.faults, score.found) = (score.faults + tree.faults.len(), score.found + found);
        score.healthy_blamed += healthy;
        score.false_alarms += usize::from(!is_faulty && healthy > 0);
        if found < tree.faults.len() || healthy > 0 {
            let reasons = suspects.iter().map(|it| &it.reason).join("; ");
            let expected =
                guilty.iter().map(|it| rankbench::report::hostlist::compress(&it.1)).join("; ");
            score.log.push(format!(
                "{number}, {} rounds: {:?} {:?}\n  wanted {expected}\n  got {reasons}",
                diagnosis.rounds, tree.design, tree.faults
            ));
        }
    }
    score
}

/// Burns in each design, sound and with a host that is ten times slower at times. Gives how often that
/// host alone was blamed, how often another part was, and the false alarms.
pub fn soak_campaign(hosts: usize, numbers: std::ops::Range<usize>) -> [usize; 3] {
    let mut score = [0; 3];
    for number in numbers {
        let design = Design { rails: 1, ..Design::numbered(hosts, number) };
        let mut tree = FatTree::new(design, seed::derive([hosts as u64, number as u64]));
        let (alarms, host) = (tree.soak(), number % hosts);
        let direction = [Direction::Out, Direction::In, Direction::Both][number / 36 % 3];
        tree.faults = vec![(0, Fault::Slow { host, share: 0.1, direction })];
        let suspects = tree.soak();
        let is_right = |it: &Suspect| it.hosts == [name(host)];
        let tally =
            [suspects.iter().any(is_right), !suspects.iter().all(is_right), !alarms.is_empty()];
        if tally != [true, false, false] {
            eprintln!(
                "{design:?}: {:?}",
                alarms.iter().chain(&suspects).map(|it| &it.reason).collect_vec()
            );
        }
        score = std::array::from_fn(|at| score[at] + usize::from(tally[at]));
    }
    score
}
