//! What a rank is doing, how long it may make no progress, and what to say when it has.

use std::time::Duration;

use itertools::Itertools;

use crate::transport::Pulse;
use crate::{Error, failed, units};

/// Rank 0's head start: its time to save, and the launcher's to notice that it has exited.
pub(super) const FIRST_TURN: Duration = Duration::from_millis(850);
const NEXT_TURN: Duration = Duration::from_millis(150);
/// A rank that only waits for the others knows less than one that waits for a message.
const BYSTANDER_DELAY: Duration = Duration::from_millis(2500);
/// Starting MPI can be slow on a large machine, and so can a reader, whatever the timeout.
const START_UP: Duration = Duration::from_secs(60);

pub(crate) enum Phase {
    Starting,
    /// At this point, or step of the set-up.
    Working(String),
    Writing,
    /// The run is over: a library that cannot stop no longer changes its exit status.
    Stopping {
        status: u8,
        allowed: Duration,
    },
}

impl Phase {
    /// MPICH 4.0 can hang in MPI_Finalize over TCP, so small jobs do not wait the whole time.
    pub fn stopping(status: u8, ranks: usize, timeout: Duration) -> Self {
        let for_size = Duration::from_secs(10 + ranks as u64 / 4);
        Self::Stopping { status, allowed: for_size.min(timeout.max(START_UP)) }
    }
}

/// The hosts' names, and for each rank of the job its place among them.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Directory {
    hosts: Vec<String>,
    places: Vec<u32>,
}

impl Directory {
    pub fn new(ranks: impl IntoIterator<Item = (usize, String)>) -> Self {
        let (mut hosts, mut places) = (indexmap::IndexSet::new(), vec![]);
        for (rank, host) in ranks {
            places.resize(rank, u32::MAX);
            places.push(hosts.insert_full(host).0 as u32);
        }
        Self { hosts: hosts.into_iter().collect(), places }
    }

    /// `3 on node4`.
    fn name(&self, rank: usize) -> String {
        let host = self.places.get(rank).and_then(|&place| self.hosts.get(place as usize));
        host.map_or(rank.to_string(), |host| format!("{rank} on {host}"))
    }
}

pub(super) struct Scene {
    pub rank: usize,
    pub host: String,
    pub directory: Directory,
    pub phase: Phase,
    pub pulses: Vec<Pulse>,
    /// Time for filling and checking buffers, which shows no progress.
    pub grace: Duration,
    /// Time that other ranks may need for their part.
    pub patience: Duration,
}

impl Scene {
    pub fn new(rank: usize, host: String) -> Self {
        let (grace, patience, directory) = Default::default();
        Self { rank, host, directory, phase: Phase::Starting, pulses: vec![], grace, patience }
    }

    /// How long this rank lets the lower ones speak first.
    pub fn turn(&self) -> Duration {
        let place = if self.rank <= 8 { self.rank as u32 } else { 5 + self.rank.ilog2() };
        if place == 0 { Duration::ZERO } else { FIRST_TURN + NEXT_TURN * place }
    }

    pub fn locate(&self, error: Error) -> Error {
        let doing = match &self.phase {
            Phase::Working(doing) => format!(", at {doing}"),
            _ => String::new(),
        };
        let error = match &error {
            Error::Link(failure) => {
                let peers =
                    units::some_of(failure.links.iter().map(|link| self.directory.name(link[1])));
                error.clone().and(format!("The other end is rank {peers}"))
            }
            _ => error,
        };
        error.at(format!("rank {} on {}{doing}", self.rank, self.host))
    }

    fn waiting(&self) -> impl Iterator<Item = &Pulse> {
        self.pulses.iter().filter(|pulse| pulse.is_waiting())
    }

    /// The time without progress that is a stall.
    fn limit(&self, timeout: Duration) -> Duration {
        match self.phase {
            Phase::Starting | Phase::Writing => timeout.max(START_UP),
            Phase::Stopping { allowed, .. } => allowed,
            Phase::Working(_) if self.waiting().next().is_some() => timeout + self.grace,
            Phase::Working(_) => timeout + self.grace + self.patience + BYSTANDER_DELAY,
        }
    }

    /// The same, until it is this rank's turn to say so.
    pub fn allowed(&self, timeout: Duration) -> Duration {
        self.limit(timeout) + self.turn()
    }

    pub fn stall(&self, timeout: Duration) -> Error {
        const CAUSES: &str = "A rank is stopped or dead, a link is down, or a message was lost; \
                              `rankbench diagnose` finds dead links, and one that is only very slow \
                              needs a longer --timeout";
        let peers = self.waiting().filter_map(Pulse::peer).sorted().dedup();
        let peers = peers.map(|rank| self.directory.name(rank)).collect_vec();
        let (whom, causes) = match (&self.phase, &peers[..]) {
            (Phase::Starting, _) => (
                "MPI to start".into(),
                "A rank did not start, or cannot reach the others; on a very large job, raise \
                 --timeout beyond that",
            ),
            (Phase::Writing, _) => (
                "the output to be written".into(),
                "A pipe is not being read, or a file system hangs; write elsewhere",
            ),
            (_, []) => ("the other ranks".into(), CAUSES),
            (_, [rank]) => (format!("rank {rank}"), CAUSES),
            _ => (format!("ranks {}", units::some_of(peers)), CAUSES),
        };
        let waited = self.limit(timeout);
        let rounded =
            if waited.as_secs() > 0 { Duration::from_secs(waited.as_secs()) } else { timeout };
        let waited = humantime::format_duration(rounded);
        self.locate(failed!("stalled for {waited} waiting for {whom}. {causes}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_gives_the_time_that_was_waited() {
        let (mut scene, timeout) = (Scene::new(0, "node1".into()), Duration::from_secs(2));
        assert_eq!(scene.allowed(timeout), Duration::from_secs(60));
        assert!(
            scene.stall(timeout).to_string().contains("stalled for 1m waiting for MPI to start")
        );
        (scene.phase, scene.pulses) = (Phase::Working("a point".into()), vec![Pulse::of_peer(3)]);
        assert!(scene.stall(timeout).to_string().contains("for 4s waiting for the other ranks"));
        scene.pulses[0].begin_wait();
        scene.directory = Directory::new([(0, "node1".into()), (3, "node4".into())]);
        assert!(scene.stall(timeout).to_string().contains("for 2s waiting for rank 3 on node4"));
    }
}
