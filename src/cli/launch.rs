//! The commands that run under the launcher, from starting MPI to the exit status.

use std::sync::Arc;
use std::time::Duration;

use super::absent;
use super::command::Request;
use super::measure::{Launch, Mpi};
use super::run_options::ThreadLevel;
use crate::engine::{Directory, Journal, Phase, Step, Watchdog};
use crate::host::launcher::Launcher;
use crate::host::{doctor, machine, names};
use crate::pattern::Registry;
use crate::record::Rank;
use crate::report::cli::verdict;
use crate::report::output::Output;
use crate::transport::{Control, Kind, abort, mpi};
use crate::{Error, Result, refused};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const A_YEAR: Duration = Duration::from_secs(365 * 86_400);

/// Even a request that is wrong starts MPI, so that the ranks can agree on one message.
pub(super) fn run(
    registry: &Registry,
    words: &[String],
    request: Result<Request>,
    journal: Option<Arc<Journal>>,
) -> u8 {
    let (launcher, host) = (Launcher::detect(), machine::host_name());
    let options = match &request {
        Ok(Request::Pattern(_, options) | Request::Suite(_, options)) => Some(options),
        _ => None,
    };
    let Needs { threads: needs_threads, transports, survives } =
        request.as_ref().map_or(Needs::default(), |it| needs(registry, it));
    let level = options.and_then(|options| options.thread_level);
    let wants_threads = level.map_or(needs_threads, |level| level == ThreadLevel::Multiple);
    transports.into_iter().for_each(Kind::prepare_process);
    let (timeout, launched_rank) =
        (options.map_or(DEFAULT_TIMEOUT, |it| it.timeout), launcher.map_or(0, |it| it.rank));
    machine::steady_the_heap();
    let watchdog = match Watchdog::start(timeout, launched_rank, host.clone()) {
        Ok(watchdog) => watchdog,
        Err(error) => {
            return complain_alone(
                &journal.map_or(error.clone(), |it| it.fail(error)),
                launched_rank == 0,
                true,
            );
        }
    };
    watchdog.protect(journal);
    // With the wrong library, even starting it may crash.
    let library = mpi::library();
    abort::or_end_job(options.map_or(Ok(()), |_| mpi::check_library(&library)));
    // Nobody is left out of a run that needs all, until it would have failed anyway.
    let for_size = Duration::from_millis(5000 + 10 * launcher.map_or(0, |it| it.size as u64));
    let patience = timeout.max(DEFAULT_TIMEOUT) * 3 / 4;
    let patience = if survives { patience.min(for_size) } else { patience };
    let mpi::Started { job, size, absent, has_threads } =
        mpi::start(wants_threads, host, patience, watchdog.control_pulse());
    let is_doctor = matches!(request, Ok(Request::Doctor));
    if let Some((error, speaks)) = launcher.and_then(|it| it.mismatch(size, is_doctor, &library)) {
        mpi::finish(job);
        return complain_alone(&watchdog.give_up(error), speaks, false);
    }
    let Some(mut control) = job else {
        // Rank 0 names this one, and decides how the job ends.
        watchdog.enter(Phase::Stopping { status: 0, allowed: A_YEAR }, Duration::ZERO);
        mpi::finish(None);
        return 0;
    };
    watchdog.set_place(control.job_rank(control.rank), &control.host);
    watchdog.enter(Phase::Working("the start".into()), Duration::ZERO);
    let status = same_everywhere(&control, words).and_then(|()| {
        label_hosts(&mut control, &watchdog);
        let mpi =
            Some(Mpi { library: library.clone(), asked_for_threads: wants_threads, has_threads });
        let launch = Launch { control: &control, watchdog: &watchdog, words, mpi, absent: &absent };
        match control.agree(request)? {
            Request::Doctor => examine(&control, &library, &absent),
            request => launch.measure(registry, request).map(|(status, _)| status),
        }
    });
    watchdog.enter(Phase::Writing, Duration::ZERO);
    let status = status.unwrap_or_else(|error| match control.rank {
        0 => watchdog.give_up(error).report(),
        _ => error.status(),
    });
    control.barrier(|| ());
    watchdog.enter(Phase::stopping(status, control.size, timeout), Duration::ZERO);
    mpi::finish(Some(control));
    status
}

