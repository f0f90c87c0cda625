//! Tries every point on paper, so that what cannot run is refused before anything is measured.

use std::rc::Rc;

use itertools::Itertools;

use super::duties::{Duty, duties};
use super::group::{self, Group};
use super::pace::default_window;
use super::pass::evictor_len;
use super::scope::Scope;
use super::step::{Shape, Spec, Step};
use crate::host::placement::{self, Placement};
use crate::pattern::Part;
use crate::schedules::Pairing;
use crate::transport::{Kind, Transport, Wiring};
use crate::world::World;
use crate::{Error, Result, failed, refused, skipped, units};

/// What all ranks have agreed about a point.
#[derive(Clone)]
pub(super) struct Admission {
    /// The same on all ranks, except for the CPUs and the place on the host.
    pub placement: Rc<Placement>,
    pub oversubscribed: bool,
    pub shares_core: bool,
    /// The most threads of any rank, the largest message in this rank's group, and the most memory.
    threads: usize,
    pub message: usize,
    pub footprint: u64,
    /// The most connections that take a link's messages in turn.
    pub stripes: usize,
}

/// What one rank needs for a point.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
struct Need {
    threads: usize,
    makes_load: bool,
    /// If the rank is timed, and if it makes load.
    messages: [usize; 2],
    bytes: u64,
    /// In `/dev/shm`, if other ranks share the host.
    shared_bytes: u64,
    stripes: usize,
}

/// What the library and the rest of a rank may take, besides a tenth of all.
const RESERVE_PER_RANK: u64 = 16 << 20;
/// What the library's own queues and headers may take of `/dev/shm`.
const SHARED_RESERVE_PER_RANK: u64 = 1 << 20;

impl Admission {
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
        scope: Scope,
        spec: &Spec,
        transport: &dyn Transport,
        shape: Shape,
    ) -> bool {
        let (seat, ranks) = (scope.job.all.seat(), scope.job.all.seats.len() as u64);
        let [spare, shared] = [seat.memory / 16, seat.shared_memory / 2].map(|all| all / ranks);
        let fits = |wiring: Wiring| {
            transport.admit(&wiring).is_ok()
                && transport.footprint(&wiring) <= self.footprint.max(spare.min(256 << 20))
                && transport.shared_footprint(&wiring) <= shared
        };
        let part = || spec.part(&scope.group.world, shape, scope.job.seed, 0);
        shape.window <= transport.widest_window() && part().is_ok_and(|part| fits(part.wiring))
    }
}

