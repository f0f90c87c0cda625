//! Tries every point on paper, so that what cannot run is refused before anything is measured.

use std::rc::Rc;

use itertools::Itertools;

use super::{Site, Spec, Step, calibrate};
use crate::host::placement::{self, Placement};
use crate::pattern::{Part, Point, Visit, World};
use crate::transport::mpi::Scope;
use crate::transport::{Capability, Transport, Wiring};
use crate::{Error, Result, failed, refused, skipped, units};

/// What all ranks have agreed about a point.
#[derive(Clone)]
pub(super) struct Plan {
    /// The same on all ranks, except for the CPUs and the place on the host.
    pub placement: Rc<Placement>,
    pub oversubscribed: bool,
    pub shares_core: bool,
    /// The most threads of any rank, the largest message, and the most memory.
    threads: usize,
    pub message: usize,
    pub footprint: u64,
}

/// What one rank needs for a point.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
struct Need {
    threads: usize,
    message: usize,
    bytes: u64,
    /// In `/dev/shm`, if other ranks share the host.
    shared_bytes: u64,
}

/// What the library and the rest of a rank may take, besides a tenth of all.
const RESERVE_PER_RANK: u64 = 16 << 20;
/// What the library's own queues and headers may take of `/dev/shm`.
const SHARED_RESERVE_PER_RANK: u64 = 1 << 20;

impl Plan {
    /// The thread level and the CPUs were chosen for the part that the pattern first gave.
    pub fn allow(&self, part: Part) -> Result<Part> {
        let threads = part.wiring.threads.len();
        if threads > self.threads {
            return Err(failed!(
                "the pattern asks for {threads} threads in a rank, but for {} when the point was \
                 checked; it must ask for its most from the first visit on",
                self.threads
            ));
        }
        Ok(part)
    }

    /// Whether this rank's devices take a visit, in little more memory than was admitted.
    pub fn admits(
        &self,
        site: &Site,
        spec: &Spec,
        transport: &dyn Transport,
        visit: Visit,
    ) -> bool {
        let seat = &site.seats[site.own_seat];
        let [spare, shared] =
            [seat.memory / 16, seat.shared_memory / 2].map(|all| all / site.seats.len() as u64);
        let fits = |wiring: Wiring| {
            transport.admit(&wiring).is_ok()
                && transport.footprint(&wiring) <= self.footprint.max(spare.min(256 << 20))
                && transport.shared_footprint(&wiring) <= shared
        };
        visit.window <= transport.widest_window()
            && cast(spec, &site.world, visit, site.seed).is_ok_and(fits)
    }
}

fn cast(spec: &Spec, world: &World, visit: Visit, seed: u64) -> Result<Wiring> {
    (spec.variant.cast)(&Point::new(world, &spec.variant, visit, seed, 0)).map(|part| part.wiring)
}

/// A plan for each point, or why it is skipped.
pub(super) fn plan(
    site: &Site,
    step: &Step,
    transports: &[Result<Box<dyn Transport>>],
) -> Result<Vec<Result<Plan, Box<str>>>> {
    let control = site.control;
    let need = |spec: &Spec| {
        need(site, step, spec, transports[spec.transport].as_deref().map_err(Error::clone)?)
    };
    let needs = step.points.iter().map(need).collect_vec();
    let machine = control.all_gather(
        Scope::Machine,
        &needs.iter().map(|it| it.clone().unwrap_or_default()).collect_vec(),
    );
    let mut last: Option<(Vec<usize>, Rc<Placement>)> = None;
    let mut place = |index: usize| {
        let threads = machine.iter().map(|needs| needs[index].threads).collect_vec();
        let bytes =
            machine.iter().fold(0, |sum: u64, needs| sum.saturating_add(needs[index].bytes));
        let host = &site.seats[site.own_seat].host;
        let neighbours = machine.iter().zip(&site.seats).filter(|(_, seat)| seat.host == *host);
        let shared = neighbours.map(|(needs, _)| needs[index].shared_bytes).collect_vec();
        fits_in_memory(site, bytes).and(fits_in_shared_memory(site, &shared)).map_err(|why| {
            if step.has_default_sizes { skipped!("{why}") } else { refused!("{why}") }
        })?;
        let placement = match last.take().filter(|(before, _)| *before == threads) {
            Some((_, placement)) => placement,
            None => Rc::new(placement::place(&site.seats, &threads, site.own_seat)?),
        };
        Ok::<_, Error>(last.insert((threads, placement)).1.clone())
    };
    let local =
        needs.into_iter().enumerate().map(|(index, need)| Ok((need?, place(index)?))).collect_vec();
    let words = |point: &Result<(Need, Rc<Placement>)>| match point {
        Ok((need, placement)) => {
            let [crowded, shares] =
                [placement.oversubscribed, placement.shares_core].map(u64::from);
            [0, crowded, shares, need.threads as u64, need.message as u64, need.bytes]
        }
        Err(_) => [1, 0, 0, 0, 0, 0],
    };
    let mut agreed = local.iter().map(words).collect_vec();
    control.max(Scope::Job, agreed.as_flattened_mut());
    let plan = |(local, agreed): (Result<(Need, _)>, [u64; 6])| {
        let [failed, oversubscribed, shares_core, threads, message, footprint] = agreed;
        match if failed == 1 { control.agree(local) } else { local } {
            Ok((_, placement)) => Ok(Ok(Plan {
                placement,
                oversubscribed: oversubscribed == 1,
                shares_core: shares_core == 1,
                threads: threads as usize,
                message: message as usize,
                footprint,
            })),
            Err(Error::Skipped(why)) => Ok(Err(why)),
            Err(Error::Refused(why)) if step.is_optional => Ok(Err(why)),
            Err(error) => Err(error),
        }
    };
    let plans: Vec<_> = local.into_iter().zip(agreed).map(plan).try_collect()?;
    match plans.first() {
        Some(Err(why)) if !step.is_optional && plans.iter().all(Result::is_err) => {
            Err(refused!("{why}"))
        }
        _ => Ok(plans),
    }
}