/// Ends a rank that cannot agree with the others. Exiting first could get the one that `speaks`
/// killed before it has. If this one is still there then, it may be the only one with the error.
fn complain_alone(error: &Error, speaks: bool, may_be_alone: bool) -> u8 {
    if !speaks {
        std::thread::sleep(Duration::from_secs(2));
    }
    if speaks || may_be_alone { error.report() } else { error.status() }
}

/// What a request needs, as far as this rank can tell before MPI starts.
#[derive(Default)]
struct Needs {
    /// Whether several threads call MPI. All ranks must ask alike, so a plan file has no say in it.
    threads: bool,
    transports: Vec<&'static Kind>,
    /// Whether it starts with something that can do without some of the ranks.
    survives: bool,
}

fn needs(registry: &Registry, request: &Request) -> Needs {
    let of = |steps: &[Step]| Needs {
        threads: steps.iter().any(Step::needs_mpi_threads),
        transports: steps.iter().flat_map(|step| &step.transports).map(|&(kind, _)| kind).collect(),
        survives: steps.first().is_some_and(Step::survives_dead_links),
    };
    match request {
        Request::Pattern(step, _) => of(std::slice::from_ref(step)),
        Request::Suite(suite, _) => match suite.steps_here(registry).map(|steps| of(&steps)) {
            Some(needs) => Needs { threads: needs.threads && suite.is_built_in(), ..needs },
            None => Needs { transports: suite.transports.clone(), ..Needs::default() },
        },
        Request::Doctor => Needs { survives: true, ..Needs::default() },
    }
}

/// Gives hosts that have one name a label each, and tells the watchdog where every rank is.
fn label_hosts(control: &mut Control, watchdog: &Watchdog) {
    let hosts = control.gather(&names::Identity::here());
    let labels = control.broadcast(0, || names::labels_of_namesakes(&hosts));
    if let Some(label) = labels.get(&control.rank) {
        control.host.clone_from(label);
        watchdog.set_place(control.job_rank(control.rank), label);
    }
    let label = |(rank, it): (usize, &names::Identity)| {
        (control.job_rank(rank), labels.get(&rank).unwrap_or(&it.name).clone())
    };
    watchdog.set_directory(
        control.broadcast(0, || Directory::new(hosts.iter().enumerate().map(label))),
    );
}

/// Ranks that differ would wait for each other for ever, or measure different things.
fn same_everywhere(control: &Control, words: &[String]) -> Result<()> {
    let build = (env!("CARGO_PKG_VERSION").to_owned(), buildid::build_id().map(Vec::from));
    let own = words.get(1..).unwrap_or_default().to_vec();
    let (first_build, first) = control.broadcast(0, || (build.clone(), own.clone()));
    let (rank, host) = (control.rank, &control.host);
    control.agree(if build != first_build {
        Err(refused!("rank {rank} on {host} runs a different build from rank 0; put the same binary on every host, as scripts/deploy does"))
    } else if own != first {
        let (own, first) = (own.join(" "), first.join(" "));
        Err(refused!("rank {rank} on {host} was started with different options (`{own}`) from rank 0 (`{first}`); give all ranks the same"))
    } else {
        Ok(())
    })
}

fn examine(control: &Control, library: &str, absent: &[mpi::Absentee]) -> Result<u8> {
    let facts = control.gather(&doctor::Facts::gather(&control.host, library));
    let present =
        control.gather(&Rank { rank: control.rank, host: control.host.clone(), cpus: vec![] });
    control.broadcast(0, || {
        let diagnosis = doctor::report(&facts);
        Output::stdout().print(&diagnosis.to_string())?;
        match absent {
            [] => Ok(verdict(diagnosis.has_failures())),
            _ => Err(absent::error(&absent::suspects(absent, &present))),
        }
    })
}