/// For each point of the whole job's step, its admission or why it is skipped.
pub(super) fn admit(
    scope: Scope,
    transports: &[Result<Box<dyn Transport>>],
) -> Result<Vec<Result<Admission, Box<str>>>> {
    let (Scope { group: job, step, .. }, control) = (scope, scope.group.control);
    let need = |spec: &Spec| {
        need(scope, spec, transports[spec.transport].as_deref().map_err(Error::clone)?)
    };
    let needs = step.points.iter().map(need).collect_vec();
    let machine = job
        .machine
        .all_gather(&needs.iter().map(|it| it.clone().unwrap_or_default()).collect_vec());
    let mut last: Option<(Vec<usize>, Rc<Placement>)> = None;
    let mut place = |index: usize| {
        let threads = machine.iter().map(|needs| needs[index].threads).collect_vec();
        let bytes =
            machine.iter().fold(0, |sum: u64, needs| sum.saturating_add(needs[index].bytes));
        let host = &job.seat().host;
        let neighbours = machine.iter().zip(&job.seats).filter(|(_, seat)| seat.host == *host);
        let shared = neighbours.map(|(needs, _)| needs[index].shared_bytes).collect_vec();
        fits_in_memory(job, bytes).and(fits_in_shared_memory(job, &shared)).map_err(|why| {
            if step.has_default_sizes { skipped!("{why}") } else { refused!("{why}") }
        })?;
        let placement = match last.take().filter(|(before, _)| *before == threads) {
            Some((_, placement)) => placement,
            None => Rc::new(placement::place(&job.seats, &threads, job.machine.rank)?),
        };
        Ok::<_, Error>(last.insert((threads, placement)).1.clone())
    };
    let local =
        needs.into_iter().enumerate().map(|(index, need)| Ok((need?, place(index)?))).collect_vec();
    let words = |point: &Result<(Need, Rc<Placement>)>| match point {
        Ok((need, placement)) => {
            let [crowded, shares] =
                [placement.oversubscribed, placement.shares_core].map(u64::from);
            let [timed, load] = need.messages.map(|size| size as u64);
            [0, crowded, shares, need.threads as u64, timed, load, need.bytes, need.stripes as u64]
        }
        Err(_) => [1, 0, 0, 0, 0, 0, 0, 0],
    };
    let mut agreed = local.iter().map(words).collect_vec();
    control.max(agreed.as_flattened_mut());
    let admission = |(local, agreed): (Result<(Need, _)>, [u64; 8])| {
        let [failed, oversubscribed, shares_core, threads, timed, load, footprint, stripes] =
            agreed;
        match if failed == 1 { control.agree(local) } else { local } {
            Ok((need, placement)) => Ok(Ok(Admission {
                placement,
                oversubscribed: oversubscribed == 1,
                shares_core: shares_core == 1,
                threads: threads as usize,
                message: if need.makes_load { load } else { timed } as usize,
                footprint,
                stripes: stripes as usize,
            })),
            Err(Error::Skipped(why)) => Ok(Err(why)),
            Err(Error::Refused(why)) if step.is_optional => Ok(Err(why)),
            Err(error) => Err(error),
        }
    };
    let admissions: Vec<_> = local.into_iter().zip(agreed).map(admission).try_collect()?;
    match admissions.first() {
        Some(Err(why)) if !step.is_optional && admissions.iter().all(Result::is_err) => {
            Err(refused!("{why}"))
        }
        _ => Ok(admissions),
    }
}

/// What a rank asks for in the pass that verifies. That needs the most: a buffer for each slot.
fn widest_wiring(spec: &Spec, world: &World, seed: u64) -> Result<Wiring> {
    spec.variant.driver.iter().try_for_each(|driver| driver.check(world, seed))?;
    let is_paired = spec.variant.driver.is_some() && world.size() > 1;
    let assigned = if is_paired { Pairing::Halves.partner(world, 0)? } else { None };
    let size = usize::try_from(spec.size).ok().filter(|&size| size <= 1 << 48);
    let size = size.ok_or_else(|| {
        refused!(
            "{} is beyond any transport's limit; give smaller --sizes",
            units::bytes(spec.size)
        )
    })?;
    let shape = Shape { size, checking: true, assigned, ..Shape::default() };
    let wiring = |window| Ok(spec.part(world, Shape { window, ..shape }, seed, 0)?.wiring);
    match spec.variant.window {
        Some(window) => wiring(window),
        None => wiring(default_window(wiring(1)?.size)),
    }
}