/// What a rank asks for in the pass that verifies. That needs the most: a buffer for each slot.
fn widest_wiring(spec: &Spec, world: &World, seed: u64) -> Result<Wiring> {
    let assigned = match spec.variant.survey {
        Some(survey) => {
            survey.rounds(world, seed).map(drop)?;
            crate::schedule::Pairing::Halves.partner(world, 0)?
        }
        None => None,
    };
    let size = usize::try_from(spec.size).ok().filter(|&size| size <= 1 << 48);
    let size = size.ok_or_else(|| {
        refused!(
            "{} is beyond any transport's limit; give smaller --sizes",
            units::bytes(spec.size)
        )
    })?;
    let wiring = |window| cast(spec, world, Visit { size, window, checking: true, assigned }, seed);
    match spec.variant.window {
        Some(window) => wiring(window),
        None => wiring(calibrate::default_window(wiring(1)?.size)),
    }
}

/// Refuses a step that no job could run, or none of `ranks`, without a look at hosts or devices.
pub(crate) fn check_without_hosts(step: &Step, ranks: Option<usize>, seed: u64) -> Result<()> {
    /// The last is more than any option can set aside.
    const JOBS: [usize; 4] = [2, 16, 256, (1 << 21) + 2];
    let jobs = ranks.as_ref().map_or(&JOBS[..], std::slice::from_ref);
    let check = |spec: &Spec| {
        let mut wirings = jobs.iter().map(|&ranks| {
            let world = World {
                rank: ranks / 2 * 2 - usize::from(ranks > 1),
                hosts: (0..ranks as u32).collect(),
            };
            widest_wiring(spec, &world, seed)
        });
        let first = wirings.next().expect("there is a job");
        (step.kind(spec).admit)(&first.or_else(|why| wirings.find_map(Result::ok).ok_or(why))?)
    };
    let mut skipped = vec![];
    for spec in step.points.iter().filter(|_| !step.is_optional) {
        match check(spec) {
            Err(Error::Skipped(why)) => skipped.push(why),
            checked => checked.map_err(|error| step.locate(error))?,
        }
    }
    match skipped.first() {
        Some(why) if skipped.len() == step.points.len() => Err(step.locate(refused!("{why}"))),
        _ => Ok(()),
    }
}

fn need(site: &Site, step: &Step, spec: &Spec, transport: &dyn Transport) -> Result<Need> {
    let wiring = widest_wiring(spec, &site.world, site.seed)?;
    let threads = wiring.threads.len();
    if threads > 1 && step.kind(spec).can(Capability::Communicators) && !site.control.uses_threads {
        return Err(refused!("this runs several threads in a rank; give --thread-level multiple"));
    }
    (step.kind(spec).admit)(&wiring)?;
    transport.admit(&wiring).map_err(|error| match error {
        Error::Refused(_) => error.at(format!("rank {} on {}", site.world.rank, site.control.host)),
        error => error,
    })?;
    let evictor = if step.flush_cache { super::crew::evictor_len() as u64 } else { 0 };
    // Each transport keeps its largest buffers until the step ends.
    let bytes = transport.footprint(&wiring).saturating_mul(step.transports.len() as u64);
    Ok(Need {
        threads,
        message: wiring.size,
        bytes: bytes.saturating_add(evictor).min(i64::MAX as u64),
        shared_bytes: transport.shared_footprint(&wiring),
    })
}

fn fits_in_memory(site: &Site, bytes: u64) -> Result<(), String> {
    let memory = site.seats[site.own_seat].memory;
    let reserve = (memory / 10 + RESERVE_PER_RANK * site.seats.len() as u64).min(memory / 2);
    if bytes <= memory - reserve {
        return Ok(());
    }
    Err(format!(
        "the buffers and the library's copies need {} of memory on {}, which has {} to spare; use \
         smaller --sizes, --window or --region, or fewer ranks or threads there",
        units::memory(bytes),
        site.control.host,
        units::memory(memory - reserve),
    ))
}

/// `needs` has an entry for each rank of the host.
fn fits_in_shared_memory(site: &Site, needs: &[u64]) -> Result<(), String> {
    let bytes = needs.iter().copied().fold(0, u64::saturating_add);
    let reserve = SHARED_RESERVE_PER_RANK * needs.len() as u64;
    let room = site.seats[site.own_seat].shared_memory.saturating_sub(reserve);
    if needs.len() == 1 || bytes <= room {
        return Ok(());
    }
    Err(format!(
        "MPI's window needs {} of /dev/shm on {}, which has {} to spare; use smaller --sizes, \
         --window or --region, or enlarge it (a container's --shm-size)",
        units::memory(bytes),
        site.control.host,
        units::memory(room),
    ))
}
