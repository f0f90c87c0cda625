//! The commands that run under the launcher, from starting MPI to the exit status.

use std::sync::Arc;
use std::time::Duration;

use super::command::Request;
use super::measure::{Launch, Mpi};
use super::run_options::ThreadLevel;
use crate::engine::{Journal, Phase, Step, Watchdog};
use crate::host::launcher::Launcher;
use crate::host::{doctor, machine, names};
use crate::pattern::Registry;
use crate::report::cli::verdict;
use crate::report::output::Output;
use crate::transport::{Control, Kind, abort, mpi};
use crate::{Error, Result, refused};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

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
    let (needs_threads, transports) =
        request.as_ref().map_or((false, vec![]), |it| needs(registry, it));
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
    let (plane, has_threads) = mpi::start(wants_threads);
    let mut control = Control::new(plane, host, watchdog.control_pulse());
    let is_doctor = matches!(request, Ok(Request::Doctor));
    if let Some((error, speaks)) =
        launcher.and_then(|it| it.mismatch(control.size, is_doctor, &library))
    {
        mpi::finish(control);
        return complain_alone(&watchdog.give_up(error), speaks, false);
    }
    watchdog.set_place(control.rank, &control.host);
    watchdog.enter(Phase::Working("the start".into()), Duration::ZERO);
    let status = same_everywhere(&control, words).and_then(|()| {
        label_host(&mut control, &watchdog);
        let mpi =
            Some(Mpi { library: library.clone(), asked_for_threads: wants_threads, has_threads });
        let launch = Launch { control: &control, watchdog: &watchdog, words, mpi };
        match control.agree(request)? {
            Request::Doctor => examine(&control, &library),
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
    mpi::finish(control);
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

/// Whether several threads call MPI, and the transports, as far as this rank can tell before MPI
/// starts. All ranks must ask for one thread level, so a plan file has no say in that.
fn needs(registry: &Registry, request: &Request) -> (bool, Vec<&'static Kind>) {
    let of = |steps: &[Step]| {
        let kinds = steps.iter().flat_map(|step| &step.transports).map(|&(kind, _)| kind);
        (steps.iter().any(Step::needs_mpi_threads), kinds.collect())
    };
    match request {
        Request::Pattern(step, _) => of(std::slice::from_ref(step)),
        Request::Suite(suite, _) if suite.is_built_in() => {
            of(&suite.steps_here(registry).unwrap_or_default())
        }
        Request::Suite(suite, _) => (
            false,
            suite
                .steps_here(registry)
                .map_or_else(|| suite.transports.clone(), |steps| of(&steps).1),
        ),
        Request::Doctor => (false, vec![]),
    }
}

/// Gives hosts that have one name a label each.
fn label_host(control: &mut Control, watchdog: &Watchdog) {
    let hosts = control.gather(&names::Identity::here());
    let labels = control.broadcast(0, || names::labels_of_namesakes(&hosts));
    if let Some(label) = labels.get(&control.rank) {
        control.host.clone_from(label);
        watchdog.set_place(control.rank, label);
    }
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

fn examine(control: &Control, library: &str) -> Result<u8> {
    let facts = control.gather(&doctor::Facts::gather(&control.host, library));
    control.broadcast(0, || {
        let diagnosis = doctor::report(&facts);
        Output::stdout().print(&diagnosis.to_string()).map(|()| verdict(diagnosis.has_failures()))
    })
}