/// Refuses a step that no job could run, or none of `ranks`, without a look at hosts or devices.
pub(crate) fn check_without_hosts(step: &Step, ranks: Option<usize>, seed: u64) -> Result<()> {
    /// The last is more than any option can set aside.
    const JOBS: [usize; 4] = [2, 16, 256, (1 << 21) + 2];
    let jobs = ranks.as_ref().map_or(&JOBS[..], std::slice::from_ref);
    let check = |spec: &Spec| {
        let mut wirings = jobs.iter().map(|&ranks| {
            let last_paired = |ranks| ranks / 2 * 2 - usize::from(ranks > 1);
            let world =
                |ranks| World { rank: last_paired(ranks), hosts: (0..ranks as u32).collect() };
            let any = |names: &[String]| Ok((1..ranks).take(names.len()).collect());
            let duties = duties(spec, &world(ranks), seed, any)?;
            let others = duties.iter().filter(|&&duty| duty != Duty::Timed).count();
            widest_wiring(spec, &world(ranks - others), seed)
        });
        can_make_load(step.kind(spec), spec)?;
        let first = wirings.next().expect("there is a job");
        fits(step.kind(spec), &first.or_else(|why| wirings.find_map(Result::ok).ok_or(why))?)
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

fn can_make_load(kind: &Kind, spec: &Spec) -> Result<()> {
    let mut kinds = spec.variant.load.iter().flat_map(|load| &load.kinds);
    kinds.find(|(_, needs)| !kind.can(*needs)).map_or(Ok(()), |(_, needs)| {
        Err(refused!(
            "this load needs {needs}, which {} lacks; choose another --load or --transport",
            kind.name
        ))
    })
}

fn fits(kind: &Kind, wiring: &Wiring) -> Result<()> {
    wiring.fits(&format!("{}'s", kind.name.to_uppercase()), kind.largest_message)
}

fn need(Scope { job, step, .. }: Scope, spec: &Spec, transport: &dyn Transport) -> Result<Need> {
    let (all, kind, duties) = (&job.all.world, step.kind(spec), job.all.duties_at(spec, job.seed)?);
    can_make_load(kind, spec)?;
    let ((spec, needs), makes_load) = match duties.get(all.rank) {
        Some(Duty::Asleep) => return Ok(Need::default()),
        Some(&Duty::Load { ranks, kind, .. }) => (spec.load(kind, ranks), true),
        _ => ((spec.clone(), step.about.needs), false),
    };
    let world = (!duties.is_empty()).then(|| group::world_of(all, &duties));
    let wiring = widest_wiring(&spec, world.as_ref().unwrap_or(all), job.seed)?;
    let threads = wiring.threads.len();
    if threads > 1 && kind.calls_mpi && !job.has_mpi_threads {
        return Err(refused!("this runs several threads in a rank; give --thread-level multiple"));
    }
    fits(kind, &wiring)?;
    let admitted = match transport.can(needs) {
        true => transport.admit(&wiring),
        false => {
            Err(refused!("{} has no {needs} here; use another device or --transport", kind.name))
        }
    };
    admitted.map_err(|error| match error {
        Error::Refused(_) => error.at(format!("rank {} on {}", all.rank, job.all.control.host)),
        error => error,
    })?;
    let evictor = if step.flush_cache { evictor_len() as u64 } else { 0 };
    // Each transport keeps its largest buffers until the step ends.
    let bytes = transport.footprint(&wiring).saturating_mul(step.transports.len() as u64);
    Ok(Need {
        threads,
        makes_load,
        messages: if makes_load { [0, wiring.size] } else { [wiring.size, 0] },
        bytes: bytes.saturating_add(evictor).min(i64::MAX as u64),
        shared_bytes: transport.shared_footprint(&wiring),
        stripes: transport.stripes(&wiring),
    })
}

fn fits_in_memory(job: &Group, bytes: u64) -> Result<(), String> {
    let memory = job.seat().memory;
    let reserve = (memory / 10 + RESERVE_PER_RANK * job.seats.len() as u64).min(memory / 2);
    if bytes <= memory - reserve {
        return Ok(());
    }
    Err(format!(
        "the buffers and the library's copies need {} of memory on {}, which has {} to spare; use \
         smaller --sizes, --window or --region, or fewer ranks or threads there",
        units::memory(bytes),
        job.control.host,
        units::memory(memory - reserve),
    ))
}

/// `needs` has an entry for each rank of the host.
fn fits_in_shared_memory(job: &Group, needs: &[u64]) -> Result<(), String> {
    let bytes = needs.iter().copied().fold(0, u64::saturating_add);
    let reserve = SHARED_RESERVE_PER_RANK * needs.len() as u64;
    let room = job.seat().shared_memory.saturating_sub(reserve);
    if needs.len() == 1 || bytes <= room {
        return Ok(());
    }
    Err(format!(
        "MPI's window needs {} of /dev/shm on {}, which has {} to spare; use smaller --sizes, \
         --window or --region, or enlarge it (a container's --shm-size)",
        units::memory(bytes),
        job.control.host,
        units::memory(room),
    ))
}
